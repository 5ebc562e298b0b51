"""A launch's arguments: what of them decides which kernel is compiled, and what is passed when it runs."""

from collections.abc import Iterator, Sequence
from typing import Any, cast

import torch
import triton
import triton.language as tl

from foothill._triton.language import memory, tensors
from foothill._triton.language.operators import plain
from foothill._triton.language.tensors import Tensor

_SCALARS = {
    **{f"i{bits}": f"int{bits}" for bits in (1, 8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{name: name for name in ("fp16", "bf16", "fp32", "fp64")},
    "u1": "int1",
}
_POINTEES = {
    "bool": "int1",
    "float16": "fp16",
    "bfloat16": "bf16",
    "float32": "fp32",
    "float64": "fp64",
    "float8_e4m3fn": "fp8e4nv",
    "float8_e5m2": "fp8e5",
}


class Constant:
    """Two are equal only if they compile alike, unlike 1 and 1.0."""

    __slots__ = ("key", "value")

    def __init__(self, value: Any) -> None:
        self.value = plain(value)
        self.key = _key_of(self.value)

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Constant) and self.key == other.key


def _key_of(value: Any) -> object:
    if isinstance(value, tuple):
        return tuple(map(_key_of, value))
    return id(value) if callable(value) or isinstance(value, torch.Tensor) else repr(value)


# An int is that constant. A string names a scalar's type, and a dtype what a pointer points to.
Kind = Any


class Parameter:
    def __init__(self, declared: Any) -> None:
        self.name: str = declared.name
        self.is_constant: bool = declared.is_constexpr
        self.specializes = not declared.do_not_specialize
        self.scalar = _SCALARS.get(declared.annotation_type)

    def kind_of(self, value: Any, passed: list[Any]) -> Kind:
        """Adds to `passed` what the kernel needs of the value when it runs."""
        kind = type(value)
        if self.is_constant:
            return value if kind is int else Constant(value)
        if isinstance(value, torch.Tensor):
            passed.append(value)
            return value.dtype
        if isinstance(value, int) and kind is not bool:
            if value == 1 and self.specializes:
                return 1
            if -(2**31) <= value < 2**31:
                passed.append(value)
                return self.scalar or "int32"
            passed.append(tensors.as_int64(value))
            return self.scalar or tensors.integer_type(value, (tl.int64, tl.uint64)).name
        if isinstance(value, float | bool):
            passed.append(value)
            return self.scalar or ("int1" if kind is bool else "fp32")
        if value is None or isinstance(value, tl.constexpr | tl.dtype | triton.JITFunction):
            return Constant(value)
        if isinstance(value, tuple):
            return (kind, *(self.kind_of(each, passed) for each in value))
        if hasattr(value, "block_shape"):  # a TensorDescriptor
            layout = [self.kind_of(each, passed) for each in (value.base, tuple(value.shape), tuple(value.strides))]
            return (
                memory.Descriptor,
                *layout,
                Constant(value.block_shape),
                Constant(getattr(value, "padding", "zero")),
            )
        if hasattr(value, "data_ptr"):
            passed.append(_tensor_behind(value))
            return value.dtype
        raise TypeError(f"Unsupported type {kind.__name__} for the argument `{self.name}` of a Triton kernel")


def _tensor_behind(wrapper: Any) -> torch.Tensor:
    """Triton takes whatever has a dtype and a data_ptr(), such as what triton.reinterpret gives."""
    address = wrapper.data_ptr()
    for held in filter(torch.is_tensor, getattr(wrapper, "__dict__", {}).values()):
        storage, item = held.untyped_storage(), held.element_size()
        offset, rest = divmod(address - storage.data_ptr(), item)
        if rest == 0 and 0 <= offset * item < storage.nbytes():
            return cast(
                torch.Tensor,
                held
                if address == held.data_ptr()
                else held.detach().as_strided((storage.nbytes() // item - offset,), (1,), offset),
            )
    if address >= 16:  # what stands in for a tensor in a warm-up gives only its alignment
        raise NotImplementedError(
            f"foothill does not support a {type(wrapper).__name__} that holds no tensor at its data_ptr()"
        )
    return torch.empty(0, device="npu")


def _pointee(dtype: Any) -> Any:
    if isinstance(dtype, tl.dtype):
        return dtype
    name = str(dtype).removeprefix("torch.")
    if not tl.dtype.is_dtype(_POINTEES.get(name, name)):
        raise TypeError(f"Triton takes no tensor of {dtype}")
    return tl.dtype(_POINTEES.get(name, name))


def leaves_of(kind: Kind) -> Iterator[Any]:
    """The types of what is passed for it."""
    if isinstance(kind, tuple):
        for each in kind[1:]:
            yield from leaves_of(each)
    elif not isinstance(kind, int | Constant):
        yield tl.dtype(kind) if isinstance(kind, str) else tl.pointer_type(_pointee(kind))


def value_of(kind: Kind, parameters: Iterator[Tensor]) -> Any:
    """As the kernel sees it."""
    if not isinstance(kind, tuple):
        return kind if isinstance(kind, int) else kind.value if isinstance(kind, Constant) else next(parameters)
    parts: Sequence[Any] = [value_of(each, parameters) for each in kind[1:]]
    if kind[0] is memory.Descriptor:
        return memory.make_tensor_descriptor(*parts)
    return kind[0](*parts) if hasattr(kind[0], "_fields") else tuple(parts)
