"""The command line. Each command imports what it needs, so that --help is quick and nothing loads torch."""

import sys
from typing import Annotated

import typer

from foothill._errors import BuildError, InputError

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)

Device = Annotated[
    str | None, typer.Option("--device", metavar="D", help="A chip, such as 910B4 or Ascend910_9391, or a TOML file.")
]
JsonFile = Annotated[str | None, typer.Option("--json", metavar="FILE", help="Write JSON; - is standard output.")]


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"foothill {version('foothill')}")
        raise typer.Exit


@app.callback()
def _foothill(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Develop for Huawei Ascend NPUs without one."""


@app.command(context_settings={"allow_interspersed_args": False})
def run(
    target: Annotated[str, typer.Argument(metavar="SCRIPT", help="The script, or with -m the module.")],
    arguments: Annotated[list[str] | None, typer.Argument(metavar="[ARGS]...", help="For the program.")] = None,
    is_module: Annotated[bool, typer.Option("-m", help="Run a module, as python -m does.")] = False,
    device: Device = None,
    json: JsonFile = None,
    html: Annotated[str | None, typer.Option(metavar="FILE", help="Write the report as a web page.")] = None,
    trace: Annotated[
        str | None, typer.Option(metavar="FILE", help="Write the predicted timeline, for Perfetto.")
    ] = None,
    sarif: Annotated[str | None, typer.Option(metavar="FILE", help="Write the findings as SARIF.")] = None,
    no_check: Annotated[bool, typer.Option("--no-check", help="Do not look for races.")] = False,
    strict: Annotated[bool, typer.Option("--strict", help="Fail on warnings too.")] = False,
) -> None:
    """Run a Python program on virtual NPUs: find its races, and predict its time and memory.

    Exit status: the program's own if it fails, 3 if a race is found, 2 for bad input, else 0.
    """
    from foothill import _child, _run

    given = {"--json": json, "--html": html, "--trace": trace, "--sarif": sarif}
    outputs = {option: destination for option, destination in given.items() if destination is not None}
    status = _run.run(_run.Job(target, is_module, arguments or [], device, not no_check, strict, outputs))
    if status < 0:
        _child.die_of(-status)
    raise typer.Exit(status)


@app.command()
def devices(device: Device = None, json: JsonFile = None) -> None:
    """List the built-in chips, or show one."""
    from foothill._devices import show_devices

    show_devices(device, json)


def main() -> None:
    try:
        app(prog_name="foothill")
    except (InputError, BuildError) as error:
        print(f"foothill: {error}", file=sys.stderr)
        sys.exit(2)
