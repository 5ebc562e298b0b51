"""The commands about serving a language model."""

import os
import sys
from collections.abc import Sequence
from typing import Annotated, Any

import typer

from foothill import _files
from foothill._cli.app import Calibration, Device, Dp, Ep, HtmlFile, JsonFile, KvQuant, Pp, Quant, Tp, app
from foothill._cli.output import Outputs


def _option(flag: str, metavar: str | None, text: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=text, show_default=False)


ServedModel = Annotated[
    str | None,
    typer.Argument(metavar="MODEL", help="A folder, a config.json or a Hugging Face id, unless the settings name it."),
]

Engine = Annotated[str | None, _option("--engine", "vllm|mindie", "Default: vllm.")]
EngineVersion = Annotated[str | None, _option("--engine-version", "V", "Picks its defaults. Default: the newest.")]
Replicas = Annotated[int | None, _option("--replicas", "N", "Instances behind one router.")]
PrefillTp = Annotated[int | None, _option("--prefill-tp", "N", "Compute prompts on other instances, of this size.")]
PrefillReplicas = Annotated[int | None, _option("--prefill-replicas", "N", "Compute prompts on N other instances.")]
MaxModelLen = Annotated[int | None, _option("--max-model-len", "N", "MindIE's maxSeqLen.")]
MaxNumSeqs = Annotated[int | None, _option("--max-num-seqs", "N", "MindIE's maxBatchSize.")]
MaxTokens = Annotated[int | None, _option("--max-num-batched-tokens", "N", "MindIE's maxPrefillTokens.")]
GraphMode = Annotated[
    str | None, _option("--graph-mode", "M", "none, piecewise, full_decode_only, full_and_piecewise or full.")
]
PrefixCache = Annotated[bool | None, _option("--prefix-cache/--no-prefix-cache", None, "Default: the engine's.")]
DraftTokens = Annotated[int | None, _option("--draft-tokens", "N", "Speculate on N tokens a step.")]
Acceptance = Annotated[str | None, _option("--acceptance", "P,P", "The chance that each draft is kept.")]
ServeCommand = Annotated[str | None, _option("--serve-command", "TEXT", "A `vllm serve` command, or a file with one.")]
MindieConfig = Annotated[str | None, _option("--mindie-config", "FILE", "MindIE's config.json.")]
Assignments = Annotated[list[str] | None, _option("--set", "NAME=VALUE", "Any setting; may be repeated.")]

Workload = Annotated[str | None, _option("--workload", "FILE", "A trace: Azure's, Mooncake's, CSV or JSON Lines.")]
TimeUnit = Annotated[str | None, _option("--time-unit", "s|ms|us|ns", "Of a trace's times, if they are numbers.")]
InputLen = Annotated[float | None, _option("--input-len", "N", "Tokens of a prompt.")]
OutputLen = Annotated[float | None, _option("--output-len", "N", "Tokens of an answer.")]
LengthSpread = Annotated[float | None, _option("--length-spread", "X", "Sample lengths: deviation over mean.")]
PrefixLen = Annotated[int | None, _option("--prefix-len", "N", "Leading tokens that all prompts share.")]
Requests = Annotated[int | None, _option("--requests", "N", "How many are sent.")]
Concurrency = Annotated[int | None, _option("--concurrency", "N", "The most requests in flight.")]
Rate = Annotated[float | None, _option("--rate", "R", "Requests a second; a trace is scaled to it.")]
Arrival = Annotated[str | None, _option("--arrival", "KIND", "poisson (the default), constant or burst.")]
Burstiness = Annotated[float | None, _option("--burstiness", "X", "Below 1 is burstier than Poisson.")]
Window = Annotated[float | None, _option("--window", "SECONDS", "The client stops after this time.")]
Seed = Annotated[int | None, _option("--seed", "N", "Default: 0.")]


def arguments_and_outputs(context: typer.Context, files: Sequence[str] = ()) -> tuple[dict[str, Any], Outputs]:
    """A command's options as its function takes them, and where its result goes."""
    from foothill._serving.settings import parse_assignments

    arguments = dict(context.params)
    arguments["settings"] = parse_assignments(arguments.pop("assignments") or ())
    names = ("model", "device", "workload", "serve_command", "mindie_config", "config")
    inputs = [*files, *(path for name in names if (path := arguments.get(name))), f"{arguments['model']}/config.json"]
    json, html = arguments.pop("json"), arguments.pop("html", None)
    others = {f"--{name}": path for name in ("study", "csv") if (path := arguments.get(name)) and "://" not in path}
    others = {flag: path for flag, path in others.items() if not os.path.isdir(path)}
    _files.check_apart(others, dict.fromkeys(inputs, "an input") | {json or "": "--json", html or "": "--html"})
    return arguments, Outputs(json, html, inputs)


