"""The commands about chips and what things cost on them."""

from typing import Annotated, Any

import typer

from foothill._cli.app import Calibration, Device, HtmlFile, JsonFile, Model, app
from foothill._cli.output import Outputs
from foothill._cli.serving_options import LAYOUT, taking


@app.command()
@taking(LAYOUT)
def estimate(
    model: Model,
    device: Device = None,
    batch: Annotated[int, typer.Option(metavar="N", help="Sequences, over all data-parallel ranks.")] = 1,
    input_len: Annotated[int, typer.Option(metavar="N", help="Tokens of each prompt.")] = 1024,
    output_len: Annotated[int, typer.Option(metavar="N", help="Tokens that each generates.")] = 128,
    calibration: Calibration = None,
    json: JsonFile = None,
    html: HtmlFile = None,
    **layout: Any,
) -> None:
    """Predict a language model's prefill time, decode time and memory from its config.json."""
    from foothill._llm.estimate import estimate
    from foothill._llm.summary import summary

    outputs = Outputs("estimate", json, html, [model, f"{model}/config.json"])
    report = estimate(
        model,
        device=device,
        calibration=calibration,
        batch=batch,
        input_len=input_len,
        output_len=output_len,
        **layout,
    )
    outputs.deliver(report, summary(report))


@app.command()
def devices(device: Device = None, json: JsonFile = None) -> None:
    """List the built-in chips, or show one."""
    from foothill._chips.listing import devices, summary

    outputs = Outputs("devices", json)
    outputs.deliver(devices(device), summary(device))
