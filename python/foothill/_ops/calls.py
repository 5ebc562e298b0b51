"""The work of a PyTorch operator call, from shapes alone. Tensors may be fake or meta; nothing is run."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_map

from foothill import _core
from foothill._device import backend, machine

_MAX_DIMS = 8


def size_of(size: Any) -> int:
    """A symbolic size counts as the value that it was traced with."""
    return size if isinstance(size, int) else int(size.node.hint or 1)


def _shape(tensor: Tensor) -> list[int]:
    return [size_of(size) for size in tensor.shape]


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


def _stand_in(value: Any) -> Any:
    if isinstance(value, Tensor):
        return backend.stand_in(_shape(value), [size_of(stride) for stride in value.stride()], value.dtype)
    return size_of(value) if isinstance(value, torch.SymInt) else value


def _traced_work(op: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> _core.Work:
    """Its own function tells a fused operator's work, as it does in a run without values."""

    def call() -> None:
        stand_ins, named = tree_map(_stand_in, (tuple(arguments), dict(keywords)))
        op.redispatch(torch._C.DispatchKeySet(torch._C.DispatchKey.PrivateUse1), *stand_ins, **named)

    with _disable_current_modes():
        return _core.launch_work(backend.traced_launch(call))


def _has_only_a_function(op: Any) -> bool:
    """For CPU tensors, as opposed to a kernel for the device or none."""
    keys = torch._C.DispatchKey
    for_cpu = op.has_kernel_for_any_dispatch_key(torch._C.DispatchKeySet(keys.CPU)) or op.has_kernel_for_dispatch_key(
        keys.CompositeExplicitAutograd
    )
    return bool(for_cpu) and not op.has_kernel_for_dispatch_key(keys.PrivateUse1)


def work_of(op: Any, arguments: Sequence[Any], keywords: Mapping[str, Any], result: Any) -> _core.Work | None:
    """`op` is an OpOverload. None for a call that launches nothing."""
    schema = op._schema
    row = machine.row_for(schema.name)
    if op.is_view or row.is_free:
        return None
    if op.namespace != "aten" and not row.is_foreign and _has_only_a_function(op):
        return _traced_work(op, arguments, keywords)
    given = {argument.name: argument.default_value for argument in schema.arguments if argument.has_default_value()}
    given |= dict(zip((argument.name for argument in schema.arguments), arguments, strict=False)) | dict(keywords)
    tensors, attributes = [], {}
    for argument in schema.arguments:
        value = given.get(argument.name)
        written = argument.alias_info is not None and argument.alias_info.is_write
        is_result = written and (argument.is_out or row.overwrites)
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
