"""How the operands of an elementwise operator come to have one type."""

from pypto._ops.arguments import constant, convert, operands, unverified
from pypto._tensor import Tensor
from pypto._types import DT_BF16, DT_BOOL, DT_FP32, DT_INT64, DataType, is_integral


def _is_float(value: Tensor) -> bool:
    return not is_integral(value.dtype) and value.dtype is not DT_BOOL


def arithmetic(op: str, *values: object) -> list[Tensor]:
    """The vector cores compute BF16 in FP32, so a scalar is not rounded to BF16."""
    if any(isinstance(value, Tensor) and value.dtype is DT_BF16 for value in values):
        return [value if isinstance(value, Tensor) else constant(op, value, DT_FP32) for value in values]
    return operands(op, *values)


def floated(op: str, *values: object) -> list[Tensor]:
    """Integers become FP32."""
    widened = (
        convert(each, DT_FP32) if isinstance(each, Tensor) and is_integral(each.dtype) else each for each in values
    )
    return operands(op, *widened)


def promoted(op: str, *values: object) -> list[Tensor]:
    """Tensors of different types take one that holds both."""
    tensors = [value for value in values if isinstance(value, Tensor)]
    if len({each.dtype for each in tensors}) < 2:
        return floated(op, *values) if any(isinstance(value, float) for value in values) else operands(op, *values)
    floats = [each.dtype for each in tensors if _is_float(each)]
    dtype = DT_INT64 if not floats else floats[0] if len(floats) == 1 else DT_FP32
    return [convert(each, dtype) for each in tensors]


def tolerated(op: str, *values: object) -> list[Tensor]:
    """Likewise, where the vendor's compiler merely omits its check."""
    sides = operands(op, *values)
    if sides[0].dtype is not sides[1].dtype:
        _warn_of_mixing(op, sides[0].dtype, sides[1])
    return promoted(op, *sides)


def matched(op: str, value: Tensor, dtype: DataType) -> Tensor:
    """As `tolerated`, where the other operand decides the type."""
    if value.dtype is not dtype:
        _warn_of_mixing(op, dtype, value)
    return convert(value, dtype)


def _warn_of_mixing(op: str, dtype: DataType, value: Tensor) -> None:
    remedy = f"pypto.cast({value.title or '...'}, pypto.{dtype.name})"
    unverified(op, f"takes one type, not {dtype.name} and {value.item}; write {remedy}")
