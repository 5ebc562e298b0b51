"""Attention."""

import math

from foothill import _core
from foothill._calibration.readers.cells import (
    MISFIT,
    Kernel,
    Reading,
    Tensor,
    Unusable,
    inputs_of,
    need,
    shapes_of,
)


def _attention_work(
    batch: float,
    heads: float,
    key_heads: float,
    queries: float,
    keys: float,
    size: float,
    causal: bool,
    query: Tensor,
    key: Tensor,
) -> _core.Work:
    visible = keys - (queries - 1) / 2 if causal and keys >= queries else keys
    cached = 2 * batch * keys * key_heads * size * key.item_bytes
    return _core.attention_work(batch, heads, key_heads, queries, visible, size, size, cached, query.dtype)


def inference(kernel: Kernel) -> Reading:
    sizes = dict(kernel.sizes)
    query, key = inputs_of(kernel, 2)[:2]
    if "batch" in sizes:
        batch, keys, heads, size = need(kernel, "batch", "length", "heads", "head_size")
        queries = max(1.0, math.prod(query.shape) / (batch * heads * size))
        return Reading(
            [_attention_work(batch, heads, sizes.get("key_heads") or heads, queries, keys, size, True, query, key)]
        )
    if "length" not in sizes or len(query.shape) < 3:
        raise Unusable("attention without its sequence lengths")
    (keys,), size = need(kernel, "length"), query.shape[-1]
    if len(query.shape) == 4:
        batch, heads, queries = query.shape[:3]
    else:  # packed: a mask says that the tokens are prompts
        tokens, heads = query.shape[:2]
        queries = min(tokens, keys) if sizes.get("sparse_mode") else 1
        batch = tokens / queries
    return Reading(
        [_attention_work(batch, heads, sizes.get("key_heads") or heads, queries, keys, size, True, query, key)]
    )


def training(kernel: Kernel) -> Reading:
    """The layout is not recorded, but the softmax statistics are [batch, heads, queries, 8]."""
    inputs = inputs_of(kernel, 2)
    query, key = inputs[:2]
    backward = kernel.type.lower().endswith("grad")
    shapes = (
        [tensor.shape for tensor in inputs[4:] if tensor.dtype == "float32"]
        if backward
        else shapes_of(kernel.output_shapes)
    )
    statistics = next((shape for shape in shapes if len(shape) == 4 and shape[3] == 8 and 0 not in shape), None)
    if statistics is None:
        raise Unusable("attention without its sequence lengths")
    batch, heads, queries, _ = statistics
    size = math.prod(query.shape) / (batch * heads * queries)
    if not size.is_integer() or len(query.shape) != len(key.shape):
        raise Unusable(MISFIT)
    keys = key.shape[query.shape.index(queries)] if queries in query.shape else queries
    masked = any(tensor.dtype == "bool" and tensor.shape for tensor in inputs[3:])  # taken to be causal
    work = _attention_work(
        batch, heads, math.prod(key.shape) / (batch * keys * size), queries, keys, size, masked, query, key
    )
    if backward:
        work.cube_flops *= 2.5
        work.vector_ops *= 2
        work.memory_bytes *= 2
    return Reading([work])
