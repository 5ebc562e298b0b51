"""The commands about chips and what things cost on them."""

from typing import Annotated, Any

import typer

from foothill._cli.app import Calibration, Device, HtmlFile, JsonFile, Model, app
from foothill._cli.diffusion_options import DIFFUSION
from foothill._cli.language_options import LANGUAGE, by_part
from foothill._cli.output import Outputs
from foothill._cli.serving_options import taking


@app.command()
@taking(LANGUAGE | DIFFUSION)
def estimate(
    model: Model,
    device: Device = None,
    batch: Annotated[int, typer.Option(metavar="N", help="Sequences over all data-parallel ranks, or pictures.")] = 1,
    calibration: Calibration = None,
    json: JsonFile = None,
    html: HtmlFile = None,
    **options: Any,
) -> None:
    """Predict the time and memory of a language model or a diffusers pipeline, from its config."""
    from foothill._denoising import summary as diffusion
    from foothill._denoising.models import files_of
    from foothill._estimate import estimate
    from foothill._llm.summary import summary

    outputs = Outputs("estimate", json, html, files_of(model))
    options["part_tp"] = by_part("--part-tp", options["part_tp"], int)
    options["part_quant"] = by_part("--part-quant", options["part_quant"], str)
    report = estimate(model, device=device, calibration=calibration, batch=batch, **options)
    outputs.deliver(report, (diffusion.summary if "kind" in report else summary)(report))


@app.command()
def devices(device: Device = None, json: JsonFile = None) -> None:
    """List the built-in chips, or show one."""
    from foothill._chips.listing import devices, summary

    outputs = Outputs("devices", json)
    outputs.deliver(devices(device), summary(device))
