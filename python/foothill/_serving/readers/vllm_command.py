"""Reads the arguments of `vllm serve`, and writes them."""

import dataclasses
import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from foothill._io import reading
from foothill._io.errors import InputError
from foothill._io.open_words import as_written, parts_of
from foothill._serving import engines
from foothill._serving.settings import Given, Settings, make_settings, scaled_count, scheme_in

_VALUES = {
    "tensor-parallel-size": "tp",
    "data-parallel-size": "dp",
    "pipeline-parallel-size": "pp",
    "max-model-len": "max_model_len",
    "max-num-seqs": "max_num_seqs",
    "max-num-batched-tokens": "max_num_batched_tokens",
    "long-prefill-token-threshold": "max_chunk_tokens",
    "gpu-memory-utilization": "memory_fraction",
    "num-gpu-blocks-override": "kv_blocks",
    "block-size": "block_size",
}
_SWITCHES = {
    "enable-prefix-caching": "prefix_cache",
    "enable-chunked-prefill": "chunked_prefill",
    "async-scheduling": "async_scheduling",
}
_EAGER, _EXPERTS = "enforce-eager", "enable-expert-parallel"
_COMPILATION, _SPECULATION, _TRANSFER = _OBJECTS = "compilation-config", "speculative-config", "kv-transfer-config"
_CACHE_BYTES, _CACHE_TYPE, _QUANTIZATION = "kv-cache-memory-bytes", "kv-cache-dtype", "quantization"
_KNOWN = (*_VALUES, *_SWITCHES, _EAGER, _EXPERTS, *_OBJECTS, _CACHE_BYTES, _CACHE_TYPE, _QUANTIZATION)
_SHORT = {"tp": "tensor-parallel-size", "dp": "data-parallel-size", "pp": "pipeline-parallel-size"} | {
    "q": _QUANTIZATION,
    "cc": _COMPILATION,
    "O": _COMPILATION,
    "ep": _EXPERTS,
}
_SHORTEST_ABBREVIATION = 5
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


class _Option(NamedTuple):
    name: str  # in full; that of the model is empty
    value: str | None
    words: list[str]  # as they were

    def is_on(self) -> bool:
        return not self.name.startswith("no-") and str(self.value).lower() != "false"


@dataclasses.dataclass
class Server:
    """What one command says."""

    given: Given
    transfer: dict[str, Any]
    is_follower: bool  # a further node or rank of a server that another command leads


def _options(arguments: Sequence[str]) -> Iterator[_Option]:
    groups: list[list[str]] = [[""]]
    for word in arguments:
        if re.match(r"--?[A-Za-z]", word):
            groups.append([])
        groups[-1].append(word)
    for first, *rest in groups:
        spelled, equals, attached = first.lstrip("-").partition("=")
        name, dot, key = spelled.replace("_", "-").partition(".")
        value = attached if equals else rest[0] if rest else None
        if level := re.fullmatch(r"O(\d)", name):
            name, value = "O", level[1]
        if name == "cudagraph-capture-sizes":
            name, value = _COMPILATION, json.dumps({"cudagraph_capture_sizes": rest or [value]})
        elif name == "max-cudagraph-capture-size":
            name, value = _COMPILATION, json.dumps({"max_cudagraph_capture_size": _loosely(value)})
        elif dot:
            value = _as_json({key.replace("-", "_"): _loosely(value)})
        longer = [known for known in _KNOWN if known.startswith(name) and len(name) >= _SHORTEST_ABBREVIATION]
        yield _Option(longer[0] if len(longer) == 1 else _SHORT.get(name, name), value, [first, *rest])


def _as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)  # which would hide the parts that are left open


def _loosely(text: str | None) -> Any:
    try:
        return json.loads(text or "true")
    except (ValueError, RecursionError):
        return text


