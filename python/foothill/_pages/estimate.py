"""The page of `estimate`."""

from foothill._io.reading import Json
from foothill._llm.deployment import flags

_MEMORY = {
    "weights": "weight_bytes",
    "KV cache": "kv_cache_bytes",
    "activations": "activation_bytes",
    "runtime": "runtime_bytes",
}


def estimate(document: Json) -> Json:
    return {"memory": {name: document[key] for name, key in _MEMORY.items()}, "layout": flags(document["layout"])}
