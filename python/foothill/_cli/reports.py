"""The commands about reports and the installation."""

import os
import shlex
from typing import Annotated, Literal

import typer

from foothill._cli.app import HtmlFile, JsonFile, app
from foothill._cli.output import Outputs
from foothill._io.errors import GATE_FAILED, InputError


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
def setup(
    engine: Annotated[
        Literal["vllm"] | None, typer.Argument(metavar="[vllm]", help="Make an environment for vLLM with vllm-ascend.")
    ] = None,
    folder: Annotated[str | None, typer.Argument(metavar="[DIR]", help="A new folder for that environment.")] = None,
    json: JsonFile = None,
) -> None:
    """Build the npu device for the installed torch now, and not at its first use; or make an environment for vLLM."""
    from foothill._install.setup import setup

    outputs = Outputs("setup", json)
    if engine is None:
        report = setup()
        outputs.deliver(report, f"The npu device for torch {report['torch']} is ready, in {report['cache']}")
    elif not folder:
        raise InputError("`foothill setup vllm` needs a folder for the environment")
    else:
        from foothill._install import vllm_environment

        command = shlex.quote(os.path.join(folder, "bin/foothill"))
        summary = f"vLLM is ready. Try: {command} run vllm serve MODEL --host 127.0.0.1"
        outputs.deliver(vllm_environment.make(folder), summary)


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
