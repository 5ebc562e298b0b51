"""The options of `vllm serve` that bear on a simulation, and how its words fall into options."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from foothill._io.open_words import PART

VALUES = {
    "tensor-parallel-size": "tp",
    "data-parallel-size": "dp",
    "pipeline-parallel-size": "pp",
    "decode-context-parallel-size": "dcp",
    "prefill-context-parallel-size": "pcp",
    "max-model-len": "max_model_len",
    "max-num-seqs": "max_num_seqs",
    "max-num-batched-tokens": "max_num_batched_tokens",
    "long-prefill-token-threshold": "max_chunk_tokens",
    "gpu-memory-utilization": "memory_fraction",
    "num-gpu-blocks-override": "kv_blocks",
    "block-size": "block_size",
}
SIZES = "tp", "dp", "pp", "dcp", "pcp"
SWITCHES = {
    "enable-prefix-caching": "prefix_cache",
    "enable-chunked-prefill": "chunked_prefill",
    "async-scheduling": "async_scheduling",
}
EAGER, EXPERTS = "enforce-eager", "enable-expert-parallel"
COMPILATION, SPECULATION, TRANSFER = "compilation-config", "speculative-config", "kv-transfer-config"
ADDITIONAL, ATTENTION, OVERRIDES, MEDIA = "additional-config", "attention-config", "hf-overrides", "limit-mm-per-prompt"
OBJECTS = COMPILATION, SPECULATION, TRANSFER, ADDITIONAL, ATTENTION, OVERRIDES, MEDIA
CACHE_BYTES, CACHE_TYPE, QUANTIZATION = "kv-cache-memory-bytes", "kv-cache-dtype", "quantization"
TEXT_ONLY, NO_PROFILE, WHOLE_PROMPTS = "language-model-only", "skip-mm-profiling", "scheduler-reserve-full-isl"
LEVEL, MODE, POOLING = "optimization-level", "performance-mode", ("runner", "task", "convert")
# Options that stand for a key of another's object.
KEYS = {
    "cudagraph-capture-sizes": (COMPILATION, "cudagraph_capture_sizes"),
    "max-cudagraph-capture-size": (COMPILATION, "max_cudagraph_capture_size"),
    "spec-method": (SPECULATION, "method"),
    "spec-model": (SPECULATION, "model"),
    "spec-tokens": (SPECULATION, "num_speculative_tokens"),
    "rope-scaling": (OVERRIDES, "rope_scaling"),
}
ON_OR_OFF = (*SWITCHES, EAGER, EXPERTS, TEXT_ONLY, NO_PROFILE, WHOLE_PROMPTS)
KNOWN = (*VALUES, *ON_OR_OFF, *OBJECTS, *KEYS, CACHE_BYTES, CACHE_TYPE, QUANTIZATION, LEVEL, MODE, *POOLING)
_SHORT = {
    "tp": "tensor-parallel-size",
    "dp": "data-parallel-size",
    "pp": "pipeline-parallel-size",
    "dcp": "decode-context-parallel-size",
    "pcp": "prefill-context-parallel-size",
    "dpn": "data-parallel-rank",
    "dpr": "data-parallel-start-rank",
    "dpl": "data-parallel-size-local",
    "dpa": "data-parallel-address",
    "dpp": "data-parallel-rpc-port",
    "dpb": "data-parallel-backend",
    "dph": "data-parallel-hybrid-lb",
    "dpe": "data-parallel-external-lb",
    "dpm": "data-parallel-multi-port-external-lb",
    "n": "nnodes",
    "r": "node-rank",
    "q": QUANTIZATION,
    "ep": EXPERTS,
    "cc": COMPILATION,
    "O": COMPILATION,
    "sc": SPECULATION,
    "ac": ATTENTION,
}
_SHORTEST_ABBREVIATION = 4
_BARE = "\ue004"  # before an open part that stood in JSON without quotation marks


class Option(NamedTuple):
    name: str  # in full; that of the model is empty
    value: str | None
    words: list[str]  # as they were
    is_key: bool = False  # as in --name.key=1, whose value is then an object with that key

    def is_on(self) -> bool:
        return not self.name.startswith("no-") and str(self.value).lower() != "false"


def _in_full(name: str) -> str:
    if name in _SHORT:
        return _SHORT[name]
    longer = [each for each in (*KNOWN, *(f"no-{each}" for each in ON_OR_OFF)) if each.startswith(name)]
    return longer[0] if len(longer) == 1 and len(name) >= _SHORTEST_ABBREVIATION else name


def options_in(arguments: Sequence[str]) -> Iterator[Option]:
    groups: list[list[str]] = [[""]]
    for word in arguments:
        if re.match(r"--?[A-Za-z]", word):
            groups.append([])
        groups[-1].append(word)
    for first, *rest in groups:
        spelled, equals, attached = first.lstrip("-").rstrip().partition("=")
        name, *keys = spelled.removesuffix("+").split(".")
        value = attached if equals else rest[0] if rest else None
        if level := re.fullmatch(
            r"(?:O|compilation.config|cc) ?(\d)", f"{spelled} {value}" if name[-1:].isalpha() else name
        ):
            name, value = LEVEL, level[1]
        if keys:
            nested = (value or "").split(",") if spelled.endswith("+") else loosely(value)
            for key in reversed(keys[:32]):
                nested = {key.replace("-", "_"): nested}
            value = as_json(nested)
        yield Option(_in_full(name.replace("_", "-")), value, [first, *rest], bool(keys))


def value_in(words: Sequence[str], name: str) -> str | None:
    return {option.name: option.value for option in options_in(words)}.get(name)


def object_in(words: Sequence[str], name: str) -> dict[str, Any]:
    """Of an option that takes JSON, whole or key by key."""
    parts = (loosely(option.value) for option in options_in(words) if option.name == name)
    return {key: value for part in parts if isinstance(part, dict) for key, value in part.items()}


def words_for(options: Mapping[Any, Any]) -> list[str]:
    """Of options by their long names, as a --config file and a server's log have them."""
    words = []
    for key, value in options.items():
        name = str(key).replace("_", "-")
        if isinstance(value, bool):
            words += [f"--{name}"] if value else [f"--no-{name}"] * (name in ON_OR_OFF)
        elif value not in (None, []):
            items = value if isinstance(value, list) else [value]
            words += [f"--{name}", *(item if isinstance(item, str) else as_json(item) for item in items)]
    return words


def as_json(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False, default=str)  # escapes would hide the parts that are left open
    return re.sub(f'"{_BARE}({PART.pattern})"', lambda match: json.loads(f'"{match[1]}"'), text)


def loosely(text: str | None) -> Any:
    """JSON, in which a value may be left open. Any other text stays as it is."""

    def closed(match: re.Match[str]) -> str:
        return match[0] if match[0].startswith('"') else json.dumps(_BARE + match[0])

    try:
        is_object = text and text.lstrip().startswith(("{", "["))
        return json.loads(
            re.sub(rf'"(?:\\.|[^"\\])*"|{PART.pattern}', closed, text) if text and is_object else text or "true"
        )
    except (ValueError, RecursionError):
        return text
