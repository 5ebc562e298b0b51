"""The commands about reports and the installation."""

from typing import Annotated

import typer

from foothill._cli.app import HtmlFile, JsonFile, app
from foothill._cli.output import Outputs
from foothill._io.errors import GATE_FAILED


def _percentage(text: str) -> float:
    return float(text.removesuffix("%"))


@app.command()
def diff(
    before: Annotated[str, typer.Argument(metavar="A.json", help="The earlier report.")],
    after: Annotated[str, typer.Argument(metavar="B.json", help="The later one.")],
    fail_above: Annotated[
        float | None,
        typer.Option(parser=_percentage, metavar="PERCENT", help="Fail if time or memory is worse by more than this."),
    ] = None,
    json: JsonFile = None,
    html: HtmlFile = None,
) -> None:
    """Show what changed between two JSON reports of run, estimate or simulate.

    Exit status: with --fail-above, 3 if it is exceeded or the later report is broken; 2 for bad input, else 0.
    """
    from foothill._diff.changes import diff
    from foothill._diff.summary import summary

    outputs = Outputs("diff", json, html, [before, after])
    report = diff(before, after, fail_above=fail_above)
    outputs.deliver(report, summary(report))
    raise typer.Exit(0 if report["passed"] else GATE_FAILED)


@app.command()
def setup(json: JsonFile = None) -> None:
    """Build the npu device for the installed torch now, and not at its first use."""
    from foothill._install.setup import setup

    outputs = Outputs("setup", json)
    report = setup()
    outputs.deliver(report, f"The npu device for torch {report['torch']} is ready, in {report['cache']}")


@app.command()
def doctor(
    no_load: Annotated[bool, typer.Option("--no-load", help="Do not try to load torch and the device.")] = False,
    json: JsonFile = None,
) -> None:
    """Check the installation: torch, the vector path, the switch, and clashes with vendor packages.

    Exit status: 3 if something would stop `foothill run`, else 0.
    """
    from foothill._install.doctor import doctor, summary

    outputs = Outputs("doctor", json)
    report = doctor(load=not no_load)
    outputs.deliver(report, summary(report))
    raise typer.Exit(0 if report["healthy"] else GATE_FAILED)
