"""The page of `estimate`."""

from foothill._denoising import summary
from foothill._io.reading import Json
from foothill._llm import summary as language

_MEMORY = {
    "weights": "weight_bytes",
    "KV cache": "kv_cache_bytes",
    "activations": "activation_bytes",
    "runtime": "runtime_bytes",
}


def estimate(document: Json) -> Json:
    memory = {name: document[key] for name, key in _MEMORY.items()}
    return {"memory": memory, "task": language.task(document), "layout": language.layout(document)}


def diffusion(document: Json) -> Json:
    return {
        "memory": {name: document[key] for key, name in summary.MEMORY.items()},
        "task": summary.task(document),
        "setup": summary.setup(document),
        "product": summary.product(document),
        "stages": list(summary.stages(document)),
        "remarks": list(map(summary.remark, document["options"])),
    }
