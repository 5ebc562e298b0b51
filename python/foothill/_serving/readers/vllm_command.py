"""Reads the arguments of `vllm serve`."""

import dataclasses
import json
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

from foothill._io import reading
from foothill._io.errors import InputError
from foothill._io.open_words import as_written, parts_of
from foothill._serving import engines
from foothill._serving.settings import Given, make_settings, scaled_count, scheme_in
from foothill._serving.vllm_options import (
    CACHE_BYTES,
    CACHE_TYPE,
    COMPILATION,
    EAGER,
    EXPERTS,
    KNOWN,
    OBJECTS,
    QUANTIZATION,
    SPECULATION,
    SWITCHES,
    TRANSFER,
    VALUES,
    as_json,
    loosely,
    options_in,
)

# They change nothing that is simulated.
_HARMLESS = re.compile(
    r"host|port|served-model-name|trust-remote-code|seed|api-key|dtype|revision|download-dir|load-format|uvicorn-.*|"
    r"tokenizer.*|chat-template.*|.*-parser|enable-auto-tool-choice|.*-log-.*|ssl-.*|allowed-.*|swap-space|"
    r"distributed-executor-backend|data-parallel-(address|rpc-port|size-local|start-rank|rank)|generation-config|"
    r"headless|nnodes|node-rank|master-(addr|port)|safetensors-.*|model-loader-.*"
)
_TAKES_NO_VALUE = re.compile(r"(no|enable|disable|trust|enforce|skip|use|allow)-.*|headless|async-scheduling|.*-only")
_TAKES_SEVERAL = re.compile(r"served-model-name|api-key|lora-modules|allowed-.*|cudagraph-capture-sizes|middleware")
_GRAPH_LEVELS = {"0": "none", "1": "piecewise"}  # of -O; the others are the default
_TELLING_VARIABLES = ("VLLM_ASCEND_", "VLLM_USE_V1")
_GRAPH_KEYS = ("cudagraph_mode", "cudagraph_capture_sizes", "max_cudagraph_capture_size")
_RANKS = ("data-parallel-start-rank", "data-parallel-rank", "node-rank")
ROLES = {"kv_producer": "prefill", "kv_consumer": "decode"}
_DRAFT_HEAD = re.compile(r"mtp|eagle")


@dataclasses.dataclass
class Server:
    """What one command says."""

    given: Given
    transfer: dict[str, Any]
    is_follower: bool  # a further node or rank of a server that another command leads


def simulated_among(words: Sequence[str]) -> str | None:
    return next((option.words[0] for option in options_in(words) if option.name in KNOWN), None)


def _from_file(path: str, where: str) -> list[str]:
    """Of --config: a YAML file of long options."""
    import yaml

    if not os.path.isfile(path):
        raise InputError(f"{where}: its options are in {as_written(path)}, which is not here; paste them in its place")
    try:
        options = yaml.safe_load(reading.read_text(path, 1 << 16)).items()
        words = []
        for name, value in options:
            items = [] if isinstance(value, bool) else value if isinstance(value, list) else [value]
            texts = [item if isinstance(item, str) else json.dumps(item) for item in items]
            words += [] if value is False else [f"--{name}", *texts]
    except (yaml.YAMLError, AttributeError, TypeError, RecursionError) as error:
        raise InputError(f"{path}: not a YAML file of options ({str(error).splitlines()[0]})") from None
    return words


def _sorted_out(arguments: Sequence[str], where: str, unread: Sequence[str], given: Given) -> list[str]:
    """The options alone, each with the values that it takes. Any other word is the model, or stands for nothing."""
    from_file, kept = list[str](), list[str]()
    for option in options_in(arguments):
        first, *rest = option.words
        is_switch = _TAKES_NO_VALUE.fullmatch(option.name) and "".join(rest[:1]).lower() not in ("true", "false")
        count = 0 if not first or "=" in first or is_switch or re.fullmatch(r"-O\d", first) else 1
        if count and (option.name not in KNOWN or "sizes" in first) and _TAKES_SEVERAL.fullmatch(first.lstrip("-")):
            count = len(rest)
        for word in rest[count:]:
            names = parts_of(word)
            if (given.model is None and not first) or (given.model is None and not names and option.name != "model"):
                given.model = word
            elif not names and option.name not in KNOWN and first:
                count += 1  # of an option that is not read, and is named for that
            elif names and not unread and re.fullmatch(r"\$\{?([A-Za-z_]\w*(\[@\])?|[@*])\}?", as_written(word)):
                given.notes.append(f"The script does not set {as_written(word)}, so it is taken to hold no option.")
            elif word:
                cause = f"may hold options, and {unread[0]} is not here" if names and unread else "is not understood"
                raise InputError(f"{where}: {as_written(word)[:80]!r} {cause}; write its options out, or remove it")
        if option.name == "config":
            from_file = _from_file(option.value or "", where)
        elif first:
            kept += [first, *rest[:count]]
    return from_file + kept


