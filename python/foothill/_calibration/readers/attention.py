"""Attention. A profile has the shapes of a kernel's tensors, but neither their layout nor the sequences' lengths."""

import math
from typing import NamedTuple

from foothill import _core
from foothill._calibration.readers import cells
from foothill._calibration.readers.cells import MISFIT, Kernel, Reading, Tensor, Unusable, inputs_of

_NO_LENGTHS = "attention without its sequence lengths"
_FULLEST = "sequences as long as their cache allows, which is an upper bound"
_FRESH = "prompts with nothing cached before them, which is a lower bound"
_EQUAL = "packed sequences of equal length"

_MOST_HEADS = 128
_LATENT_SIZE = 512  # from here on, the keys are also the values
_LARGEST_HEAD = 576
_USUAL_HEAD = 128
_MOST_DRAFTS = 16  # more queries than this are a prompt


class _Sizes(NamedTuple):
    batch: float
    heads: float
    key_heads: float
    queries: float
    keys: float
    size: float
    assumed: str = ""


def _work(sizes: _Sizes, causal: bool, query: Tensor, key: Tensor, value_size: float, rope: float = 0) -> _core.Work:
    batch, heads, key_heads, queries, keys, size, _ = sizes
    visible = keys - (queries - 1) / 2 if causal and keys >= queries else keys
    entry = size + rope + (0 if size >= _LATENT_SIZE and key_heads == 1 else value_size)
    cached = batch * keys * key_heads * entry * key.item_bytes
    work = _core.attention_work(batch, heads, key_heads, queries, visible, size + rope, value_size, cached, query.dtype)
    work.is_masked = causal
    return work


def _block_table(inputs: list[Tensor]) -> Tensor | None:
    return next((each for each in inputs[2:] if each.dtype == "int32" and len(each.shape) == 2 and each.elements), None)


def _listed(inputs: list[Tensor]) -> int:
    """How many sequences have their lengths in a tensor."""
    return next((each.elements for each in inputs[2:] if each.dtype in ("int32", "int64") and len(each.shape) == 1), 0)


def _is_masked(inputs: list[Tensor]) -> bool:
    """A mask is taken to be causal."""
    return any(each.dtype in ("bool", "int8", "uint8") and len(each.shape) > 1 for each in inputs[3:])


def _rope_size(inputs: list[Tensor]) -> int:
    query = inputs[0].shape
    return next((each.shape[-1] for each in inputs[3:] if each.shape[:-1] == query[:-1] and each.bits == 16), 0)


def _heads_axis(query: list[int], key: list[int] | None) -> int:
    """Of BNSD or BSND."""
    axes = [axis for axis in (1, 2) if key is None or query[axis] % key[axis] == 0] or [1]
    shorter, longer = sorted((axes[0], axes[-1]), key=query.__getitem__)
    return longer if query[shorter] <= _MOST_DRAFTS // 4 and query[longer] <= _MOST_HEADS else shorter


def _of_query(inputs: list[Tensor], is_packed: bool, key: list[int] | None) -> _Sizes:
    """With nothing yet of the keys."""
    shape, table = inputs[0].shape, _block_table(inputs)
    if len(shape) == 4:
        axis = _heads_axis(shape, key)
        return _Sizes(shape[0], shape[axis], 0, shape[3 - axis], 0, shape[3])
    if is_packed:
        batch = min(shape[0], table.shape[0] if table else _listed(inputs) or 1)
        return _Sizes(batch, shape[1], 0, shape[0] / batch, 0, shape[2], _EQUAL * (1 < batch < shape[0]))
    size = math.gcd(shape[2], _USUAL_HEAD)
    size = size if size >= _USUAL_HEAD // 2 else shape[2]
    return _Sizes(shape[0], shape[2] / size, 0, shape[1], 0, size, f"heads of {size}")


def _sizes(inputs: list[Tensor]) -> _Sizes:
    (query, key), table = inputs[:2], _block_table(inputs)
    if len(query.shape) not in (3, 4) or len(key.shape) < 3 or (not table and len(key.shape) != len(query.shape)):
        raise Unusable(_NO_LENGTHS)
    is_packed = query.shape[-1] <= _LARGEST_HEAD and bool(table or _listed(inputs) or key.shape[0] > _MOST_HEADS)
    sizes = _of_query(inputs, is_packed, None if table else key.shape)
    if table:
        # [blocks, block, heads x size], or with the heads before or after the block, or in fractals.
        block = key.shape[3] if len(key.shape) == 5 else max(key.shape[1:-1])
        key_heads = max(1.0, key.elements / (key.shape[0] * block * sizes.size))
        if sizes.queries > _MOST_DRAFTS:
            return sizes._replace(key_heads=key_heads, keys=sizes.queries, assumed=_FRESH)
        keys = block * min(table.shape[1], max(1.0, key.shape[0] / sizes.batch))
        return sizes._replace(key_heads=key_heads, keys=keys, assumed=_FULLEST)
    if len(key.shape) == 3 and is_packed:
        return sizes._replace(key_heads=key.shape[1], keys=key.shape[0] / sizes.batch)
    keys = key.shape[3 - _heads_axis(query.shape, key.shape) if len(key.shape) == 4 else 1]
    sizes = sizes._replace(key_heads=max(1.0, key.elements / (key.shape[0] * keys * sizes.size)), keys=keys)
    return sizes._replace(assumed=_FULLEST) if _listed(inputs) and keys > sizes.queries else sizes