def simulated_among(words: Sequence[str]) -> str | None:
    return next((option.words[0] for option in _options(words) if option.name in _KNOWN), None)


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
    for option in _options(arguments):
        first, *rest = option.words
        is_switch = _TAKES_NO_VALUE.fullmatch(option.name) and "".join(rest[:1]).lower() not in ("true", "false")
        count = 0 if not first or "=" in first or is_switch or re.fullmatch(r"-O\d", first) else 1
        if count and (option.name not in _KNOWN or "sizes" in first) and _TAKES_SEVERAL.fullmatch(first.lstrip("-")):
            count = len(rest)
        for word in rest[count:]:
            names = parts_of(word)
            if (given.model is None and not first) or (given.model is None and not names and option.name != "model"):
                given.model = word
            elif not names and option.name not in _KNOWN and first:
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
    found: dict[str, Any] = {name: {} for name in _OBJECTS}
    others: dict[str, str | None] = {}
    for option in _options(_sorted_out(arguments, where, unread, given)):
        name, value = option.name, option.value
        switch = name.removeprefix("no-")
        if value is not None and name in (*_VALUES, _CACHE_BYTES, _CACHE_TYPE, _QUANTIZATION):
            value = as_written(value)
        if name in ("", "model"):
            given.model = value or given.model
        elif switch in _SWITCHES:
            values[_SWITCHES[switch]] = option.is_on()
        elif switch in (_EAGER, _EXPERTS):
            found[switch] = option.is_on()
        elif name in _VALUES:
            if value is None or re.search("[$<]", value):
                if (setting := _VALUES[name]) not in flags:
                    problem = f"--{name} needs a number, and has {value or 'nothing'}"
                    raise InputError(f"{where}: {problem}; write it in, or give --set {setting}=N")
                value = str(flags[setting])
            unset = (name, value) in (("long-prefill-token-threshold", "0"), ("max-model-len", "-1"))
            values[_VALUES[name]] = None if unset or value == "auto" else scaled_count(value)
        elif name in _OBJECTS:
            config = _loosely(value)
            if name == _COMPILATION and type(config) is int:
                config = {"cudagraph_mode": _GRAPH_LEVELS[str(config)]} if str(config) in _GRAPH_LEVELS else {}
            if not isinstance(config, dict):
                raise InputError(f"{where}: --{name} needs a JSON object, and has {as_written(value or 'nothing')}")
            found[name] |= config
        elif name in _KNOWN:
            if value is None or re.search("[$<]", value):
                raise InputError(f"{where}: --{name} needs a value, and has {value or 'nothing'}; write it in")
            found[name] = value
        else:
            others[name] = value
            given.other_arguments += option.words
    _read_graphs(found, given)
    _read_memory(found, given, where)
    _read_speculation(found[_SPECULATION], given)
    settings = make_settings(values, where)
    if found.get(_EXPERTS):
        values["ep"] = settings.tp * settings.dp
    may_choose_blocks = settings.prefix_cache is False and settings.chunked_prefill is False
    if settings.block_size != engines.VLLM_BLOCK_TOKENS and not may_choose_blocks:
        del values["block_size"]
        given.notes.append(
            f"With a prefix cache or chunks, vllm-ascend's blocks have {engines.VLLM_BLOCK_TOKENS} tokens."
        )
    if found[_TRANSFER] and str(found[_TRANSFER].get("kv_role")) not in ROLES:
        others[_TRANSFER] = None
        given.other_arguments += [f"--{_TRANSFER}", _as_json(found[_TRANSFER])]

    left = [f"--{name}" for name in others if not _HARMLESS.fullmatch(name)]
    left += ["--dtype"] * (others.get("dtype") in ("float", "float32"))
    left += [f"{key} of --{_COMPILATION}" for key in found[_COMPILATION] if key not in _GRAPH_KEYS]
    if left := left + [name for name in given.exports if name.startswith(_TELLING_VARIABLES)]:
        given.notes.append(f"The simulation leaves out {', '.join(left)}.")
    if unknown := [name for name in _RANKS if parts_of(others.get(name) or "")]:
        given.notes.append(f"--{unknown[0]} is not known, and is taken for 0.")
    is_follower = "headless" in others or any(re.fullmatch(r"[1-9]\d*", others.get(name) or "") for name in _RANKS)
    return Server(given, found[_TRANSFER], is_follower)


def _read_graphs(found: Mapping[str, Any], given: Given) -> None:
    compilation, values = found[_COMPILATION], given.values
    values["graph_mode"] = "none" if found.get(_EAGER) else compilation.get("cudagraph_mode")
    values["graph_sizes"] = compilation.get("cudagraph_capture_sizes") or None
    if isinstance(largest := compilation.get("max_cudagraph_capture_size"), int) and not values["graph_sizes"]:
        values["graph_sizes"] = engines.captured_sizes(min(largest, 1 << 16))
    if rest := {key: value for key, value in compilation.items() if key not in _GRAPH_KEYS}:
        given.other_arguments += [f"--{_COMPILATION}", _as_json(rest)]


