"""The `run` and `sweep` commands."""

from typing import Annotated, Literal

import typer

from foothill._cli.app import Calibration, Device, HtmlFile, JsonFile, app

_RANKS = "Size a job of N ranks: rank 0 runs, and the others are implied."
_LIVE = "The ranks that run: one of each pipeline stage."
_STAGES = "The same as --live with P evenly spaced ranks."
_TOKENS = "Of the whole job, in place of those counted at the embedding."


@app.command(context_settings={"allow_interspersed_args": False})
def run(
    target: Annotated[str, typer.Argument(metavar="SCRIPT", help="The script, or with -m the module.")],
    arguments: Annotated[list[str] | None, typer.Argument(metavar="[ARGS]...", help="For the program.")] = None,
    is_module: Annotated[bool, typer.Option("-m", help="Run a module, as python -m does.")] = False,
    device: Device = None,
    calibration: Calibration = None,
    json: JsonFile = None,
    html: HtmlFile = None,
    trace: Annotated[
        str | None, typer.Option(metavar="FILE", help="Write the predicted timeline, for Perfetto.")
    ] = None,
    sarif: Annotated[str | None, typer.Option(metavar="FILE", help="Write the findings as SARIF.")] = None,
    no_check: Annotated[bool, typer.Option("--no-check", help="Do not look for races or unwritten memory.")] = False,
    no_values: Annotated[
        bool, typer.Option("--no-values", help="Skip the arithmetic, to time a model too large for this machine.")
    ] = False,
    cache_hits: Annotated[
        str | None,
        typer.Option(
            metavar="STEPS", help="With --no-values, where a cache with a threshold hits: 5-9,12, 40% or none."
        ),
    ] = None,
    clock: Annotated[
        Literal["real", "predicted"] | None,
        typer.Option(
            help="What time.time() and its like read in the program. Default: real, but with --ranks predicted."
        ),
    ] = None,
    ranks: Annotated[int | None, typer.Option(metavar="N", help=f"{_RANKS} Implies --no-values.")] = None,
    live: Annotated[str | None, typer.Option(metavar="R,R", help=_LIVE)] = None,
    stages: Annotated[int | None, typer.Option(metavar="P", help=_STAGES)] = None,
    tokens_per_step: Annotated[int | None, typer.Option(metavar="N", help=_TOKENS)] = None,
    keep_going: Annotated[
        bool, typer.Option("--keep-going", help="Report what the device refuses, and go on, to list it all in one run.")
    ] = False,
    arithmetic: Annotated[
        Literal["device", "cpu"] | None,
        typer.Option(help="With cpu, PyTorch's operators give the CPU's values, to compare with a reference."),
    ] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Fail on warnings too.")] = False,
) -> None:
    """Run a Python program on virtual NPUs: find its faults, and predict its time and memory.

    Exit status: the program's own if it fails, 3 if a race or another error is found, 2 for bad input or if a part went
    unchecked, else 0.
    """
    from foothill._processes import child
    from foothill._run.job import Job, run_command
    from foothill._run.sizing import Sizing

    outputs = {"--json": json, "--html": html, "--trace": trace, "--sarif": sarif}
    job = Job(
        target,
        is_module,
        arguments or [],
        device,
        calibration,
        not no_check,
        not no_values,
        keep_going,
        arithmetic,
        strict,
        outputs,
        clock,
        cache_hits,
        Sizing(ranks, live, stages, tokens_per_step),
    )
    status = run_command(job)
    if status < 0:
        child.die_of(-status)
    raise typer.Exit(status)


@app.command(context_settings={"allow_interspersed_args": False})
def sweep(
    target: Annotated[str, typer.Argument(metavar="SCRIPT", help="The script, or with -m the module.")],
    vary: Annotated[list[str], typer.Option(metavar="NAME=V,V", help="Each value in turn stands for {NAME}.")],
    arguments: Annotated[list[str] | None, typer.Argument(metavar="[ARGS]...", help="For the program.")] = None,
    is_module: Annotated[bool, typer.Option("-m", help="Run a module, as python -m does.")] = False,
    ranks: Annotated[str | None, typer.Option(metavar="N", help=_RANKS)] = None,
    live: Annotated[str | None, typer.Option(metavar="R,R", help=_LIVE)] = None,
    stages: Annotated[str | None, typer.Option(metavar="P", help=_STAGES)] = None,
    tokens_per_step: Annotated[str | None, typer.Option(metavar="N", help=_TOKENS)] = None,
    device: Device = None,
    calibration: Calibration = None,
    json: JsonFile = None,
) -> None:
    """Run a training script without values for each recipe, and rank those that fit by predicted throughput.

    {NAME} may stand in the script's arguments, and in any option but --json. Exit status: 3 if no recipe can be ranked,
    2 for bad input, else 0.
    """
    from foothill._cli.output import Outputs
    from foothill._io.errors import GATE_FAILED, InputError
    from foothill._run import sweeping

    outputs = Outputs("sweep", json, inputs=[] if is_module else [target])
    values = {name: text.split(",") for name, _, text in (each.partition("=") for each in vary)}
    if len(values) < len(vary):
        raise InputError("--vary gives one name twice")
    options = {"ranks": ranks, "live": live, "stages": stages, "tokens_per_step": tokens_per_step}
    found = sweeping.sweep(
        target, arguments or [], vary=values, module=is_module, device=device, calibration=calibration, **options
    )
    outputs.deliver(found, sweeping.summary(found))
    raise typer.Exit(0 if found["best"] else GATE_FAILED)
