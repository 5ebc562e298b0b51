"""Reads a pasted `vllm serve` command, and writes one."""

import dataclasses
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from foothill._errors import InputError
from foothill._serving import engines, shell
from foothill._serving.settings import Given, Settings, make_settings, scaled_count, scheme_in, with_prefill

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
_TELLING_VARIABLES = ("VLLM_ASCEND_", "VLLM_USE_V1")
_GRAPH_KEYS = ("cudagraph_mode", "cudagraph_capture_sizes", "max_cudagraph_capture_size")
_RANKS = ("data-parallel-start-rank", "data-parallel-rank", "node-rank")
_ROLES = {"kv_producer": "prefill", "kv_consumer": "decode"}
_DRAFT_HEAD = re.compile(r"mtp|eagle")


class _Option(NamedTuple):
    name: str  # in full; that of the model is empty
    value: str | None
    words: list[str]  # as they were

    def is_on(self) -> bool:
        return not self.name.startswith("no-") and str(self.value).lower() != "false"


@dataclasses.dataclass
class _Server:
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
        if name == "cudagraph-capture-sizes":
            name, value = _COMPILATION, json.dumps({"cudagraph_capture_sizes": rest or [value]})
        elif name == "max-cudagraph-capture-size":
            name, value = _COMPILATION, json.dumps({"max_cudagraph_capture_size": _loosely(value)})
        elif dot:
            value = json.dumps({key.replace("-", "_"): _loosely(value)})
        longer = [known for known in _KNOWN if known.startswith(name) and len(name) >= _SHORTEST_ABBREVIATION]
        yield _Option(longer[0] if len(longer) == 1 else _SHORT.get(name, name), value, [first, *rest])


def _loosely(text: str | None) -> Any:
    try:
        return json.loads(text or "true")
    except (ValueError, RecursionError):
        return text


def _arguments(words: list[str]) -> list[str] | None:
    for index, word in enumerate(words):
        if word.endswith("entrypoints.openai.api_server") or (word == "serve" and words[index - 1].endswith("vllm")):
            return words[index + 1 :]
    return None


def read_command(text: str, where: str = "--serve-command") -> Given:
    """`text` may be a script, with variables, and with a command for each node, replica or side of a split."""
    servers = [
        _read_server(arguments, variables, where)
        for words, variables in shell.commands(text, where)
        if (arguments := _arguments(words)) is not None
    ]
    if not servers:
        raise InputError(f"{where}: found no `vllm serve` in it")
    pools: dict[str, Given] = {}
    for server in [server for server in servers if not server.is_follower] or servers[:1]:
        role = _ROLES.get(str(server.transfer.get("kv_role")), "")
        first = pools.setdefault(role, server.given)
        if first is not server.given:
            if first.values | {"replicas": 1} != server.given.values | {"replicas": 1}:
                raise InputError(f"{where}: it starts servers with different settings; give one of them")
            first.values["replicas"] = first.values.get("replicas", 1) + 1
    if pools.keys() == set(_ROLES.values()):
        prefill, decode = pools["prefill"], pools["decode"]
        is_layerwise = "layerwise" in str(servers[0].transfer.get("kv_connector")).lower()
        values = with_prefill(decode.values, prefill.values) | {"kv_transfer": "push" if is_layerwise else "pull"}
        return dataclasses.replace(decode, values=values, notes=list(dict.fromkeys(prefill.notes + decode.notes)))
    if len(pools) > 1:
        raise InputError(f"{where}: it starts servers with different roles; give one, or the two sides of a split")
    ((role, given),) = pools.items()
    if role:
        given.notes.append(
            f"The command is the {role} side of a split, and is simulated as a whole server; give both sides' commands."
        )
    return given


def read_arguments(arguments: Sequence[str], where: str) -> Given:
    """Those after `vllm serve`."""
    return _read_server(arguments, {}, where).given


def _read_server(arguments: Sequence[str], variables: Mapping[str, str], where: str) -> _Server:
    given = Given({"engine": "vllm"})
    values = given.values
    found: dict[str, Any] = {name: {} for name in _OBJECTS}
    others: dict[str, str | None] = {}
    for option in _options(arguments):
        name, value = option.name, option.value
        switch = name.removeprefix("no-")
        if name in ("", "model"):
            given.model = value or given.model
        elif switch in _SWITCHES:
            values[_SWITCHES[switch]] = option.is_on()
        elif switch in (_EAGER, _EXPERTS):
            found[switch] = option.is_on()
        elif name in _VALUES:
            if value is None or "$" in value:
                raise InputError(f"{where}: --{name} needs a number, and has {value or 'nothing'}")
            unset = (name, value) in (("long-prefill-token-threshold", "0"), ("max-model-len", "-1"))
            values[_VALUES[name]] = None if unset or value == "auto" else scaled_count(value)
        elif name in _OBJECTS:
            if not isinstance(config := _loosely(value), dict | int):
                raise InputError(f"{where}: --{name} needs a JSON object, and has {value}")
            found[name] |= config if isinstance(config, dict) else {}
        elif name in _KNOWN:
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
    if found[_TRANSFER] and str(found[_TRANSFER].get("kv_role")) not in _ROLES:
        others[_TRANSFER] = None
        given.other_arguments += [f"--{_TRANSFER}", json.dumps(found[_TRANSFER])]

    unread = [f"--{name}" for name in others if not _HARMLESS.fullmatch(name)]
    if unread := unread + [name for name in variables if name.startswith(_TELLING_VARIABLES)]:
        given.notes.append(f"The simulation leaves out {', '.join(unread)}.")
    is_follower = "headless" in others or any(re.fullmatch(r"[1-9]\d*", others.get(name) or "") for name in _RANKS)
    return _Server(given, found[_TRANSFER], is_follower)


def _read_graphs(found: Mapping[str, Any], given: Given) -> None:
    compilation, values = found[_COMPILATION], given.values
    values["graph_mode"] = "none" if found.get(_EAGER) else compilation.get("cudagraph_mode")
    values["graph_sizes"] = compilation.get("cudagraph_capture_sizes") or None
    if isinstance(largest := compilation.get("max_cudagraph_capture_size"), int) and not values["graph_sizes"]:
        values["graph_sizes"] = engines.captured_sizes(min(largest, 1 << 16))
    if rest := {key: value for key, value in compilation.items() if key not in _GRAPH_KEYS}:
        given.other_arguments += [f"--{_COMPILATION}", json.dumps(rest)]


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
    given.other_arguments += [f"--{_SPECULATION}", json.dumps(config)]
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
            words += [f"--{flag}", json.dumps(value) if isinstance(value, dict) else str(value)]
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
