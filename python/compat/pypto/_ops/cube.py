"""The operators of the cube cores."""

import struct
from collections.abc import Mapping, Sequence
from typing import Any

from foothill._tile.builder import Author, Options
from foothill._tile.errors import mistake
from pypto._ops.arguments import COMPOSITE, convert, dtype_of, emit, known, reshaped, step, tensor
from pypto._ops.composites import every
from pypto._options import warn_of_unknown
from pypto._tensor import Tensor
from pypto._types import DT_FP16, DT_FP32, DT_INT8, DT_INT32, CastMode, DataType

__all__ = ["conv", "matmul"]


_EPILOGUE = Author.MATMUL_EPILOGUE
_SCALE_BITS = 0xFFFFE000  # the scale unit keeps 10 bits of mantissa
_BAD_MATMUL = "FC3000"


def _extras(op: str, given: Mapping[str, Any] | None) -> dict[str, Any]:
    extras = {"bias_tensor": None, "relu_type": None, "scale": None, "scale_tensor": None, "trans_mode": None}
    for key in (given or {}).keys() - extras.keys():
        warn_of_unknown(f"{op}'s extend_params", key, extras)
    for key, value in (given or {}).items():
        unset = value.is_empty() if isinstance(value, Tensor) else not value
        extras[key] = None if unset else value
    if extras["trans_mode"]:
        raise mistake(NotImplementedError, f"[{op}] trans_mode (TF32) needs a 950 chip", code=_BAD_MATMUL)
    return extras


def _scale(extras: Mapping[str, Any]) -> Tensor | float | None:
    if extras["scale_tensor"] is not None:
        if extras["scale_tensor"].dtype not in (DataType.DT_INT64, DataType.DT_UINT64):
            raise mistake(TypeError, "[matmul] scale_tensor must be DT_UINT64 or DT_INT64", code=_BAD_MATMUL)
        words = emit("view_dtype", [extras["scale_tensor"]], item=DT_INT32.name, author=COMPOSITE)
        bits = step("bitwise_and", every("matmul", words, 2, 0), _SCALE_BITS)
        return emit("view_dtype", [bits], item=DT_FP32.name, author=COMPOSITE)
    if extras["scale"] is None:
        return None
    (word,) = struct.unpack("I", struct.pack("f", extras["scale"]))
    return float(struct.unpack("f", struct.pack("I", word & _SCALE_BITS))[0])


def _finish(product: Tensor, bias: Tensor | None, scale: Tensor | float | None, relu: bool, dtype: DataType) -> Tensor:
    if bias is not None:
        product = step("add", product, bias, author=_EPILOGUE)
    if relu:
        product = step("relu", product, author=_EPILOGUE)
    if scale is not None:
        product = step("mul", convert(product, DT_FP32, author=_EPILOGUE), scale, author=_EPILOGUE)
    return convert(product, dtype, CastMode.CAST_RINT, dtype is DT_INT8, _EPILOGUE)


def matmul(
    input: Tensor,
    mat2: Tensor,
    out_dtype: DataType,
    *,
    a_trans: bool = False,
    b_trans: bool = False,
    c_matrix_nz: bool = False,
    extend_params: Mapping[str, Any] | None = None,
) -> Tensor:
    if c_matrix_nz:
        raise mistake(ValueError, "[matmul] the device refuses c_matrix_nz=True", code=_BAD_MATMUL)
    dtype, given = dtype_of("matmul", out_dtype), tensor("matmul", input).dtype
    extras = _extras("matmul", extend_params)
    bias, scale, relu = extras["bias_tensor"], _scale(extras), bool(extras["relu_type"])
    total = DT_INT32 if given is DT_INT8 else DT_FP32
    if scale is not None and dtype is not DT_INT8 and (given, dtype) != (DT_INT8, DT_FP16):
        problem = (
            f"[matmul] a scale takes DT_INT8 to DT_FP16, or anything to DT_INT8, but not {given.name} to {dtype.name}"
        )
        raise mistake(TypeError, problem, code=_BAD_MATMUL)
    more = bias is not None or scale is not None or relu
    options: Options = {
        "transposes_left": bool(a_trans),
        "transposes_right": bool(b_trans),
        "has_bias": bias is not None,
        "has_scales": isinstance(scale, Tensor),
        "has_epilogue": bool(more),
    }
    # The compiler words the error for a result that the inputs cannot give.
    if not more or (scale is None and dtype is not total and (dtype is not given or given is DT_INT8)):
        return emit("matmul", [input, mat2], options=options, item=dtype.name)
    bias = None if bias is None else convert(tensor("matmul", bias), total)
    return _finish(emit("matmul", [input, mat2], options=options, item=total.name), bias, scale, relu, dtype)


def conv(
    input_conv: Tensor,
    weight: Tensor,
    out_dtype: DataType,
    strides: Sequence[int],
    paddings: Sequence[int],
    dilations: Sequence[int],
    *,
    groups: int = 1,
    transposed: bool = False,
    output_paddings: Sequence[int] = (),
    extend_params: Mapping[str, Any] | None = None,
) -> Tensor:
    """`paddings` has a pair for each spatial axis."""
    extras = _extras("conv", extend_params)
    if transposed or any(output_paddings) or _scale(extras) is not None:
        raise mistake(NotImplementedError, "[conv] foothill has no transposed or scaled convolution")
    spatial = tensor("conv", input_conv).dim - 2
    counts = [known("conv", "a stride, a dilation or groups", each) for each in (*strides, *dilations, groups)]
    lengths = (len(strides), len(dilations), len(paddings))
    if spatial < 1 or lengths != (spatial, spatial, 2 * spatial) or min(counts) < 1 or min(paddings) < 0:
        problem = f"[conv] each spatial axis of {input_conv.describe()} needs a stride, a dilation and two paddings"
        raise mistake(ValueError, f"{problem}; got {list(strides)}, {list(dilations)} and {list(paddings)}")
    options: Options = {
        "groups": groups,
        "strides": strides,
        "dilations": dilations,
        "before": paddings[::2],
        "after": paddings[1::2],
    }
    bias = extras["bias_tensor"]
    if bias is not None:
        bias = reshaped(convert(tensor("conv", bias), DT_FP32), [tensor("conv", weight).static[0], *[1] * spatial])
    product = emit("conv", [input_conv, weight], options=options)
    return _finish(product, bias, None, bool(extras["relu_type"]), dtype_of("conv", out_dtype))
