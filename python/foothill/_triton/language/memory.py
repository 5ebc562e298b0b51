"""Loads, stores and atomics: by pointers, block pointers and descriptors."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import triton.language as tl

from foothill._triton.language import tensors
from foothill._triton.language.blocks import arange
from foothill._triton.language.builder import current
from foothill._triton.language.table import BUILTINS, axis_of, builtin, integers
from foothill._triton.language.tensors import (
    BlockType,
    Operand,
    Shape,
    Tensor,
    ids,
    item_of,
    made,
    reshaped,
    stretched,
    tensor,
)

_ATOMICS = {
    "add": "add",
    "max": "maximum",
    "min": "minimum",
    "and": "bit_and",
    "or": "bit_or",
    "xor": "bit_xor",
    "xchg": "select",
}


@dataclasses.dataclass(frozen=True, eq=False)
class Window:
    """A block of a strided tensor."""

    base: Tensor
    shape: tuple[Tensor, ...]
    strides: tuple[Tensor, ...]
    offsets: tuple[Tensor, ...]
    block_shape: Shape

    def pointers_and_mask(self, checked: Sequence[int]) -> tuple[Tensor, Tensor | None]:
        rank = len(self.block_shape)
        pointers, mask = self.base, None
        for axis, size in enumerate(self.block_shape):
            places = (
                reshaped(tensor(arange(0, size), tl.int64), [size if at == axis else 1 for at in range(rank)])
                + self.offsets[axis]
            )
            pointers += places * self.strides[axis]
            if axis in checked:
                inside = (places >= 0) & (places < self.shape[axis])
                mask = inside if mask is None else mask & inside
        return pointers, mask

    def moved_by(self, offsets: Sequence[Operand] | Operand) -> Any:
        moved = zip(self.offsets, _scalars(offsets, len(self.block_shape), "offsets"), strict=True)
        return dataclasses.replace(self, offsets=tuple(start + step for start, step in moved))


class BlockPointer(Window):
    @property
    def dtype(self) -> Any:
        return _PointerToBlock(self.base.dtype.element_ty, self.block_shape)

    type = dtype


@dataclasses.dataclass(frozen=True)
class _PointerToBlock:
    item: Any
    block_shape: Shape

    @property
    def element_ty(self) -> Any:
        """Kernels cast to this, and to its own element_ty."""
        return BlockType(self.item, self.block_shape)


@dataclasses.dataclass(frozen=True, eq=False)
class Descriptor(Window):
    padding: str = "zero"

    @property
    def dtype(self) -> Any:
        return self.base.dtype.element_ty

    @property
    def block_type(self) -> BlockType:
        return BlockType(self.dtype, self.block_shape)

    def _at(self, offsets: Sequence[Operand]) -> tuple[Tensor, Tensor | None]:
        moved: Window = self.moved_by(offsets)
        return moved.pointers_and_mask(range(len(self.block_shape)))

    def load(self, offsets: Sequence[Operand]) -> Tensor:
        return load(*self._at(offsets), math.nan if self.padding == "nan" else None)

    def store(self, offsets: Sequence[Operand], value: Tensor) -> None:
        pointers, mask = self._at(offsets)
        store(pointers, value, mask)

    def __getattr__(self, name: str) -> Callable[..., None]:
        if name.removeprefix("atomic_") not in _ATOMICS:
            raise AttributeError(f"a descriptor has no {name}")

        def update(offsets: Sequence[Operand], value: Tensor) -> None:
            pointers, mask = self._at(offsets)
            BUILTINS[name](pointers, value, mask)

        return update


def _scalars(values: Any, count: int, what: str) -> tuple[Tensor, ...]:
    listed = values if isinstance(values, list | tuple) else [values]
    if len(listed) != count or not all(tensors.dtype_of(value).is_int() for value in listed):
        raise ValueError(f"{what} must be {count} integers, one for each axis of the block")
    return tuple(reshaped(tensor(value, tl.int64), ()) for value in listed)


def _window(base: Tensor, shape: Any, strides: Any, offsets: Any, block_shape: Any) -> tuple[Any, ...]:
    if not isinstance(base, Tensor) or not base.dtype.is_ptr() or base.shape:
        raise ValueError(f"the base of a block must be one pointer, not {base}")
    sizes = integers(block_shape, "each size of the block")
    parts = {"shape": shape, "strides": strides, "offsets": [0] * len(sizes) if offsets is None else offsets}
    return (base, *(_scalars(part, len(sizes), name) for name, part in parts.items()), sizes)


@builtin()
def make_block_ptr(base: Tensor, shape: Any, strides: Any, offsets: Any, block_shape: Any, order: Any) -> BlockPointer:
    pointer = BlockPointer(*_window(base, shape, strides, offsets, block_shape))
    if sorted(integers(order, "an axis")) != list(range(len(pointer.block_shape))):
        raise ValueError(f"{order} is no order of the block's axes")
    listed = offsets if isinstance(offsets, list | tuple) else [offsets]
    if any(isinstance(offset, Tensor) and offset.dtype != tl.int32 for offset in listed):
        current().refusals[current().place] = (
            "Block pointers only support 32 bit `offsets/block_shape`; add a `.to(tl.int32)`"
        )
    return pointer


@builtin()
def advance(base: BlockPointer, offsets: Sequence[Operand]) -> Any:
    return base.moved_by(offsets)


@builtin("_experimental_make_tensor_descriptor")
def make_tensor_descriptor(
    base: Tensor, shape: Any, strides: Any, block_shape: Any, padding_option: str = "zero"
) -> Descriptor:
    return Descriptor(*_window(base, shape, strides, None, block_shape), padding=padding_option)  # type: ignore[misc]


BUILTINS.update(load_tensor_descriptor=Descriptor.load, store_tensor_descriptor=Descriptor.store)


def _operands(pointer: Any, mask: Operand | None, boundary_check: Any) -> tuple[Tensor, Tensor | None, Any]:
    if isinstance(pointer, BlockPointer):
        if mask is not None:
            raise ValueError("a block pointer takes boundary_check, and no mask")
        rank = len(pointer.block_shape)
        pointer, mask = pointer.pointers_and_mask(
            [axis_of(axis, rank) for axis in integers(boundary_check or (), "an axis")] if boundary_check != 0 else [0]
        )
    elif boundary_check:
        raise ValueError("boundary_check is for block pointers; give other pointers a mask")
    if not isinstance(pointer, Tensor) or not pointer.dtype.is_ptr():
        raise ValueError(f"Unsupported ptr type: a pointer is needed here, not {pointer}")
    if mask is None:
        return pointer, None, pointer.dtype.element_ty
    flags = tensor(mask)
    if not flags.dtype.is_bool() or flags.is_loaded_flag:
        current().doubts[current().place] = (
            "Triton-Ascend 3.2.0 loads a bool as int8, and takes no int8 as a mask; compare it with 0"
        )
    if flags.shape and not pointer.shape:
        raise ValueError("Mask argument cannot be block type if pointer argument is not a block")
    pointer, flags = tensors.broadcast(pointer, tensor(flags, tl.int1))
    return pointer, flags, pointer.dtype.element_ty


def _stored(value: Operand, dtype: Any, pointer: Tensor) -> Tensor:
    given = tensor(value) if isinstance(value, Tensor) or not dtype.is_fp64() else tensor(value, dtype)
    if given.shape and not pointer.shape:
        raise ValueError("Value argument cannot be block type if pointer argument is not a block")
    # Memory holds a bool as int8.
    return stretched(
        tensor(tensor(given, tl.int8) if dtype.is_bool() and not given.dtype.is_bool() else given, dtype), pointer.shape
    )


@builtin()
def load(
    pointer: Any,
    mask: Operand | None = None,
    other: Operand | None = None,
    boundary_check: Any = (),
    padding_option: str = "",
    cache_modifier: str = "",
    eviction_policy: str = "",
    volatile: bool = False,
    care_padding: bool = True,
) -> Tensor:
    if mask is None and other is not None:
        raise ValueError("`other` cannot be provided without `mask`")
    pointers, flags, dtype = _operands(pointer, mask, boundary_check)
    if padding_option == "nan" or (
        not care_padding and other is None and dtype.is_standard_floating() and not dtype.is_fp64()
    ):
        other = math.nan
    padding = None if other is None or flags is None else _stored(other, dtype, pointers)
    result = made(
        "load", [pointers, flags, padding], dtype, pointers.shape, item=item_of(dtype), is_volatile=bool(volatile)
    )
    result.is_loaded_flag = dtype.is_bool()
    return result


@builtin()
def store(
    pointer: Any,
    value: Operand,
    mask: Operand | None = None,
    boundary_check: Any = (),
    cache_modifier: str = "",
    eviction_policy: str = "",
) -> None:
    pointers, flags, dtype = _operands(pointer, mask, boundary_check)
    if isinstance(pointer, BlockPointer) and isinstance(value, Tensor) and value.dtype != dtype and not dtype.is_bool():
        current().doubts[current().place] = (
            f"Triton-Ascend 3.2 does not cast {value.dtype} to a block pointer's {dtype}; cast it yourself"
        )
    current().emit("store", ids(pointers, flags, _stored(value, dtype, pointers)), item=item_of(dtype))


def _update(combine: str, pointer: Tensor, values: Sequence[Operand], mask: Operand | None) -> Tensor:
    pointers, flags, dtype = _operands(pointer, mask, ())
    tensors.vet(dtype)
    if dtype.is_fp8() or (combine.startswith("bit") and not dtype.is_int()):
        raise ValueError(f"this atomic does not support {dtype}")
    inputs = [pointers, flags, *(_stored(value, dtype, pointers) for value in values)]
    return made("atomic", inputs, dtype, pointers.shape, item=item_of(dtype), combine=combine)


def _atomic(
    combine: str,
    pointer: Tensor,
    val: Operand,
    mask: Operand | None = None,
    sem: str | None = None,
    scope: str | None = None,
) -> Tensor:
    return _update(combine, pointer, [val], mask)


BUILTINS.update({f"atomic_{name}": functools.partial(_atomic, combine) for name, combine in _ATOMICS.items()})


@builtin()
def atomic_cas(pointer: Tensor, cmp: Operand, val: Operand, sem: str | None = None, scope: str | None = None) -> Tensor:
    return _update("equal", pointer, [val, cmp], None)
