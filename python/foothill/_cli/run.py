"""The `run` command."""

from typing import Annotated, Literal

import typer

from foothill._cli.app import Calibration, Device, HtmlFile, JsonFile, app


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
        Literal["real", "predicted"], typer.Option(help="What time.time() and its like read in the program.")
    ] = "real",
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
    )
    status = run_command(job)
    if status < 0:
        child.die_of(-status)
    raise typer.Exit(status)
