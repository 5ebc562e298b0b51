"""Reads a pasted `vllm serve` command, and writes one."""

import json
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from foothill._errors import InputError
from foothill._serving import engines
from foothill._serving.settings import Given, Settings

MAX_CHARACTERS = 1 << 16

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
_SHORT = {"tp": "tensor-parallel-size", "dp": "data-parallel-size", "pp": "pipeline-parallel-size"} | {
    "q": "quantization",
    "cc": "compilation-config",
    "O": "compilation-config",
    "ep": "enable-expert-parallel",
}
# They change nothing that is simulated.
_HARMLESS = re.compile(
    r"host|port|served-model-name|trust-remote-code|seed|api-key|dtype|revision|download-dir|load-format|uvicorn-.*|"
    r"tokenizer.*|chat-template.*|.*-parser|enable-auto-tool-choice|.*-log-.*|ssl-.*|allowed-.*|swap-space|"
    r"distributed-executor-backend|data-parallel-(address|rpc-port|size-local|start-rank)|generation-config"
)
_GRAPH_KEYS = ("cudagraph_mode", "cudagraph_capture_sizes", "max_cudagraph_capture_size")
_SCHEME = re.compile(r"w[48]a(?:8|16)", re.IGNORECASE)
_MULTIPLIERS = {"k": 10**3, "m": 10**6, "g": 10**9, "K": 1 << 10, "M": 1 << 20, "G": 1 << 30}


def split_words(text: str, where: str) -> list[str]:
    """As a shell splits them, but nothing is expanded or run."""
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"{where}: a command may have at most {MAX_CHARACTERS:,} characters")
    joined = re.sub(r"\\[ \t]*\r?\n", " ", re.sub(r"(?m)^\s*#.*$", "", text))
    try:
        return shlex.split(joined)
    except ValueError as error:
        raise InputError(f"{where}: {str(error).lower()}") from None


def _arguments(words: list[str], where: str) -> list[str]:
    for index, word in enumerate(words):
        if word.endswith("entrypoints.openai.api_server") or (word == "serve" and words[index - 1].endswith("vllm")):
            rest = words[index + 1 :]
            return rest[: next((at for at, each in enumerate(rest) if re.match(r"\d?[>|&;]", each)), len(rest))]
    raise InputError(f"{where}: found no `vllm serve` in it")


def _options(arguments: Sequence[str]) -> Iterator[tuple[str, str | None, list[str]]]:
    """Each option's name, its value, and its words as they were. The model's name is ''."""
    groups: list[list[str]] = [[""]]
    for word in arguments:
        if re.match(r"--?[A-Za-z]", word):
            groups.append([])
        groups[-1].append(word)
    for first, *rest in groups:
        spelled, equals, attached = first.lstrip("-").partition("=")
        name, dot, key = spelled.partition(".")
        value = attached if equals else rest[0] if rest else None
        if dot:
            value = json.dumps({key.replace("-", "_"): _loosely(value)})
        yield _SHORT.get(name, name.replace("_", "-")), value, [first, *rest]


def _loosely(text: str | None) -> Any:
    try:
        return json.loads(text or "true")
    except (ValueError, RecursionError):
        return text


def _number(text: str) -> str | int:
    """vLLM reads 32k as 32,000 and 32K as 32,768."""
    short = re.fullmatch(r"(\d{1,12}(?:\.\d+)?)([kmgKMG])", text)
    return int(float(short[1]) * _MULTIPLIERS[short[2]]) if short else text


