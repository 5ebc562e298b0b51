"""The work of a PyTorch operator call, from shapes alone. Tensors may be fake or meta; nothing is run."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from foothill import _core

# They launch nothing. Views are told by their schemas.
_FREE = (
    *("empty", "empty_like", "empty_strided", "empty_permuted", "new_empty", "new_empty_strided", "resize_", "set_"),
    *("_unsafe_view", "_reshape_alias", "lift_fresh", "detach_", "record_stream", "unsafe_split", "unsafe_chunk"),
    *("squeeze_", "unsqueeze_", "t_", "transpose_", "as_strided_"),
)
_OVERWRITING = ("copy_", "fill_", "zero_", "normal_", "uniform_")  # they do not read what they write
_MAX_DIMS = 8


def size_of(size: Any) -> int:
    """A symbolic size counts as the value that it was traced with."""
    return size if isinstance(size, int) else int(size.node.hint or 1)


def _shape(tensor: Any) -> list[int]:
    return [size_of(size) for size in tensor.shape]


def tensors_in(value: Any) -> Iterator[Any]:
    if hasattr(value, "element_size"):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from tensors_in(item)


def dtype_name(dtype: Any) -> str:
    name = str(dtype).removeprefix("torch.")
    return "float8" if name.startswith("float8") else name


def item_bytes(dtype: Any) -> float:
    return 0.5 if dtype_name(dtype) in ("int4", "uint4") else float(dtype.itemsize)


def bytes_in(value: object) -> float:
    return sum(tensor.numel() * item_bytes(tensor.dtype) for tensor in tensors_in(value))


def _tensor(name: str, written: bool, tensor: Any) -> tuple[str, bool, str, list[int], int]:
    shape = _shape(tensor)
    covered = math.prod(
        size for size, stride in zip(shape, tensor.stride(), strict=True) if size_of(stride) or not size
    )
    if len(shape) > _MAX_DIMS:
        shape = [math.prod(shape[: 1 - _MAX_DIMS]), *shape[1 - _MAX_DIMS :]]
    return name, written, dtype_name(tensor.dtype), shape, math.ceil(covered * item_bytes(tensor.dtype))


def _attribute(value: Any) -> float | None:
    """As a launch has it: a list of integers is their product, a list of flags a bit mask."""
    if isinstance(value, int | float):
        return float(value)
    if not isinstance(value, list | tuple) or not value or not all(isinstance(item, int) for item in value):
        return None
    return float(sum(flag << bit for bit, flag in enumerate(value)) if isinstance(value[0], bool) else math.prod(value))


def _heads_first(tensor: Any, layout: str, heads: int) -> tuple[int, int, int, int]:
    """Batch, heads, rows and head size. `heads` matters where the layout folds them into the last dimension."""
    shape = _shape(tensor)
    if layout == "BNSD":
        return math.prod(shape[:-3]), math.prod(shape[-3:-2]), shape[-2], shape[-1]
    sizes = dict(zip(layout, shape, strict=False))
    return (
        sizes.get("B", 1),
        sizes.get("N", heads),
        sizes.get("S", sizes.get("T", 1)),
        sizes.get("D") or shape[-1] // heads,
    )


def _attention_measures(given: Mapping[str, Any]) -> dict[str, float]:
    """What the kernel would report, if every sequence were full and no block were skipped."""
    layout = str(given.get("input_layout") or given.get("q_input_layout") or "BNSD").split("_")[0]
    query_heads = given.get("head_num") or given.get("num_heads") or 1
    batch, heads, queries, size = _heads_first(given["query"], layout, query_heads)
    key_heads = max(1, _shape(given["key"])[-1] // max(1, size))
    _, key_heads, keys, _ = _heads_first(given["key"], layout, key_heads)
    visible: float = keys
    if given.get("is_causal") or given.get("sparse_mode") == 2:
        visible = keys - min(queries, keys) * (keys - 1) / (2 * queries) - max(0, keys - queries) / 2 if queries else 0
    elif given.get("sparse_mode") == 3:
        visible = keys - (min(queries, keys) - 1) / 2
    pairs = batch * heads * queries * visible
    return {
        "sequences": batch,
        "heads": batch * heads,
        "key_heads": batch * key_heads,
        "query_rows": batch * heads * queries,
        "pairs": pairs,
        "key_products": pairs * size,
        "value_products": pairs * _heads_first(given["value"], layout, key_heads)[3],
    }


def _product_measures(left: Any, right: Any) -> dict[str, float]:
    depth, weights = _shape(left)[-1], math.prod(_shape(right))
    count = math.prod(_shape(right)[:-2])
    columns = weights / max(1, depth)
    multiply_adds = math.prod(_shape(left)) * columns / max(1, count)
    return {"multiply_adds": multiply_adds, "products": count, "weights": weights, "columns": columns}


def _measures(given: Mapping[str, Any]) -> dict[str, float]:
    first = {
        name: tensor for name, value in given.items() for tensor in list(tensors_in(value))[:1] if tensor.dim() >= 2
    }
    if first.keys() >= {"query", "key", "value"}:
        return _attention_measures({**given, **first})
    for left, right in (("x1", "x2"), ("x", "weight"), ("input", "weight")):
        if left in first and right in first:
            return _product_measures(first[left], first[right])
    return {}


def work_of(op: Any, arguments: Sequence[Any], keywords: Mapping[str, Any], result: Any) -> _core.Work | None:
    """`op` is an OpOverload. None for a call that launches nothing."""
    schema = op._schema
    name = schema.name.partition("::")[2]
    if op.is_view or name in _FREE:
        return None
    given = {argument.name: argument.default_value for argument in schema.arguments if argument.has_default_value()}
    given |= dict(zip((argument.name for argument in schema.arguments), arguments, strict=False)) | dict(keywords)
    tensors, attributes = [], {}
    for argument in schema.arguments:
        value = given.get(argument.name)
        written = argument.alias_info is not None and argument.alias_info.is_write
        is_result = written and (argument.is_out or name in _OVERWRITING)
        tensors += [_tensor("" if is_result else argument.name, written, tensor) for tensor in tensors_in(value)]
        if (number := _attribute(value)) is not None:
            attributes[argument.name] = number
    if all(returned.alias_info is None for returned in schema.returns):
        tensors += [_tensor("", True, tensor) for tensor in tensors_in(result)]
    if not any(written for _, written, *_ in tensors):
        return None
    return _core.call_work(schema.name, tensors, attributes, _measures(given))


def named_work(name: str, inputs: Any, result: Any) -> _core.Work:
    """The work of the vector operator of this name, on any tensors."""
    tensors = [_tensor("self", False, tensor) for tensor in tensors_in(inputs)]
    return _core.call_work(name, tensors + [_tensor("", True, tensor) for tensor in tensors_in(result)])
