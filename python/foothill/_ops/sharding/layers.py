"""Norms, activations, rotations, losses and the moves of tokens to experts."""

from typing import Any

from foothill._ops.npu.namespace import ops
from foothill._ops.sharding.axes import Splits, broadcast, lettered, split_as


def _normalised(x: Any, gamma: Any) -> str:
    return lettered(x, *range(-(1 if gamma is None else gamma.dim()), 0))


@split_as(ops.npu_rms_norm)
def _rms_norm(call: Any) -> Splits:
    axes = _normalised(call.self, call.gamma)
    return Splits({"self": axes}, [axes, axes])


@split_as(ops.npu_rms_norm_backward)
def _rms_norm_backward(call: Any) -> Splits:
    axes = _normalised(call.self, call.gamma)
    return Splits(dict.fromkeys(("self", "dy", "rstd"), axes), [axes, "." * call.gamma.dim()])


@split_as(ops.npu_add_rms_norm)
def _add_rms_norm(call: Any) -> Splits:
    axes = _normalised(call.x1, call.gamma)
    return Splits({"x1": axes, "x2": axes}, [axes] * 3)


@split_as(ops.npu_rotary_mul, ops.npu_rotary_mul_backward)
def _rotary(call: Any) -> Splits:
    axes = lettered(call.self, -1)
    tables = {"r1": broadcast(call.r1, axes), "r2": broadcast(call.r2, axes)}
    return Splits({"self": axes, "grad": axes, **tables}, [axes, *tables.values()])


@split_as(ops.npu_swiglu, ops.npu_swiglu_backward)
def _swiglu(call: Any) -> Splits:
    axes = lettered(call.self, call.dim)
    return Splits({"self": axes, "grad_output": axes}, [axes])


@split_as(ops.npu_fast_gelu, ops.npu_fast_gelu_backward, ops.npu_dtype_cast)
def _pointwise(call: Any) -> Splits:
    axes = lettered(call.self)
    return Splits({"self": axes, "grad": axes}, [axes])


@split_as(ops.npu_cross_entropy_loss)
def _cross_entropy(call: Any) -> Splits:
    rows = "." if call.reduction == "mean" else "n"  # ranks ignore different numbers of labels
    loss = rows if call.reduction == "none" else "."
    return Splits({"input": rows + ".", "target": rows}, [loss, rows + ".", loss, rows])


@split_as(ops.npu_cross_entropy_loss_backward)
def _cross_entropy_backward(call: Any) -> Splits:
    rows = "." if call.reduction == "mean" else "n"
    each = {"grad_loss": rows} if call.reduction == "none" else {}
    return Splits({"log_prob": rows + ".", "target": rows, **each}, [rows + "."])


@split_as(ops.npu_moe_token_permute, ops.npu_moe_token_permute_grad)
def _permute(_: Any) -> Splits:
    return Splits({"tokens": ".h", "grad_permuted_tokens": ".h"}, [".h", None])


@split_as(ops.npu_moe_token_unpermute, ops.npu_moe_token_unpermute_grad)
def _unpermute(_: Any) -> Splits:
    return Splits({"permuted_tokens": ".h", "grad_unpermuted_tokens": ".h"}, [".h", ".."])