def read_command(text: str, where: str = "--serve-command") -> Given:
    words = split_words(text, where)
    given = Given({"engine": "vllm"})
    values = given.values
    found: dict[str, Any] = {}
    for name, value, original in _options(_arguments(words, where)):
        switch, is_on = name.removeprefix("no-"), not name.startswith("no-") and str(value).lower() != "false"
        if name in ("", "model"):
            given.model = value or given.model
        elif switch in _SWITCHES:
            values[_SWITCHES[switch]] = is_on
        elif switch in ("enforce-eager", "enable-expert-parallel"):
            found[switch] = is_on
        elif name in _VALUES:
            if value is None or "$" in value:
                raise InputError(f"{where}: --{name} needs a number, and has {value or 'nothing'}")
            unset = (name, value) in (("long-prefill-token-threshold", "0"), ("max-model-len", "-1"))
            values[_VALUES[name]] = None if unset or value == "auto" else _number(value)
        elif name in ("compilation-config", "speculative-config"):
            config = _loosely(value)
            if not isinstance(config, dict | int):
                raise InputError(f"{where}: --{name} needs a JSON object, and has {value}")
            found[name] = found.get(name, {}) | (config if isinstance(config, dict) else {})
            given.other_arguments += original if name == "speculative-config" else []
        else:
            found[name] = value
            given.other_arguments += original
    _interpret(found, given, where)
    return given


def _interpret(found: dict[str, Any], given: Given, where: str) -> None:
    values = given.values
    compilation = found.pop("compilation-config", {})
    values["graph_mode"] = "none" if found.pop("enforce-eager", False) else compilation.get("cudagraph_mode")
    values["graph_sizes"] = compilation.get("cudagraph_capture_sizes")
    if isinstance(largest := compilation.get("max_cudagraph_capture_size"), int) and not values["graph_sizes"]:
        values["graph_sizes"] = engines.captured_sizes(min(largest, 1 << 16))
    if rest := {key: value for key, value in compilation.items() if key not in _GRAPH_KEYS}:
        given.other_arguments += ["--compilation-config", json.dumps(rest)]
    if speculation := found.pop("speculative-config", None):
        values["draft_tokens"] = speculation.get("num_speculative_tokens", 1)
    try:
        if found.pop("enable-expert-parallel", False):
            values["ep"] = int(values.get("tp") or 1) * int(values.get("dp") or 1)
        if cache_bytes := found.pop("kv-cache-memory-bytes", None):
            values["kv_cache_gib"] = float(_number(cache_bytes)) / (1 << 30)
    except ValueError as error:
        raise InputError(f"{where}: {error}") from None
    if (cache_type := found.pop("kv-cache-dtype", None)) not in (None, "auto"):
        values["kv_quant"] = "bf16" if "16" in cache_type else "int8" if "int8" in cache_type else "fp8"
    if found.pop("quantization", None) == "ascend":
        named = _SCHEME.search(given.model or "")
        values["quant"] = named[0].lower() if named else "w8a8"
    if unread := [f"--{name}" for name in found if not _HARMLESS.fullmatch(name)]:
        given.notes.append(f"The simulation leaves out {', '.join(unread)}.")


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
    if settings.ep > 1:
        words.append("--enable-expert-parallel")

    # What the user's own command had stays as it was.
    others = list(_options(other_arguments))
    present = {name for name, _, _ in others} - {"compilation-config"}
    own_compilation: dict[str, Any] = next(
        (_loosely(value) for name, value, _ in others if name == "compilation-config"), {}
    )
    compilation = {
        "cudagraph_mode": (settings.graph_mode or "").upper(),
        "cudagraph_capture_sizes": settings.graph_sizes,
    }
    is_eager = settings.graph_mode == "none"
    further: dict[str, Any] = {
        "compilation-config": own_compilation
        | {key: each for key, each in compilation.items() if each and not is_eager},
        "quantization": _SCHEME.fullmatch(settings.quant or "") and "ascend",
        "kv-cache-dtype": settings.kv_quant in ("int8", "fp8") and settings.kv_quant,
        "kv-cache-memory-bytes": settings.kv_cache_gib and int(settings.kv_cache_gib * (1 << 30)),
        "speculative-config": settings.draft_tokens
        and {"method": "mtp", "num_speculative_tokens": settings.draft_tokens},
        "kv-transfer-config": transfer,
    }
    for flag, value in further.items():
        if value and flag not in present:
            words += [f"--{flag}", json.dumps(value) if isinstance(value, dict) else str(value)]
    kept = [word for name, _, original in others if name in present for word in original if word]
    return words + ["--enforce-eager"] * is_eager + kept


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
