"""The application, and the options that several commands share."""

from typing import Annotated

import typer

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)

Device = Annotated[
    str | None, typer.Option("--device", metavar="D", help="A chip, such as 910B4 or Ascend910_9391, or a TOML file.")
]
Calibration = Annotated[
    str | None, typer.Option("--calibration", metavar="DIR", help="A folder that `foothill calibrate` wrote.")
]
JsonFile = Annotated[str | None, typer.Option("--json", metavar="FILE", help="Write JSON; - is standard output.")]
HtmlFile = Annotated[str | None, typer.Option("--html", metavar="FILE", help="Write the report as a web page.")]

Model = Annotated[str, typer.Argument(metavar="MODEL", help="A folder, a config.json or a Hugging Face id.")]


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
