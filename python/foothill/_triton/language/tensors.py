"""Run-time values, and the language's rules for their types."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import triton.language as tl

from foothill._triton.language.builder import NONE, current

Shape = tuple[int, ...]
Number = bool | int | float

_ITEMS = {
    "int1": "bool",
    "fp16": "float16",
    "bf16": "bfloat16",
    "fp32": "float32",
    "fp64": "float64",
    "fp8e4nv": "float8_e4m3fn",
    "fp8e5": "float8_e5m2",
}
COMPARISONS = ("equal", "unequal", "less", "at_most", "greater", "at_least")
_BITWISE = ("bit_and", "bit_or", "bit_xor", "shift_left", "shift_right")


def item_of(dtype: Any) -> str:
    if dtype.is_ptr():
        return "int64"
    if dtype.is_fp8() and dtype.name not in _ITEMS:
        raise ValueError(f"no Ascend chip has {dtype}")
    return _ITEMS.get(dtype.name, str(dtype.name))


def bytes_of(dtype: Any) -> int:
    return 8 if dtype.is_ptr() else max(1, int(dtype.primitive_bitwidth) // 8)


@dataclasses.dataclass(frozen=True)
class BlockType:
    """Triton's own takes only powers of two."""

    scalar: Any
    shape: Shape

    @property
    def element_ty(self) -> Any:
        return self.scalar

    @property
    def numel(self) -> int:
        return math.prod(self.shape)

    def get_block_shapes(self) -> Shape:
        return self.shape

    def is_block(self) -> bool:
        return True

    def is_ptr(self) -> bool:
        return False


@dataclasses.dataclass(eq=False)
class Tensor:
    id: int
    dtype: Any
    shape: Shape
    is_loaded_flag: bool = False  # a bool from memory, which Triton-Ascend 3.2 holds as int8

    @classmethod
    def new(cls, dtype: Any, shape: Sequence[int] = ()) -> "Tensor":
        return cls(current().value(item_of(dtype), shape, dtype.is_ptr()), dtype, tuple(shape))

    @property
    def type(self) -> Any:
        return BlockType(self.dtype, self.shape) if self.shape else self.dtype

    @property
    def numel(self) -> int:
        return math.prod(self.shape)

    def __str__(self) -> str:
        return f"{self.dtype}{list(self.shape) if self.shape else ''}"

    def __bool__(self) -> bool:
        raise TypeError(f"a constant is needed here, and this {self} is known only at run time")

    __index__ = __bool__

    def __add__(self, other: "Operand") -> "Tensor":
        return binary("add", self, other)

    def __sub__(self, other: "Operand") -> "Tensor":
        return binary("subtract", self, other)

    def __mul__(self, other: "Operand") -> "Tensor":
        return binary("multiply", self, other)

    def __truediv__(self, other: "Operand") -> "Tensor":
        return true_divide(self, other)

    def __and__(self, other: "Operand") -> "Tensor":
        return binary("bit_and", self, other)

    def __or__(self, other: "Operand") -> "Tensor":
        return binary("bit_or", self, other)

    def __lt__(self, other: "Operand") -> "Tensor":
        return binary("less", self, other)

    def __ge__(self, other: "Operand") -> "Tensor":
        return binary("at_least", self, other)


Operand = Tensor | Number


def ids(*tensors: Tensor | None) -> list[int]:
    return [NONE if tensor is None else tensor.id for tensor in tensors]


def made(op: str, inputs: Sequence[Tensor | None], dtype: Any, shape: Sequence[int], **details: Any) -> Tensor:
    result = Tensor.new(dtype, shape)
    current().emit(op, ids(*inputs), [result.id], **details)
    return result


def integer_type(value: int, choices: Sequence[Any]) -> Any:
    for dtype in choices:
        if dtype.get_int_min_value() <= value <= dtype.get_int_max_value():
            return dtype
    raise ValueError(f"no integer type holds {value}")


def as_int64(value: int) -> int:
    return (value + 2**63) % 2**64 - 2**63


