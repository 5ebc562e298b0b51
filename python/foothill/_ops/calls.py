"""The work of a PyTorch operator call, from shapes alone. Tensors may be fake or meta; nothing is run."""

import math
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from torch import Tensor

from foothill import _core
from foothill._ops.sizes import shape_of, size_of

_MAX_DIMS = 8


def tensors_in(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from tensors_in(item)


def dtype_name(dtype: Any) -> str:
    return str(dtype).removeprefix("torch.")


def item_bytes(dtype: Any) -> float:
    return 0.5 if dtype_name(dtype) in ("int4", "uint4") else float(dtype.itemsize)


def bytes_in(value: object) -> float:
    return sum(tensor.numel() * item_bytes(tensor.dtype) for tensor in tensors_in(value))


def _tensor(name: str, written: bool, tensor: Tensor) -> tuple[str, bool, str, list[int], int]:
    shape = shape_of(tensor)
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


def work_of(op: Any, arguments: Sequence[Any], keywords: Mapping[str, Any], result: Any) -> _core.Work | None:
    """`op` is an OpOverload. None for a call that launches nothing."""
    schema = op._schema
    row = _core.find_row(schema.name)
    if op.is_view or (row is not None and row.is_free):
        return None
    if op.namespace != "aten" and "foothill._device" in sys.modules:  # or else it is none of the device's
        from foothill._ops import tracing

        if (work := tracing.work_of(op, arguments, keywords)) is not None:
            return work
    given = {argument.name: argument.default_value for argument in schema.arguments if argument.has_default_value()}
    given |= dict(zip((argument.name for argument in schema.arguments), arguments, strict=False)) | dict(keywords)
    tensors, attributes = [], {}
    for argument in schema.arguments:
        value = given.get(argument.name)
        written = argument.alias_info is not None and argument.alias_info.is_write
        is_result = written and (argument.is_out or (row is not None and row.overwrites))
        tensors += [_tensor("" if is_result else argument.name, written, tensor) for tensor in tensors_in(value)]
        if (number := _attribute(value)) is not None:
            attributes[argument.name] = number
    if all(returned.alias_info is None for returned in schema.returns):
        tensors += [_tensor("", True, tensor) for tensor in tensors_in(result)]
    if not any(written for _, written, *_ in tensors):
        return None
    return _core.call_work(schema.name, tensors, attributes)


def named_work(name: str, inputs: Any, result: Any) -> _core.Work:
    """The work of the vector operator of this qualified name, on any tensors."""
    tensors = [_tensor("self", False, tensor) for tensor in tensors_in(inputs)]
    return _core.call_work(name, tensors + [_tensor("", True, tensor) for tensor in tensors_in(result)])
