"""The operators of the cube cores."""

import struct
from collections.abc import Mapping
from typing import Any

from foothill._tile.builder import DYNAMIC, Author, Options
from foothill._tile.errors import mistake
from pypto._ops.arguments import COMPOSITE, convert, dtype_of, emit, step, tensor, unverified
from pypto._ops.shuffles import every
from pypto._options import warn_of_unknown
from pypto._tensor import Tensor
from pypto._types import DT_BF16, DT_FP16, DT_FP32, DT_INT8, DT_INT32, CastMode, DataType, TransMode

__all__ = ["matmul"]


_EPILOGUE = Author.MATMUL_EPILOGUE
_TEN_BITS = 0xFFFFE000  # of mantissa, which the scale unit and TF32 keep
_RESULTS = {
    DT_FP32: (DT_FP32, DT_FP16, DT_BF16),
    DT_FP16: (DT_FP16, DT_FP32),
    DT_BF16: (DT_BF16, DT_FP32),
    DT_INT8: (DT_INT32,),
}
_BAD_MATMUL = "FC3000"


def extras_of(op: str, given: Mapping[str, Any] | None) -> dict[str, Any]:
    extras = {"bias_tensor": None, "relu_type": None, "scale": None, "scale_tensor": None, "trans_mode": None}
    for key in (given or {}).keys() - extras.keys():
        warn_of_unknown(f"{op}'s extend_params", key, extras)
    for key, value in (given or {}).items():
        unset = value.is_empty() if isinstance(value, Tensor) else not value
        extras[key] = None if unset else value
    return extras


def _scale(extras: Mapping[str, Any]) -> Tensor | float | None:
    if extras["scale_tensor"] is not None:
        if extras["scale_tensor"].dtype not in (DataType.DT_INT64, DataType.DT_UINT64):
            raise mistake(TypeError, "[matmul] scale_tensor must be DT_UINT64 or DT_INT64", code=_BAD_MATMUL)
        words = emit("view_dtype", [extras["scale_tensor"]], item=DT_INT32.name, author=COMPOSITE)
        bits = step("bitwise_and", every("matmul", words, 2, 0), _TEN_BITS)
        return emit("view_dtype", [bits], item=DT_FP32.name, author=COMPOSITE)
    if extras["scale"] is None:
        return None
    (word,) = struct.unpack("I", struct.pack("f", extras["scale"]))
    return float(struct.unpack("f", struct.pack("I", word & _TEN_BITS))[0])


def _as_tf32(value: Tensor, mode: TransMode) -> Tensor:
    if tensor("matmul", value).dtype is not DT_FP32:
        raise mistake(TypeError, f"[matmul] trans_mode is for DT_FP32, not {value.item}", code=_BAD_MATMUL)
    bits = emit("view_dtype", [value], item=DT_INT32.name, author=COMPOSITE)
    tie = step("bitwise_and", step("bitwise_right_shift", bits, 13), 1) if mode == TransMode.CAST_RINT else 1
    rounded = step("bitwise_and", step("add", step("add", bits, 0xFFF), tie), _TEN_BITS)
    return emit("view_dtype", [rounded], item=DT_FP32.name, author=COMPOSITE)


def _check_result(given: DataType, dtype: DataType, scaled: bool) -> None:
    pair = f"{given.name} to {dtype.name}"
    if scaled != (dtype is DT_INT8 or (given, dtype) == (DT_INT8, DT_FP16)):
        problem = (
            f"a scale takes DT_INT8 to DT_FP16, or anything to DT_INT8, but not {pair}"
            if scaled
            else f"{pair} needs a scale in extend_params"
        )
        raise mistake(TypeError, f"[matmul] {problem}", code=_BAD_MATMUL)
    if not scaled and dtype not in _RESULTS.get(given, [dtype]):
        unverified("matmul", f"has no product from {pair}; ask for {_RESULTS[given][0].name}, and pypto.cast that")


def _check_bias(bias: Tensor, input: Tensor, total: DataType) -> None:
    shaped = input.dim > 2 or (tensor("matmul", bias).dim == 2 and bias.static[0] in (1, DYNAMIC))
    if not shaped or tensor("matmul", bias).dtype not in {total, input.dtype} - {DT_INT8}:
        problem = f"[matmul] the bias of {input.item} operands must be {total.name}[1, n], but is {bias.describe()}"
        raise mistake(TypeError, problem, code=_BAD_MATMUL)


def finish(product: Tensor, bias: Tensor | None, scale: Tensor | float | None, relu: bool, dtype: DataType) -> Tensor:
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
    extras = extras_of("matmul", extend_params)
    bias, scale, relu = extras["bias_tensor"], _scale(extras), bool(extras["relu_type"])
    total = DT_INT32 if given is DT_INT8 else DT_FP32
    _check_result(given, dtype, scale is not None)
    if bias is not None:
        _check_bias(bias, input, total)
        bias = convert(bias, total)
    if extras["trans_mode"]:
        unverified("matmul", "has trans_mode (TF32) only if it is a 950")
        input, mat2 = (_as_tf32(side, extras["trans_mode"]) for side in (input, mat2))
    more = bias is not None or scale is not None or relu or dtype not in (total, given)
    options: Options = {
        "transposes_left": bool(a_trans),
        "transposes_right": bool(b_trans),
        "has_bias": bias is not None,
        "has_scales": isinstance(scale, Tensor),
        "has_epilogue": bool(more),
    }
    product = emit("matmul", [input, mat2], options=options, item=(total if more else dtype).name)
    return finish(product, bias, scale, relu, dtype)
