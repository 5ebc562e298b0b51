"""The page of `estimate`."""

from foothill._llm.deployment import flags
from foothill._report.record import Json

_MEMORY = {
    "weights": "weight_bytes",
    "KV cache": "kv_cache_bytes",
    "activations": "activation_bytes",
    "runtime": "runtime_bytes",
}


def estimate(document: Json) -> Json:
    return {"memory": {name: document[key] for name, key in _MEMORY.items()}, "layout": flags(document["layout"])}
