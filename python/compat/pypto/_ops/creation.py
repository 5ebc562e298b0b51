"""Operators that make tensors."""

import math
from collections.abc import Sequence
from typing import Any

from foothill._tile.builder import Options, Size
from foothill._tile.errors import mistake
from foothill._tile.scalars import is_integer, is_symbolic
from pypto._ops.arguments import (
    Operand,
    constant,
    dtype_of,
    emit,
    integers,
    known,
    signed,
    static_shape,
    valid_sizes,
)
from pypto._tensor import Tensor
from pypto._types import DT_FP32, DT_INT32, DataType, Element

__all__ = ["arange", "full", "normal", "ones", "uniform", "zeros"]


def full(
    size: Sequence[int], fill_value: Operand, dtype: DataType, *, valid_shape: Sequence[Size] | None = None
) -> Tensor:
    sizes = static_shape("full", size)
    value = constant("full", fill_value, dtype_of("full", dtype), exact=False)
    return emit("expand", [value], valid_sizes("full", valid_shape, len(sizes)), shape=sizes)


def zeros(*size: Any, dtype: DataType | None = None) -> Tensor:
    return full(size[0] if len(size) == 1 and not is_integer(size[0]) else size, 0, dtype or DT_FP32)


def ones(*size: Any, dtype: DataType | None = None) -> Tensor:
    return full(size[0] if len(size) == 1 and not is_integer(size[0]) else size, 1, dtype or DT_FP32)


def arange(*bounds: Any) -> Tensor:
    given = [bound.value if isinstance(bound, Element) else bound for bound in bounds]
    if not 1 <= len(given) <= 3:
        raise mistake(TypeError, "[arange] takes (end), (start, end) or (start, end, step)")
    start, end, step = (0, *given, 1) if len(given) == 1 else (*given, 1)[:3]
    if is_symbolic(step) or step == 0:
        raise mistake(ValueError, f"[arange] the step must be a constant other than 0, but is {step}")
    length = end - start
    count = math.ceil((known("arange", "the length", length) if is_integer(length) else length) / float(step))
    dtype = DT_INT32 if all(map(is_integer, given)) else DT_FP32
    if dtype is DT_INT32 and any(isinstance(bound, int) and not -(2**31) <= bound <= 2**31 for bound in given):
        raise mistake(ValueError, f"[arange] counts in DT_INT32, which cannot hold {given}")
    inputs = [constant("arange", value, dtype) for value in (start, step)]
    return emit("arange", inputs, item=dtype.name, shape=[max(count, 0)])


def _random(op: str, shape: Sequence[int], key: Any, counter: Any, dtype: DataType) -> Tensor:
    """Philox, which is the only algorithm."""
    (seed,) = integers(op, "the key", key, 1)
    low, high = integers(op, "the counter", counter, 2)
    if dtype_of(op, dtype) not in (DT_FP32, DataType.DT_FP16, DataType.DT_BF16):
        raise mistake(TypeError, f"[{op}] makes floats, not {dtype.name}")
    options: Options = {
        "is_normal": op == "normal",
        "key": signed(known(op, "the key", seed)),
        "counter_low": 0 if is_symbolic(low) else signed(int(low)),
        "counter_high": signed(known(op, "the counter's high half", high)),
    }
    return emit("random", [], [low if is_symbolic(low) else 0], options, item=dtype.name, shape=static_shape(op, shape))


def uniform(shape: Sequence[int], key: Any, counter: Any, alg: object = None, dtype: DataType = DT_FP32) -> Tensor:
    return _random("uniform", shape, key, counter, dtype)


def normal(shape: Sequence[int], key: Any, counter: Any, alg: object = None, dtype: DataType = DT_FP32) -> Tensor:
    return _random("normal", shape, key, counter, dtype)
