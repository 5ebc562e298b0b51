"""The options of `vllm serve` that bear on a simulation, and how its words fall into options."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

VALUES = {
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
SWITCHES = {
    "enable-prefix-caching": "prefix_cache",
    "enable-chunked-prefill": "chunked_prefill",
    "async-scheduling": "async_scheduling",
}
EAGER, EXPERTS = "enforce-eager", "enable-expert-parallel"
COMPILATION, SPECULATION, TRANSFER = OBJECTS = "compilation-config", "speculative-config", "kv-transfer-config"
CACHE_BYTES, CACHE_TYPE, QUANTIZATION = "kv-cache-memory-bytes", "kv-cache-dtype", "quantization"
KNOWN = (*VALUES, *SWITCHES, EAGER, EXPERTS, *OBJECTS, CACHE_BYTES, CACHE_TYPE, QUANTIZATION)
_SHORT = {"tp": "tensor-parallel-size", "dp": "data-parallel-size", "pp": "pipeline-parallel-size"} | {
    "q": QUANTIZATION,
    "cc": COMPILATION,
    "O": COMPILATION,
    "ep": EXPERTS,
}
_SHORTEST_ABBREVIATION = 5


class Option(NamedTuple):
    name: str  # in full; that of the model is empty
    value: str | None
    words: list[str]  # as they were

    def is_on(self) -> bool:
        return not self.name.startswith("no-") and str(self.value).lower() != "false"


def options_in(arguments: Sequence[str]) -> Iterator[Option]:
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
            name, value = COMPILATION, json.dumps({"cudagraph_capture_sizes": rest or [value]})
        elif name == "max-cudagraph-capture-size":
            name, value = COMPILATION, json.dumps({"max_cudagraph_capture_size": loosely(value)})
        elif dot:
            value = as_json({key.replace("-", "_"): loosely(value)})
        longer = [known for known in KNOWN if known.startswith(name) and len(name) >= _SHORTEST_ABBREVIATION]
        yield Option(longer[0] if len(longer) == 1 else _SHORT.get(name, name), value, [first, *rest])


def as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)  # which would hide the parts that are left open


def loosely(text: str | None) -> Any:
    try:
        return json.loads(text or "true")
    except (ValueError, RecursionError):
        return text