def dtype_of(value: object) -> Any:
    if isinstance(value, Tensor):
        return value.dtype
    if isinstance(value, bool | float):
        return tl.int1 if isinstance(value, bool) else tl.float32
    if isinstance(value, int):
        return integer_type(value, (tl.int32, tl.uint32, tl.int64, tl.uint64))
    raise TypeError(f"a number or a tensor is needed here, not {value!r}")


def vet(dtype: Any) -> None:
    if dtype.is_fp64():
        raise ValueError("fp64 is unsupported on Ascend: the vector cores have no fp64; use tl.float32")
    if dtype.is_fp8() and not dtype.is_ptr() and not current().has_small_floats:
        raise ValueError(f"{dtype} is unsupported on this chip: fp8 needs a 950; quantise to tl.int8")


def tensor(value: Operand, dtype: Any = None) -> Tensor:
    """With `dtype`, it is cast to that."""
    if isinstance(value, Tensor):
        return value if dtype is None else cast(value, dtype)
    own = dtype_of(value)
    if dtype is not None and (dtype.is_ptr() or dtype.is_fp8() or (dtype.is_int() and own.is_floating())):
        return cast(tensor(value), dtype)
    dtype = own if dtype is None else dtype
    if value != 0:
        vet(dtype)
    integer = int(value != 0) if dtype.is_bool() else as_int64(int(value)) if dtype.is_int() else 0
    return made("constant", [], dtype, (), integer=integer, real=float(value), item=item_of(dtype))


def cast(value: Tensor, dtype: Any, is_clamped: bool = False) -> Tensor:
    source = value.dtype
    if source == dtype:
        return value
    if source.is_ptr() or dtype.is_ptr():
        if source.is_floating() or dtype.is_floating():
            raise TypeError(f"cannot cast {value} to {dtype}")
        return made("cast", [value if source.is_ptr() else cast(value, tl.int64)], dtype, value.shape)
    vet(source)
    vet(dtype)
    if (source.is_fp8() or dtype.is_fp8()) and not (source.is_fp32() or dtype.is_fp32()):
        return cast(cast(value, tl.float32), dtype)
    return made("cast", [value], dtype, value.shape, is_clamped=is_clamped)


def reshaped(value: Tensor, shape: Sequence[int]) -> Tensor:
    if math.prod(shape) != value.numel or any(size < 1 for size in shape):
        raise ValueError(f"cannot reshape {value} to {list(shape)}")
    return value if tuple(shape) == value.shape else made("reshape", [value], value.dtype, shape)


def stretched(value: Tensor, shape: Sequence[int]) -> Tensor:
    if value.shape == tuple(shape):
        return value
    if any(size < 1 for size in shape):
        raise ValueError(f"a block cannot have the shape {list(shape)}")
    own = (1,) * (len(shape) - len(value.shape)) + value.shape
    if len(own) != len(shape) or any(size not in (1, wanted) for size, wanted in zip(own, shape, strict=True)):
        raise ValueError(f"cannot broadcast {value} to {list(shape)}")
    return made("broadcast", [reshaped(value, own) if value.shape else value], value.dtype, shape)


def broadcast(*values: Tensor) -> list[Tensor]:
    rank = max(len(value.shape) for value in values)
    shape = [
        max(sizes) for sizes in zip(*((1,) * (rank - len(each.shape)) + each.shape for each in values), strict=True)
    ]
    return [stretched(value, shape) for value in values]


def _kind(dtype: Any) -> int:
    return 0 if dtype.is_bool() else 1 if dtype.is_int() else 2


def common_type(a: Operand, b: Operand, divides: bool = False) -> Any:
    left, right = dtype_of(a), dtype_of(b)
    if isinstance(a, Tensor) != isinstance(b, Tensor):
        literal, typed = (right, left) if isinstance(a, Tensor) else (left, right)
        if _kind(literal) <= _kind(typed):
            left = right = typed
    if left.is_ptr() or right.is_ptr():
        if left != right and left.is_ptr() and right.is_ptr():
            raise TypeError(f"{left} and {right} are different pointers")
        return left if left.is_ptr() else right
    if left.is_floating() or right.is_floating():
        if tl.float64 in (left, right):
            return tl.float64
        if divides or tl.float32 in (left, right):
            return tl.float32
        return (
            left
            if left == right
            else tl.float32
            if tl.bfloat16 in (left, right) and tl.float16 not in (left, right)
            else tl.float16
        )
    if divides and left.is_int_signed() != right.is_int_signed() and not (left.is_bool() or right.is_bool()):
        raise TypeError(f"cannot divide {left} by {right}, as one is signed and one is not; cast one of them")
    return max(left, right, key=lambda dtype: (dtype.primitive_bitwidth, dtype.is_int_unsigned()))


