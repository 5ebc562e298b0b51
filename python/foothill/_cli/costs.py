"""The commands about chips and what things cost on them."""

from typing import Annotated, Any

import typer

from foothill._cli.app import Calibration, Device, HtmlFile, JsonFile, Model, app
from foothill._cli.diffusion_options import DIFFUSION
from foothill._cli.output import Outputs
from foothill._cli.serving_options import LAYOUT, taking


@app.command()
@taking(LAYOUT | DIFFUSION)
def estimate(
    model: Model,
    device: Device = None,
    batch: Annotated[int, typer.Option(metavar="N", help="Sequences over all data-parallel ranks, or pictures.")] = 1,
    input_len: Annotated[int | None, typer.Option(metavar="N", help="Tokens of each prompt. Default: 1024.")] = None,
    output_len: Annotated[int | None, typer.Option(metavar="N", help="Tokens that each makes. Default: 128.")] = None,
    calibration: Calibration = None,
    json: JsonFile = None,
    html: HtmlFile = None,
    **layout: Any,
) -> None:
    """Predict the time and memory of a language model or a diffusers pipeline, from its config."""
    from foothill._denoising import summary as diffusion
    from foothill._denoising.models import files_of
    from foothill._estimate import estimate
    from foothill._llm.summary import summary

    outputs = Outputs("estimate", json, html, files_of(model))
    report = estimate(
        model,
        device=device,
        calibration=calibration,
        batch=batch,
        input_len=input_len,
        output_len=output_len,
        **layout,
    )
    outputs.deliver(report, (diffusion.summary if "kind" in report else summary)(report))


@app.command()
def devices(device: Device = None, json: JsonFile = None) -> None:
    """List the built-in chips, or show one."""
    from foothill._chips.listing import devices, summary

    outputs = Outputs("devices", json)
    outputs.deliver(devices(device), summary(device))