def _read_memory(found: Mapping[str, Any], given: Given, where: str) -> None:
    values = given.values
    if cache_bytes := found.get(_CACHE_BYTES):
        try:
            values["kv_cache_gib"] = float(scaled_count(cache_bytes)) / (1 << 30)
        except ValueError:
            raise InputError(f"{where}: --{_CACHE_BYTES} needs a number, and has {cache_bytes}") from None
    if (cache_type := found.get(_CACHE_TYPE)) not in (None, "auto"):
        values["kv_quant"] = "bf16" if "16" in cache_type else "int8" if "int8" in cache_type else "fp8"
    if (method := found.get(_QUANTIZATION)) == "ascend":
        values["quant"] = scheme_in(given.model or "") or "w8a8"
    elif method:  # any other is the checkpoint's own, unless it names a scheme
        values["quant"] = scheme_in(method)
        given.other_arguments += [f"--{_QUANTIZATION}", method]


def _read_speculation(config: Mapping[str, Any], given: Given) -> None:
    if not config:
        return
    given.values["draft_tokens"] = config.get("num_speculative_tokens", 1)
    given.other_arguments += [f"--{_SPECULATION}", _as_json(config)]
    if not _DRAFT_HEAD.search(method := str(config.get("method", "a draft model"))):
        given.notes.append(f"Drafts from {method} are priced as those of a one-layer head; set their --acceptance.")


def write_command(
    model: str, settings: Settings, other_arguments: Sequence[str] = (), transfer: Mapping[str, Any] | None = None
) -> list[str]:
    """Of one replica. `transfer` is for a pool of a split deployment."""
    plain = Settings()
    words = ["vllm", "serve", model]
    for flag, name in _VALUES.items():
        if (value := getattr(settings, name)) != getattr(plain, name) or name == "tp":
            words += [f"--{flag}", str(value)]
    release = engines.release_of(settings)
    for flag, name in _SWITCHES.items():
        if (value := getattr(settings, name)) not in (None, getattr(release, name)):
            words.append(f"--{flag}" if value else f"--no-{flag}")
    is_eager = settings.graph_mode == "none"
    words += [f"--{_EXPERTS}"] * (settings.ep > 1) + [f"--{_EAGER}"] * is_eager

    # What the user's own command had stays, but for what the settings decide.
    others = list(_options(other_arguments))
    own: dict[str, Any] = {option.name: _loosely(option.value) for option in others}
    graphs = {"cudagraph_mode": (settings.graph_mode or "").upper(), "cudagraph_capture_sizes": settings.graph_sizes}
    drafts = {"num_speculative_tokens": settings.draft_tokens}
    decided: dict[str, Any] = {
        _COMPILATION: own.get(_COMPILATION, {}) | {key: each for key, each in graphs.items() if each and not is_eager},
        _QUANTIZATION: own.get(_QUANTIZATION) or (re.fullmatch(r"w\d+a\d+", settings.quant or "") and "ascend"),
        _CACHE_TYPE: settings.kv_quant in ("int8", "fp8") and settings.kv_quant,
        _CACHE_BYTES: settings.kv_cache_gib and int(settings.kv_cache_gib * (1 << 30)),
        _SPECULATION: settings.draft_tokens and own.get(_SPECULATION, {"method": "mtp"}) | drafts,
        _TRANSFER: transfer or own.get(_TRANSFER),
    }
    for flag, value in decided.items():
        if value:
            words += [f"--{flag}", _as_json(value) if isinstance(value, dict) else str(value)]
    return words + [word for option in others if option.name not in decided for word in option.words if word]


def transfer_config(settings: Settings, pool: Settings) -> dict[str, Any]:
    """`pool` is one of the two of `settings`."""
    sizes = {
        name: {"dp_size": each.dp, "tp_size": each.tp}
        for name, each in zip(("prefill", "decode"), settings.pools, strict=True)
    }
    return {
        "kv_connector": "MooncakeLayerwiseConnector" if settings.kv_transfer == "push" else "MooncakeConnectorV1",
        "kv_role": "kv_consumer" if pool.prefill else "kv_producer",
        "kv_connector_extra_config": sizes,
    }