@app.command()
def simulate(
    context: typer.Context,
    model: ServedModel = None,
    device: Device = None,
    engine: Engine = None,
    engine_version: EngineVersion = None,
    tp: Tp = None,
    dp: Dp = None,
    ep: Ep = None,
    pp: Pp = None,
    replicas: Replicas = None,
    prefill_tp: PrefillTp = None,
    prefill_replicas: PrefillReplicas = None,
    quant: Quant = None,
    kv_quant: KvQuant = None,
    max_model_len: MaxModelLen = None,
    max_num_seqs: MaxNumSeqs = None,
    max_num_batched_tokens: MaxTokens = None,
    graph_mode: GraphMode = None,
    prefix_cache: PrefixCache = None,
    draft_tokens: DraftTokens = None,
    acceptance: Acceptance = None,
    serve_command: ServeCommand = None,
    mindie_config: MindieConfig = None,
    assignments: Assignments = None,
    workload: Workload = None,
    time_unit: TimeUnit = None,
    input_len: InputLen = None,
    output_len: OutputLen = None,
    length_spread: LengthSpread = None,
    prefix_len: PrefixLen = None,
    requests: Requests = None,
    concurrency: Concurrency = None,
    rate: Rate = None,
    arrival: Arrival = None,
    burstiness: Burstiness = None,
    window: Window = None,
    seed: Seed = None,
    goodput: Annotated[list[str] | None, _option("--goodput", "ttft:MS", "A bound on ttft, tpot or e2el.")] = None,
    calibration: Calibration = None,
    json: JsonFile = None,
    html: HtmlFile = None,
) -> None:
    """Predict a server's latency and throughput under a workload."""
    from foothill._serving.simulation import simulate
    from foothill._serving.summary import summary

    arguments, outputs = arguments_and_outputs(context)
    document = simulate(**arguments)
    outputs.deliver("simulate", document, summary(document))


@app.command()
def tune(
    context: typer.Context,
    model: ServedModel = None,
    device: Device = None,
    cards: Annotated[int | None, _option("--cards", "N", "The cards that there are.")] = None,
    fewest_cards: Annotated[bool, _option("--fewest-cards", None, "Find how few cards carry the load.")] = False,
    ttft_ms: Annotated[float | None, _option("--ttft-ms", "X", "The bound on the time to the first token.")] = None,
    tpot_ms: Annotated[float | None, _option("--tpot-ms", "Y", "The bound on the time per output token.")] = None,
    statistic: Annotated[
        str, _option("--statistic", "S", "What is bounded: mean (default), median, p90, p99.")
    ] = "mean",
    vary: Annotated[list[str] | None, _option("--vary", "NAME=A,B", "Search these values of a setting.")] = None,
    split: Annotated[bool, _option("--split/--no-split", None, "Try prefill/decode splits (default).")] = True,
    trials: Annotated[int | None, _option("--trials", "N", "The most settings to try.")] = None,
    config: Annotated[str | None, _option("--config", "FILE", "The vendor optimizer's config.toml.")] = None,
    engine: Engine = None,
    engine_version: EngineVersion = None,
    tp: Tp = None,
    dp: Dp = None,
    ep: Ep = None,
    pp: Pp = None,
    replicas: Replicas = None,
    prefill_tp: PrefillTp = None,
    prefill_replicas: PrefillReplicas = None,
    quant: Quant = None,
    kv_quant: KvQuant = None,
    max_model_len: MaxModelLen = None,
    max_num_seqs: MaxNumSeqs = None,
    max_num_batched_tokens: MaxTokens = None,
    graph_mode: GraphMode = None,
    prefix_cache: PrefixCache = None,
    draft_tokens: DraftTokens = None,
    acceptance: Acceptance = None,
    serve_command: ServeCommand = None,
    mindie_config: MindieConfig = None,
    assignments: Assignments = None,
    workload: Workload = None,
    time_unit: TimeUnit = None,
    input_len: InputLen = None,
    output_len: OutputLen = None,
    length_spread: LengthSpread = None,
    prefix_len: PrefixLen = None,
    requests: Requests = None,
    concurrency: Concurrency = None,
    rate: Rate = None,
    arrival: Arrival = None,
    burstiness: Burstiness = None,
    window: Window = None,
    seed: Seed = None,
    study: Annotated[
        str, _option("--study", "FILE", "Where trials are kept. Default: foothill-tune.db.")
    ] = "foothill-tune.db",
    jobs: Annotated[int | None, _option("--jobs", "N", "Trials at a time. Default: one for each core.")] = None,
    ray: Annotated[str | None, _option("--ray", "ADDRESS", "Run the trials on this Ray cluster.")] = None,
    verify: Annotated[int, _option("--verify", "N", "Try the N best on a real server.")] = 0,
    server_command: Annotated[
        str | None, _option("--server-command", "TEXT", "Starts it; takes {port} and settings such as {max_num_seqs}.")
    ] = None,
    server_url: Annotated[str | None, _option("--server-url", "URL", "Where it answers. Default: loopback.")] = None,
    benchmark_command: Annotated[
        str | None, _option("--benchmark-command", "TEXT", "Drives the load, and saves its result in {result_dir}.")
    ] = None,
    start_timeout: Annotated[float | None, _option("--start-timeout", "SECONDS", "Default: 1800.")] = None,
    load_timeout: Annotated[float | None, _option("--load-timeout", "SECONDS", "Default: 3600.")] = None,
    calibration: Calibration = None,
    save_calibration: Annotated[
        str | None, _option("--save-calibration", "DIR", "Keep what --verify has fitted.")
    ] = None,
    csv: Annotated[str | None, _option("--csv", "FILE", "Write the trials in the vendor optimizer's layout.")] = None,
    json: JsonFile = None,
    html: HtmlFile = None,
) -> None:
    """Find the settings with the most throughput within latency bounds.

    A setting or a load that is given as a flag is held, and the rest are searched.
    """
    from foothill._serving.settings import parse_assignments
    from foothill._tuning.summary import summary
    from foothill._tuning.tuning import tune

    arguments, outputs = arguments_and_outputs(context)
    arguments["vary"] = {name: text.split(",") for name, text in parse_assignments(vary or (), "--vary").items()}
    try:
        document = tune(**arguments, progress=True)
    except KeyboardInterrupt:
        print(f"foothill: finished trials are in {study}; the same command goes on from there", file=sys.stderr)
        raise typer.Exit(130) from None
    outputs.deliver("tune", document, summary(document))
    if document["verification"] and not any(check["measured"] for check in document["verification"]):
        raise typer.Exit(3)