def _sizes_by_columns(kernel: Kernel, inputs: list[Tensor]) -> _Sizes:
    given, query = dict(kernel.sizes), inputs[0]
    if "batch" in given:
        batch, keys, heads, size = cells.need(kernel, "batch", "length", "heads", "head_size")
        queries = max(1.0, query.elements / (batch * heads * size))
        return _Sizes(batch, heads, given.get("key_heads") or heads, queries, keys, size)
    if "length" not in given:
        return _sizes(inputs)
    if len(query.shape) not in (3, 4):
        raise Unusable(MISFIT)
    (keys,), sizes = cells.need(kernel, "length"), _of_query(inputs, True, None)
    if len(query.shape) == 3 and not (_block_table(inputs) or _listed(inputs)):  # a mask says that they are prompts
        queries = min(query.shape[0], keys) if given.get("sparse_mode") else 1
        sizes = sizes._replace(batch=query.shape[0] / queries, queries=queries)
    key_heads = given.get("key_heads") or (_sizes(inputs).key_heads if _block_table(inputs) else sizes.heads)
    return sizes._replace(key_heads=key_heads, keys=keys, assumed="")


def _inference(kernel: Kernel, inputs: list[Tensor]) -> Reading:
    sizes, (query, key) = _sizes_by_columns(kernel, inputs), inputs[:2]
    is_like_key = len(inputs) > 2 and inputs[2].shape[:-1] == key.shape[:-1]
    value_size = sizes.size * inputs[2].elements / key.elements if is_like_key else sizes.size
    causal = _is_masked(inputs) or "length" in dict(kernel.sizes)
    return Reading([_work(sizes, causal, query, key, value_size, _rope_size(inputs))], sizes.assumed)


def inference(kernel: Kernel) -> Reading:
    return _inference(kernel, inputs_of(kernel, 2))


def laser(kernel: Kernel) -> Reading:
    reading = inference(kernel)
    reading.works[0].take_laser()
    return reading


def latent(kernel: Kernel) -> Reading:
    """ATB gives the query and the key in two parts each. Its kernel for prompts also takes a value, and is causal."""
    query, rope, key, _, *rest = inputs_of(kernel, 4)
    if _block_table([query, key, *rest]) or not rest:
        return _inference(kernel, [query, key, key, rope, *rest])
    return _inference(kernel, [query, key, rest[0], rope, *rest[1:], Tensor([1, 1], "bool", 1)])


def sparse(kernel: Kernel) -> Reading:
    """Each query gathers keys of its own, and then attends to them."""
    inputs = inputs_of(kernel, 4)
    query, key, _, chosen = inputs[:4]
    heads, size = query.shape[-2:]
    sizes = _Sizes(math.prod(query.shape[:-2]), heads, chosen.shape[-2], 1, chosen.shape[-1], size)
    gathered = key.shaped(chosen.elements, size + (rope := _rope_size(inputs)))
    gathering = cells.call("aten::embedding", [("weight", key), ("indices", chosen)], [gathered])
    work = _work(sizes, False, query, key, min(size, _LATENT_SIZE), rope)
    return Reading([gathering, work], "as many keys as a query may choose, which is an upper bound")


def indexer(kernel: Kernel) -> Reading:
    """It scores every key with many heads, beside which choosing the best is little."""
    inputs = inputs_of(kernel, 2)
    sizes = _sizes_by_columns(kernel, inputs)
    return Reading([_work(sizes, True, inputs[0], inputs[1], 0)], sizes.assumed)


def recurrent(kernel: Kernel) -> Reading:
    """Linear attention, a token at a time."""
    inputs = inputs_of(kernel, 5)
    named = [("value", inputs[2]), ("state", inputs[4])]
    return Reading([cells.call("npu::npu_recurrent_gated_delta_rule", named, [])])


def _training_sizes(inputs: list[Tensor], shapes: list[list[int]]) -> _Sizes:
    """The softmax statistics are [batch, heads, queries, 8], or [tokens, heads, 8] where sequences are packed."""
    query, key = inputs[:2]
    statistics = next((shape for shape in shapes if len(shape) in (3, 4) and shape[-1] == 8 and 0 not in shape), None)
    if statistics is None:
        raise Unusable(_NO_LENGTHS)
    if len(statistics) == 3:
        if not _listed(inputs):
            raise Unusable(_NO_LENGTHS)
        return _sizes(inputs)
    batch, heads, queries, _ = statistics
    size = query.elements / (batch * heads * queries)
    if not size.is_integer() or len(query.shape) != len(key.shape):
        raise Unusable(MISFIT)
    keys = key.shape[query.shape.index(queries)] if queries in query.shape else queries
    return _Sizes(batch, heads, key.elements / (batch * keys * size), queries, keys, size)


def training(kernel: Kernel) -> Reading:
    inputs = inputs_of(kernel, 2)
    backward = "grad" in kernel.type.lower()
    saved = [each.shape for each in inputs[4:] if each.dtype == "float32"]
    sizes = _training_sizes(inputs, saved if backward else cells.shapes_of(kernel.output_shapes))
    work = _work(sizes, _is_masked(inputs), inputs[0], inputs[1], sizes.size)
    if backward:
        work.gradients = 3
        work.cube_flops *= 2.5
        work.vector_ops *= 2
        work.memory_bytes *= 2
    return Reading([work], sizes.assumed)