def promoted(a: Operand, b: Operand, divides: bool = False) -> list[Tensor]:
    dtype = common_type(a, b, divides)
    for literal in (a, b) if dtype.is_int() and not dtype.is_bool() else ():
        if isinstance(literal, int) and not dtype.get_int_min_value() <= literal <= dtype.get_int_max_value():
            problem = f"{literal} takes the type {dtype} here, and wraps round; Triton-Ascend 3.6 refuses it"
            current().doubts[current().place] = problem
    return broadcast(tensor(a, dtype), tensor(b, dtype))


def _offset(pointer: Tensor, count: Operand, sign: int) -> Tensor:
    if not dtype_of(count).is_int():
        raise TypeError(f"a pointer moves by integers, not by {dtype_of(count)}")
    pointer, steps = broadcast(pointer, tensor(count, tl.int32 if dtype_of(count).is_bool() else None))
    return made(
        "offset", [pointer, steps], pointer.dtype, pointer.shape, integer=sign * bytes_of(pointer.dtype.element_ty)
    )


def binary(op: str, a: Operand, b: Operand) -> Tensor:
    if isinstance(a, Tensor) and a.dtype.is_ptr() and op in ("add", "subtract"):
        return _offset(a, b, 1 if op == "add" else -1)
    if isinstance(b, Tensor) and b.dtype.is_ptr() and op == "add":
        return _offset(b, a, 1)
    left, right = promoted(a, b, divides=op in ("divide", "remainder"))
    dtype = left.dtype
    vet(dtype)
    if (dtype.is_ptr() and op not in COMPARISONS) or (op in _BITWISE and not dtype.is_int()):
        raise TypeError(f"unexpected type {dtype} for {op.replace('_', ' ')}")
    is_loaded = any(isinstance(each, Tensor) and each.is_loaded_flag for each in (a, b))
    if (dtype.is_fp8() and not dtype.is_ptr()) or (dtype.is_bool() and op not in _BITWISE[:3]):
        wide = binary(op, *(cast(each, tl.float32 if dtype.is_fp8() else tl.int8) for each in (left, right)))
        if op in COMPARISONS or is_loaded:
            return wide
        return cast(wide & 1 if dtype.is_bool() else wide, dtype)
    result = made(op, [left, right], tl.int1 if op in COMPARISONS else dtype, left.shape)
    result.is_loaded_flag = is_loaded and dtype.is_bool()
    return result


def true_divide(a: Operand, b: Operand) -> Tensor:
    dtype = common_type(a, b, divides=True)
    return binary("divide", *(tensor(each, dtype if dtype.is_floating() else tl.float32) for each in (a, b)))


def floor_divide(a: Operand, b: Operand) -> Tensor:
    """Towards zero, despite its spelling."""
    if not common_type(a, b).is_int():
        raise TypeError(f"unexpected type {common_type(a, b)}: // takes integers")
    return binary("divide", a, b)


def invert(value: Tensor) -> Tensor:
    if not value.dtype.is_int():
        raise TypeError(f"unexpected type {value.dtype}: ~ and `not` take integers and masks")
    return binary("bit_xor", dataclasses.replace(value, is_loaded_flag=False), tensor(-1, value.dtype))


def negate(value: Tensor) -> Tensor:
    if value.is_loaded_flag:
        raise TypeError("unexpected type bool: cast it before it is negated")
    return binary("subtract", tensor(0, value.dtype), value)


def where(condition: Operand, x: Operand, y: Operand) -> Tensor:
    mask, yes, no = broadcast(tensor(condition, tl.int1), *promoted(x, y))
    if yes.dtype.is_ptr():
        problem = "a pointer is chosen at run time, on which Triton-Ascend 3.2.0's compiler crashes"
        current().doubts[current().place] = problem
    return made("select", [mask, yes, no], yes.dtype, yes.shape)
