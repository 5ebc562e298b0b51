"""Operators that are made of others."""

import math
from collections.abc import Sequence

from foothill._tile.errors import mistake
from pypto._ops import elementwise, movement, reductions
from pypto._ops.arguments import (
    COMPOSITE,
    Operand,
    axis_of,
    constant,
    convert,
    dtype_of,
    emit,
    formerly,
    known,
    operands,
    reshaped,
    step,
    tensor,
)
from pypto._ops.promotion import matched
from pypto._tensor import Tensor
from pypto._types import (
    DT_BOOL,
    DT_FP32,
    DT_INT8,
    DT_UINT8,
    CastMode,
    DataType,
    Element,
    is_integral,
)

__all__ = [
    "axpy_",
    "clip",
    "dequantize",
    "expand_exp_dif",
    "lrelu",
    "prelu",
    "quantize",
    "rms_norm",
    "round",
    "sigmoid",
    "softmax",
    "var",
    "where",
]


def _wide(op: str, value: object) -> Tensor:
    return convert(tensor(op, value), DT_FP32)


def sigmoid(input: Tensor) -> Tensor:
    return convert(step("reciprocal", elementwise.exp(step("neg", _wide("sigmoid", input))) + 1.0), input.dtype)


def softmax(input: Tensor, dim: int) -> Tensor:
    wide = _wide("softmax", input)
    powers = elementwise.exp(wide - reductions.amax(wide, dim, True))
    return convert(powers / reductions.sum(powers, dim, True), input.dtype)


def rms_norm(input: Tensor, gamma: Tensor | None = None, epsilon: float = 1e-6) -> Tensor:
    wide = _wide("rms_norm", input)
    width = known("rms_norm", "the last size", wide.shape[-1])
    result = wide / elementwise.sqrt(reductions.sum(wide * wide * (1 / width), -1, True) + epsilon)
    if gamma is not None:
        gain = _wide("rms_norm", gamma)
        result = step("mul", result, reshaped(gain, [width]) if gain.static == [width, 1] else gain)
    return convert(result, input.dtype)


def var(input: Tensor, dim: int | Sequence[int] | None = None, correction: float = 1, keepdim: bool = False) -> Tensor:
    if is_integral(tensor("var", input).dtype):
        raise mistake(TypeError, f"[var] takes only floats, not {input.item}; cast it to DT_FP32", code="FC0001")
    wide = _wide("var", input)
    dims = [dim] if isinstance(dim, int) else dim or range(wide.dim)
    axes = sorted({axis_of("var", wide, each) for each in dims}, reverse=True)
    count = math.prod(known("var", "a reduced size", wide.shape[axis]) for axis in axes)

    def total(value: Tensor) -> Tensor:
        for axis in axes:
            value = reductions.sum(value, axis, True)
        return value

    centred = wide - total(wide) / count
    result = convert(total(centred * centred) / max(0, count - correction), input.dtype)
    for axis in axes:
        result = reductions.without_axis(result, axis, keepdim)
    return result


def _per_line(op: str, input: Tensor, factors: Tensor, axis: int) -> Tensor:
    """One factor for each line along the axis."""
    wide = _wide(op, factors)
    return wide if wide.dim == input.dim else movement.unsqueeze(wide, axis_of(op, input, axis) - input.dim)


def quantize(input: Tensor, scale: Tensor, otype: DataType, axis: int, zero_points: Tensor | None = None) -> Tensor:
    if otype not in (DT_INT8, DT_UINT8):
        raise mistake(TypeError, f"[quantize] gives DT_INT8 or DT_UINT8, not {otype}")
    scaled = _wide("quantize", input) * _per_line("quantize", input, scale, axis)
    if zero_points is not None:
        scaled += _per_line("quantize", input, zero_points, axis)
    return convert(scaled, otype, CastMode.CAST_RINT, saturate=True)


def dequantize(input: Tensor, scale: Tensor, otype: DataType, axis: int, zero_points: Tensor | None = None) -> Tensor:
    wide = _wide("dequantize", input)
    if zero_points is not None:
        wide -= _per_line("dequantize", input, zero_points, axis)
    return convert(wide * _per_line("dequantize", input, scale, axis), dtype_of("dequantize", otype))


def _bits_of(mask: Tensor) -> Tensor:
    """Eight conditions to a byte, the lowest bit first."""
    places = emit(
        "arange", [constant("where", each, DT_UINT8) for each in (0, 1)], item=mask.item, shape=[8], author=COMPOSITE
    )
    bits = step("bitwise_and", step("bitwise_right_shift", reshaped(mask, [*mask.shape, 1]), places), 1)
    return convert(reshaped(bits, [*mask.shape[:-1], mask.shape[-1] * 8]), DT_BOOL)


def where(condition: Tensor, input: Operand, other: Operand) -> Tensor:
    if tensor("where", condition).dtype is DT_UINT8:
        condition = _bits_of(condition)
    if isinstance(input, Tensor) or isinstance(other, Tensor):
        a, b = operands("where", input, other)
        return emit("where", [condition, a, matched("where", b, a.dtype)])
    dtype = next((side.dtype for side in (input, other) if isinstance(side, Element)), DT_FP32)
    return emit("where", [condition, constant("where", input, dtype), constant("where", other, dtype)])


def clip(input: Tensor, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    raised = emit("clone", [input]) if min is None else elementwise.maximum(input, min)
    return raised if max is None else elementwise.minimum(raised, max)


def round(input: Tensor, decimals: int = 0) -> Tensor:
    places = known("round", "decimals", decimals)
    if places == 0 or (places > 0 and is_integral(tensor("round", input).dtype)):
        return emit("round", [input])
    there, back = ("mul", "div") if places > 0 else ("div", "mul")
    scale = 10.0 ** (places if places > 0 else -places)
    return convert(step(back, emit("round", [step(there, convert(input, DT_FP32), scale)]), scale), input.dtype)


def lrelu(other: Tensor, negative_slope: float | Element = 0.01) -> Tensor:
    return emit("prelu", operands("lrelu", other, negative_slope))


@formerly(self="input")
def prelu(input: Tensor, weight: Tensor) -> Tensor:
    """One weight for each index of axis 1."""
    trailing = [1] * (tensor("prelu", input).dim - 2)
    return emit("prelu", [input, reshaped(weight, [*tensor("prelu", weight).shape, *trailing])])


def axpy_(y: Tensor, x: Tensor, alpha: float = 1.0) -> Tensor:
    y.move(elementwise.add(y, convert(tensor("axpy_", x), y.dtype), alpha=alpha))
    return y


def expand_exp_dif(input: Tensor, other: Tensor) -> Tensor:
    difference = emit("sub", operands("expand_exp_dif", input, other), options={"combines_axis": True})
    return elementwise.exp(difference)
