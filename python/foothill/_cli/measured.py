"""The commands that read real measurements."""

import shlex
import sys
from typing import Annotated

import typer

from foothill._cli.app import Calibration, Device, HtmlFile, JsonFile, app
from foothill._cli.serving_options import LOAD, PACE, SERVER, arguments_and_outputs, taking
from foothill._io import progress, terminal

Files = Annotated[list[str], typer.Argument(metavar="FILE...", help="Files of measurements, or folders of them.")]
ServedModel = Annotated[str | None, typer.Option("--model", metavar="MODEL", help="The model that was served.")]
Models = Annotated[str | None, typer.Option("--models", metavar="DIR", help="Has a folder for each model named.")]
_DESCRIPTION = PACE | {name: LOAD[name] for name in ("prefix_len", "warm_prefix")} | SERVER


@app.command()
@taking(_DESCRIPTION)
def calibrate(
    context: typer.Context,
    paths: Files,
    out: Annotated[str, typer.Option(metavar="DIR", help="The folder to add to, for --calibration.")],
    device: Device = None,
    model: ServedModel = None,
    models: Models = None,
    json: JsonFile = None,
    **_: object,
) -> None:
    """Learn from real measurements: the Ascend profiler's tables, probes, TensorCast databases and serving benchmarks.

    The options from --concurrency on describe a load and a server, where the measurements do not.
    """
    from foothill._calibration.summary import calibrated
    from foothill._measured import commands

    arguments, outputs = arguments_and_outputs(context, paths)
    with progress.shown("calibrating"):
        report = commands.calibrate(**arguments)
    parts = [calibrated(report["kernels"])] if report["kernels"] else []
    if report["serving"]:
        from foothill._serving.calibration import summary

        parts.append(summary(report["serving"]))
    outputs.deliver(report, "\n".join([*parts, *report["remarks"], f"Use it with --calibration {shlex.quote(out)}"]))


@app.command()
@taking(_DESCRIPTION)
def compare(
    context: typer.Context,
    paths: Files,
    device: Device = None,
    calibration: Calibration = None,
    model: ServedModel = None,
    models: Models = None,
    json: JsonFile = None,
    html: HtmlFile = None,
    **_: object,
) -> None:
    """Show predictions beside measured kernels or serving runs, and the rules on which a probed device differs.

    The options from --concurrency on describe a load and a server, where the measurements do not.
    """
    from foothill._measured import commands
    from foothill._probe import rules

    arguments, outputs = arguments_and_outputs(context, paths)
    with progress.shown("comparing"):
        report = commands.compare(**arguments)
    if report["kind"] == "serving":
        from foothill._serving.comparison import summary as compared
    else:
        from foothill._calibration.summary import compared  # type: ignore[assignment]
    rule_lines = [line for found in report.get("probes", ()) for line in rules.summary(found)]
    times = [] if rule_lines and not report["rows"] else [compared(report)]
    outputs.deliver(report, "\n".join([*times, *rule_lines, *report["remarks"]]))


@app.command()
def probe(
    out: Annotated[str, typer.Option(metavar="FILE", help="The script; - is standard output.")] = "foothill_probe.py",
) -> None:
    """Write a script that tries foothill's rules on a real NPU and times it, for calibrate and compare."""
    from foothill._probe.writing import probe

    probe(out)
    if out != "-":
        terminal.show(f"Copy {out} to a machine with an NPU, run it with python, and bring back probe.json", sys.stdout)
