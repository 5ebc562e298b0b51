from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from foothill._ops import kernels
from foothill._ops.npu.namespace import gradient_of, operator, ops
from foothill._ops.registry import Gradients, has_values, require, trap


@operator("npu_rms_norm(Tensor self, Tensor gamma, float epsilon=1e-06) -> (Tensor, Tensor)")
def npu_rms_norm(self: Tensor, gamma: Tensor | None, epsilon: float) -> tuple[Tensor, Tensor]:
    """The RMS norm over the dimensions of gamma, and the reciprocal root in fp32."""
    if gamma is not None and gamma.dtype not in (self.dtype, torch.float32):  # None is a finding of its row's
        trap("argument-dtype", "npu_rms_norm", detail="gamma is neither float32 nor of the input's dtype")
    return kernels.rms_norm(self, gamma, epsilon)


@operator("npu_gemma_rms_norm(Tensor self, Tensor gamma, float epsilon=1e-06) -> (Tensor, Tensor)")
def npu_gemma_rms_norm(self: Tensor, gamma: Tensor, epsilon: float) -> tuple[Tensor, Tensor]:
    """`npu_rms_norm` with the weight 1 + gamma."""
    return kernels.rms_norm(self, gamma.float() + 1, epsilon)


def _check_alike(x1: Tensor, x2: Tensor) -> None:
    require(
        x1.shape == x2.shape and x1.dtype == x2.dtype,
        "x1 and x2 must be alike, but have shapes {} and {}",
        x1.shape,
        x2.shape,
    )


@operator("npu_add_rms_norm(Tensor x1, Tensor x2, Tensor gamma, float epsilon=1e-06) -> (Tensor, Tensor, Tensor)")
def npu_add_rms_norm(x1: Tensor, x2: Tensor, gamma: Tensor, epsilon: float) -> tuple[Tensor, Tensor, Tensor]:
    """`npu_rms_norm` of a sum, and then the sum."""
    _check_alike(x1, x2)
    total = (x1 + x2).contiguous()
    return *kernels.rms_norm(total, gamma, epsilon), total


@operator(
    "npu_add_rms_norm_cast(Tensor x1, Tensor x2, Tensor gamma, float epsilon=1e-06) -> (Tensor, Tensor, Tensor, Tensor)"
)
def npu_add_rms_norm_cast(x1: Tensor, x2: Tensor, gamma: Tensor, epsilon: float) -> tuple[Tensor, ...]:
    """`npu_add_rms_norm`, after a copy of its first result in fp32."""
    normed, rstd, total = npu_add_rms_norm(x1, x2, gamma, epsilon)
    return normed.to(torch.float32, copy=True), normed, rstd, total


@operator("npu_rms_norm_backward(Tensor dy, Tensor self, Tensor gamma, Tensor rstd) -> (Tensor, Tensor)")
def npu_rms_norm_backward(dy: Tensor, self: Tensor, gamma: Tensor, rstd: Tensor) -> tuple[Tensor, Tensor]:
    """The gradients of `npu_rms_norm`. That of gamma is in fp32."""
    if not has_values(dy):
        return self.new_empty(self.shape), gamma.new_empty(gamma.shape, dtype=torch.float32)
    host: Any = torch.ops.foothill_host
    to_input, to_gamma = host._fused_rms_norm_backward(
        dy.contiguous(), self.contiguous(), gamma.shape, rstd, gamma.float(), [True, True]
    )
    return to_input, to_gamma


@gradient_of(npu_rms_norm)
def _rms_norm(call: Any, upstream: Tensor) -> Gradients:
    gamma = call.self.new_ones(call.self.shape[-1]) if call.gamma is None else call.gamma
    to_input, to_gamma = ops.npu_rms_norm_backward(upstream, call.self, gamma, call.results[1])
    return {"self": to_input, "gamma": to_gamma}


@operator(
    "npu_layer_norm_eval(Tensor input, int[] normalized_shape, Tensor? weight=None, Tensor? bias=None, "
    "float eps=1e-05) -> Tensor"
)
def npu_layer_norm_eval(
    input: Tensor, normalized_shape: Sequence[int], weight: Tensor | None, bias: Tensor | None, eps: float
) -> Tensor:
    """`F.layer_norm`, for inference."""
    return kernels.layer_norm(input, normalized_shape, weight, bias, eps)[0]


@operator(
    "npu_add_layer_norm(Tensor x1, Tensor x2, Tensor gamma, Tensor beta, float epsilon=1e-05, "
    "bool additional_output=False) -> (Tensor, Tensor, Tensor, Tensor)"
)
def npu_add_layer_norm(
    x1: Tensor, x2: Tensor, gamma: Tensor, beta: Tensor, epsilon: float, additional_output: bool
) -> tuple[Tensor, ...]:
    """The layer norm of a sum, its mean and reciprocal deviation, and with `additional_output` the sum."""
    _check_alike(x1, x2)
    total = (x1.float() + x2).contiguous()
    normed, mean, rstd = kernels.layer_norm(total, gamma.shape, gamma, beta, epsilon)
    if has_values(x1) and not additional_output:
        kernels.leaves_undefined(3, torch.ones_like(total, dtype=torch.bool))
    return normed.to(x1.dtype), mean, rstd, total.to(x1.dtype) if additional_output else x1.new_zeros(x1.shape)


@operator(
    "npu_add_layer_norm_backward(Tensor? dy_opt, Tensor x1, Tensor x2, Tensor rstd, Tensor mean, Tensor gamma, "
    "Tensor? dsum_opt) -> (Tensor, Tensor, Tensor, Tensor)"
)
def npu_add_layer_norm_backward(
    dy_opt: Tensor | None, x1: Tensor, x2: Tensor, rstd: Tensor, mean: Tensor, gamma: Tensor, dsum_opt: Tensor | None
) -> tuple[Tensor, ...]:
    """The gradients of `npu_add_layer_norm`. Those of gamma and beta are in fp32."""
    total, weight = (x1.float() + x2).contiguous(), gamma.float()
    upstream = torch.zeros_like(total) if dy_opt is None else dy_opt.float()
    to_total, to_gamma, to_beta = torch.ops.aten.native_layer_norm_backward(
        upstream, total, gamma.shape, mean, rstd, weight, weight, [True] * 3
    )
    to_total = (to_total if dsum_opt is None else to_total + dsum_opt).to(x1.dtype)
    return to_total, to_total.clone(), to_gamma, to_beta


@gradient_of(npu_add_layer_norm, outputs=(0, 3))
def _add_layer_norm(call: Any, upstream: Tensor, of_total: Tensor) -> Gradients:
    _, mean, rstd, _ = call.results
    found = ops.npu_add_layer_norm_backward(upstream, call.x1, call.x2, rstd, mean, call.gamma, of_total)
    return dict(zip(("x1", "x2", "gamma", "beta"), found, strict=True))
