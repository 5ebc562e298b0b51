"""The commands that read real measurements."""

from typing import Annotated

import typer

from foothill._cli.app import Calibration, Device, HtmlFile, JsonFile, app
from foothill._cli.output import Outputs

Files = Annotated[list[str], typer.Argument(metavar="FILE...", help="Files of measurements, or folders of them.")]


@app.command()
def calibrate(
    files: Files,
    out: Annotated[str, typer.Option(metavar="DIR", help="The folder to write, for --calibration.")],
    device: Device = None,
    json: JsonFile = None,
) -> None:
    """Learn from real measurements: the Ascend profiler's tables, and TensorCast databases."""
    from foothill import _measured
    from foothill._calibration.summary import calibrated

    outputs = Outputs(json, inputs=files)
    report = _measured.calibrate(files, out=out, device=device)
    outputs.deliver("calibrate", report, f"{calibrated(report['kernels'])}\nUse it with --calibration {out}")


@app.command()
def compare(
    files: Files, device: Device = None, calibration: Calibration = None, json: JsonFile = None, html: HtmlFile = None
) -> None:
    """Show predicted times beside measured ones."""
    from foothill import _measured
    from foothill._calibration.summary import compared

    outputs = Outputs(json, html, files)
    report = _measured.compare(files, device=device, calibration=calibration)
    outputs.deliver("compare", report, compared(report))