def read_server(
    arguments: Sequence[str],
    where: str,
    exports: Mapping[str, str] | None = None,
    unread: Sequence[str] = (),
    flags: Mapping[str, Any] | None = None,
    sourced: Sequence[str] = (),
) -> Server:
    """From the words after `vllm serve`. `unread` are files that its script sources, and `flags` the user's own."""
    given = Given({"engine": "vllm"}, exports=dict(exports or {}), sourced=list(sourced))
    given.notes += [f"{file} is not here, so whatever it sets is left out." for file in unread]
    values, flags = given.values, flags or {}
    found: dict[str, Any] = {name: {} for name in OBJECTS}
    others: dict[str, str | None] = {}
    for option in options_in(_sorted_out(arguments, where, unread, given)):
        name, value = option.name, option.value
        switch = name.removeprefix("no-")
        if value is not None and name in (*VALUES, CACHE_BYTES, CACHE_TYPE, QUANTIZATION):
            value = as_written(value)
        if name in ("", "model"):
            given.model = value or given.model
        elif switch in SWITCHES:
            values[SWITCHES[switch]] = option.is_on()
        elif switch in (EAGER, EXPERTS):
            found[switch] = option.is_on()
        elif name in VALUES:
            if value is None or re.search("[$<]", value):
                if (setting := VALUES[name]) not in flags:
                    problem = f"--{name} needs a number, and has {value or 'nothing'}"
                    raise InputError(f"{where}: {problem}; write it in, or give --set {setting}=N")
                value = str(flags[setting])
            unset = (name, value) in (("long-prefill-token-threshold", "0"), ("max-model-len", "-1"))
            values[VALUES[name]] = None if unset or value == "auto" else scaled_count(value)
        elif name in OBJECTS:
            config = loosely(value)
            if name == COMPILATION and type(config) is int:
                config = {"cudagraph_mode": _GRAPH_LEVELS[str(config)]} if str(config) in _GRAPH_LEVELS else {}
            if not isinstance(config, dict):
                raise InputError(f"{where}: --{name} needs a JSON object, and has {as_written(value or 'nothing')}")
            found[name] |= config
        elif name in KNOWN:
            if value is None or re.search("[$<]", value):
                raise InputError(f"{where}: --{name} needs a value, and has {value or 'nothing'}; write it in")
            found[name] = value
        else:
            others[name] = value
            given.other_arguments += option.words
    _read_graphs(found, given)
    _read_memory(found, given, where)
    _read_speculation(found[SPECULATION], given)
    settings = make_settings(values, where)
    if found.get(EXPERTS):
        values["ep"] = settings.tp * settings.dp
    may_choose_blocks = settings.prefix_cache is False and settings.chunked_prefill is False
    if settings.block_size != engines.VLLM_BLOCK_TOKENS and not may_choose_blocks:
        del values["block_size"]
        given.notes.append(
            f"With a prefix cache or chunks, vllm-ascend's blocks have {engines.VLLM_BLOCK_TOKENS} tokens."
        )
    if found[TRANSFER] and str(found[TRANSFER].get("kv_role")) not in ROLES:
        others[TRANSFER] = None
        given.other_arguments += [f"--{TRANSFER}", as_json(found[TRANSFER])]

    left = [f"--{name}" for name in others if not _HARMLESS.fullmatch(name)]
    left += ["--dtype"] * (others.get("dtype") in ("float", "float32"))
    left += [f"{key} of --{COMPILATION}" for key in found[COMPILATION] if key not in _GRAPH_KEYS]
    if left := left + [name for name in given.exports if name.startswith(_TELLING_VARIABLES)]:
        given.notes.append(f"The simulation leaves out {', '.join(left)}.")
    if unknown := [name for name in _RANKS if parts_of(others.get(name) or "")]:
        given.notes.append(f"--{unknown[0]} is not known, and is taken for 0.")
    is_follower = "headless" in others or any(re.fullmatch(r"[1-9]\d*", others.get(name) or "") for name in _RANKS)
    given.transfer = found[TRANSFER] if str(found[TRANSFER].get("kv_role")) in ROLES else {}
    return Server(given, found[TRANSFER], is_follower)


def _read_graphs(found: Mapping[str, Any], given: Given) -> None:
    compilation, values = found[COMPILATION], given.values
    values["graph_mode"] = "none" if found.get(EAGER) else compilation.get("cudagraph_mode")
    values["graph_sizes"] = compilation.get("cudagraph_capture_sizes") or None
    if isinstance(largest := compilation.get("max_cudagraph_capture_size"), int) and not values["graph_sizes"]:
        values["graph_sizes"] = engines.captured_sizes(min(largest, 1 << 16))
    if rest := {key: value for key, value in compilation.items() if key not in _GRAPH_KEYS}:
        given.other_arguments += [f"--{COMPILATION}", as_json(rest)]


def _read_memory(found: Mapping[str, Any], given: Given, where: str) -> None:
    values = given.values
    if cache_bytes := found.get(CACHE_BYTES):
        try:
            values["kv_cache_gib"] = float(scaled_count(cache_bytes)) / (1 << 30)
        except ValueError:
            raise InputError(f"{where}: --{CACHE_BYTES} needs a number, and has {cache_bytes}") from None
    if (cache_type := found.get(CACHE_TYPE)) not in (None, "auto"):
        values["kv_quant"] = "bf16" if "16" in cache_type else "int8" if "int8" in cache_type else "fp8"
    if (method := found.get(QUANTIZATION)) == "ascend":
        values["quant"] = scheme_in(given.model or "") or "w8a8"
    elif method:  # any other is the checkpoint's own, unless it names a scheme
        values["quant"] = scheme_in(method)
        given.other_arguments += [f"--{QUANTIZATION}", method]


def _read_speculation(config: Mapping[str, Any], given: Given) -> None:
    if not config:
        return
    given.values["draft_tokens"] = config.get("num_speculative_tokens", 1)
    given.other_arguments += [f"--{SPECULATION}", as_json(config)]
    if not _DRAFT_HEAD.search(method := str(config.get("method", "a draft model"))):
        given.notes.append(f"Drafts from {method} are priced as those of a one-layer head; set their --acceptance.")
