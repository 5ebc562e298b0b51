"""The options that describe a server and its load, which several commands take."""

import inspect
import os
from collections.abc import Callable, Sequence
from typing import Annotated, Any, TypeVar

import typer

from foothill import _files
from foothill._cli.app import Dp, Ep, KvQuant, Pp, Quant, Tp
from foothill._cli.output import Outputs

_Command = TypeVar("_Command", bound=Callable[..., None])


def option(flag: str, metavar: str | None, text: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=text, show_default=False)


def _optional(kind: Any, flag: str, metavar: str | None, text: str) -> object:
    return Annotated[kind | None, option(flag, metavar, text)]


SERVER: dict[str, object] = {
    "engine": _optional(str, "--engine", "vllm|mindie", "Default: vllm."),
    "engine_version": _optional(str, "--engine-version", "V", "Picks its defaults. Default: the newest."),
    "tp": Tp,
    "dp": Dp,
    "ep": Ep,
    "pp": Pp,
    "replicas": _optional(int, "--replicas", "N", "Instances behind one router."),
    "prefill_tp": _optional(int, "--prefill-tp", "N", "Compute prompts on other instances, of this size."),
    "prefill_replicas": _optional(int, "--prefill-replicas", "N", "Compute prompts on N other instances."),
    "quant": Quant,
    "kv_quant": KvQuant,
    "max_model_len": _optional(int, "--max-model-len", "N", "MindIE's maxSeqLen."),
    "max_num_seqs": _optional(int, "--max-num-seqs", "N", "MindIE's maxBatchSize."),
    "max_num_batched_tokens": _optional(int, "--max-num-batched-tokens", "N", "MindIE's maxPrefillTokens."),
    "graph_mode": _optional(str, "--graph-mode", "M", "none, piecewise, full_decode_only, full_and_piecewise or full."),
    "prefix_cache": _optional(bool, "--prefix-cache/--no-prefix-cache", None, "Default: the engine's."),
    "draft_tokens": _optional(int, "--draft-tokens", "N", "Speculate on N tokens a step."),
    "acceptance": _optional(str, "--acceptance", "P,P", "The chance that each draft is kept."),
    "serve_command": _optional(str, "--serve-command", "TEXT", "A `vllm serve` command, or a file with one."),
    "mindie_config": _optional(str, "--mindie-config", "FILE", "MindIE's config.json."),
    "assignments": _optional(list[str], "--set", "NAME=VALUE", "Any setting; may be repeated."),
}
LOAD: dict[str, object] = {
    "workload": _optional(str, "--workload", "FILE", "A trace: Azure's, Mooncake's, CSV or JSON Lines."),
    "time_unit": _optional(str, "--time-unit", "s|ms|us|ns|d", "Of a trace's times, if they are numbers."),
    "column": _optional(list[str], "--column", "ROLE=NAME", "A trace's input, output or time; may be repeated."),
    "hash_tokens": _optional(int, "--hash-tokens", "N", "Prompt tokens for each of a trace's hash_ids."),
    "input_len": _optional(float, "--input-len", "N", "Tokens of a prompt."),
    "output_len": _optional(float, "--output-len", "N", "Tokens of an answer."),
    "length_spread": _optional(float, "--length-spread", "X", "Sample lengths: deviation over mean."),
    "prefix_len": _optional(int, "--prefix-len", "N", "Leading tokens that all prompts share."),
    "requests": _optional(int, "--requests", "N", "How many are sent."),
    "concurrency": _optional(int, "--concurrency", "N", "The most requests in flight."),
    "rate": _optional(float, "--rate", "R", "Requests a second; a trace is scaled to it."),
    "arrival": _optional(str, "--arrival", "KIND", "poisson (the default), constant or burst."),
    "burstiness": _optional(float, "--burstiness", "X", "Below 1 is burstier than Poisson."),
    "window": _optional(float, "--window", "SECONDS", "The client stops after this time."),
    "seed": _optional(int, "--seed", "N", "Default: 0."),
}

PACE = {name: LOAD[name] for name in ("concurrency", "rate")}


def taking(options: dict[str, object]) -> Callable[[_Command], _Command]:
    """Shows Typer these options in place of a command's `**` parameter."""

    def decorate(command: _Command) -> _Command:
        *own, _ = inspect.signature(command).parameters.values()
        keyword = inspect.Parameter.KEYWORD_ONLY
        shared = [inspect.Parameter(name, keyword, default=None, annotation=each) for name, each in options.items()]
        command.__signature__ = inspect.Signature([*own, *shared])  # type: ignore[attr-defined]
        return command

    return decorate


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
    return arguments, Outputs(context.command.name or "", json, html, inputs)
