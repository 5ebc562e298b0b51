"""The commands about serving a language model."""

import atexit
import functools
import gc
from typing import Annotated

import typer

from foothill._cli.app import Calibration, Device, HtmlFile, JsonFile, app
from foothill._cli.serving_options import LOAD, SERVER, arguments_and_outputs, option, taking
from foothill._io import progress, secrets, terminal
from foothill._io.errors import GATE_FAILED, InputError

ServedModel = Annotated[
    str | None,
    typer.Argument(metavar="MODEL", help="A folder, a config.json or a Hugging Face id, unless the settings name it."),
]


def _collect_seldom(context: typer.Context) -> None:
    """Nearly all that these commands make lives to their end, so looking for garbage only costs time."""
    context.call_on_close(functools.partial(gc.set_threshold, *gc.get_threshold()))
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)


@app.command(context_settings={"allow_extra_args": True})
@taking(LOAD | SERVER)
def simulate(
    context: typer.Context,
    model: ServedModel = None,
    device: Device = None,
    goodput: Annotated[list[str] | None, option("--goodput", "ttft:MS", "Bounds on ttft, tpot or e2el.")] = None,
    groups: Annotated[
        list[str] | None, option("--group", "NAME=VALUE,...", "More instances, with other settings or another device.")
    ] = None,
    calibration: Calibration = None,
    json: JsonFile = None,
    html: HtmlFile = None,
    **_: object,
) -> None:
    """Predict a server's latency and throughput under a workload."""
    _collect_seldom(context)
    from foothill._serving.groups import parse_group
    from foothill._serving.simulation import simulate
    from foothill._serving.summary import summary

    if goodput and model and model.startswith(("ttft:", "tpot:", "e2el:")):  # there is no MODEL, or it comes later
        context.params["model"] = next((word for word in context.args if word[4:5] != ":"), None)
        context.args = [model, *(word for word in context.args if word != context.params["model"])]
    arguments, outputs = arguments_and_outputs(context)
    if context.args and not goodput:  # which, as the benchmark's, takes several words
        raise InputError(f"unexpected argument {context.args[0]!r}")
    arguments["goodput"] = [*(goodput or ()), *context.args]
    arguments["groups"] = list(map(parse_group, groups or ()))
    with progress.shown("simulating"):
        document = simulate(**arguments)
    outputs.deliver(document, summary(document))


@app.command()
@taking(LOAD | SERVER)
def tune(
    context: typer.Context,
    model: ServedModel = None,
    device: Device = None,
    cards: Annotated[int | None, option("--cards", "N", "The cards that there are.")] = None,
    prefill_cards: Annotated[
        int | None,
        option("--prefill-cards", "N", "Search a prefill pool of N and a decode pool of --cards, each alone."),
    ] = None,
    fewest_cards: Annotated[bool, option("--fewest-cards", None, "Find how few cards carry the load.")] = False,
    ttft_ms: Annotated[float | None, option("--ttft-ms", "X", "The bound on the time to the first token.")] = None,
    tpot_ms: Annotated[float | None, option("--tpot-ms", "Y", "The bound on the time per output token.")] = None,
    statistic: Annotated[
        str, option("--statistic", "S", "What is bounded: mean (default), median, p90, p99.")
    ] = "mean",
    vary: Annotated[list[str] | None, option("--vary", "NAME=A,B", "Search these values of a setting.")] = None,
    split: Annotated[bool, option("--split/--no-split", None, "Try prefill/decode splits (default).")] = True,
    trials: Annotated[int | None, option("--trials", "N", "The most settings to try.")] = None,
    config: Annotated[str | None, option("--config", "FILE", "The vendor optimizer's config.toml.")] = None,
    benchmark: Annotated[
        str | None, option("--benchmark", "NAME", "Whose load that file's is: ais_bench or vllm_benchmark.")
    ] = None,
    resume: Annotated[str | None, option("--resume", "CSV", "Start from the best of these earlier trials.")] = None,
    study: Annotated[
        str, option("--study", "FILE", "Where trials are kept. Default: foothill-tune.db.")
    ] = "foothill-tune.db",
    jobs: Annotated[int | None, option("--jobs", "N", "Trials at a time. Default: one for each core.")] = None,
    ray: Annotated[str | None, option("--ray", "ADDRESS", "Run the trials on this Ray cluster.")] = None,
    verify: Annotated[int, option("--verify", "N", "Try the N best on a real server.")] = 0,
    vllm: Annotated[
        str | None, option("--vllm", "DIR", "Verify with the engine of `foothill setup vllm DIR`, on virtual NPUs.")
    ] = None,
    server_command: Annotated[
        str | None, option("--server-command", "TEXT", "Starts it; takes {port} and settings such as {max_num_seqs}.")
    ] = None,
    server_url: Annotated[str | None, option("--server-url", "URL", "Where it answers. Default: loopback.")] = None,
    benchmark_command: Annotated[
        str | None, option("--benchmark-command", "TEXT", "Drives the load, and saves its result in {result_dir}.")
    ] = None,
    start_timeout: Annotated[float | None, option("--start-timeout", "SECONDS", "Default: 1800.")] = None,
    load_timeout: Annotated[float | None, option("--load-timeout", "SECONDS", "Default: 3600.")] = None,
    calibration: Calibration = None,
    save_calibration: Annotated[
        str | None, option("--save-calibration", "DIR", "Keep what --verify has fitted.")
    ] = None,
    csv: Annotated[str | None, option("--csv", "FILE", "Write the trials in the vendor optimizer's layout.")] = None,
    json: JsonFile = None,
    html: HtmlFile = None,
    **_: object,
) -> None:
    """Find the settings with the most throughput within latency bounds.

    A setting or a load that is given as a flag is held, and the rest are searched.
    """
    _collect_seldom(context)
    from foothill._serving.settings import parse_assignments
    from foothill._tuning.entries import outcome_of
    from foothill._tuning.summary import summary
    from foothill._tuning.tuning import tune

    arguments, outputs = arguments_and_outputs(context)
    arguments["vary"] = {name: text.split(",") for name, text in parse_assignments(vary or (), "--vary").items()}
    try:
        document = tune(**arguments, progress=True)
    except KeyboardInterrupt:
        terminal.tell(f"finished trials are in {secrets.in_text(study)}; the same command goes on from there")
        raise typer.Exit(130) from None
    outputs.deliver(document, summary(document))
    if document["verification"] and not any(map(outcome_of, document["verification"])):
        raise typer.Exit(GATE_FAILED)
