"""The `tune-kernel` command."""

from typing import Annotated

import typer

from foothill._cli.app import Calibration, Device, JsonFile, app
from foothill._cli.output import Outputs
from foothill._io import terminal
from foothill._io.writing import STANDARD_OUTPUT

_INTERRUPTED = 130


@app.command(context_settings={"allow_interspersed_args": False})
def tune_kernel(
    script: Annotated[str, typer.Argument(metavar="SCRIPT", help="A program that launches PyPTO kernels.")],
    arguments: Annotated[list[str] | None, typer.Argument(metavar="[ARGS]...", help="For the program.")] = None,
    kernel: Annotated[str | None, typer.Option(metavar="NAME", help="Tune only this kernel.")] = None,
    trials: Annotated[int, typer.Option(metavar="N", min=1, help="The most settings to try for a kernel.")] = 100,
    seed: Annotated[int, typer.Option(metavar="N", min=0, max=2**32 - 1, help="Of the search.")] = 0,
    device: Device = None,
    calibration: Calibration = None,
    json: JsonFile = None,
) -> None:
    """Search the tiles and options of a script's PyPTO kernels, and print the lines to change.

    Exit status: the script's own if it fails, 2 for bad input or if it has no kernel to tune, 130 after Ctrl-C, else 0.
    """
    from foothill._tile_tuning.job import Job, ScriptFailed, tune_script
    from foothill._tile_tuning.summary import summary

    outputs = Outputs("tune-kernel", json, inputs=[script])
    try:
        job = Job(script, arguments or [], kernel, trials, seed, device, calibration, json == STANDARD_OUTPUT)
        document = tune_script(job)
    except ScriptFailed as failure:
        terminal.tell(f"{failure}, so nothing was tuned")
        raise typer.Exit(failure.status) from None
    except KeyboardInterrupt:
        terminal.tell("interrupted before there was a result")
        raise typer.Exit(_INTERRUPTED) from None
    outputs.deliver(document, summary(document))
    raise typer.Exit(_INTERRUPTED if document["interrupted"] else 0)
