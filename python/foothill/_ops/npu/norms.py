from typing import Any

import torch
from torch import Tensor

from foothill._ops import kernels
from foothill._ops.npu.namespace import gradient_of, operator, ops
from foothill._ops.registry import Gradients, has_values, require


@operator("npu_rms_norm(Tensor self, Tensor? gamma, float epsilon=1e-06) -> (Tensor, Tensor)")
def npu_rms_norm(self: Tensor, gamma: Tensor | None, epsilon: float) -> tuple[Tensor, Tensor]:
    return kernels.rms_norm(self, gamma, epsilon)


@operator("npu_gemma_rms_norm(Tensor self, Tensor gamma, float epsilon=1e-06) -> (Tensor, Tensor)")
def npu_gemma_rms_norm(self: Tensor, gamma: Tensor, epsilon: float) -> tuple[Tensor, Tensor]:
    return kernels.rms_norm(self, gamma.float() + 1, epsilon)


@operator("npu_add_rms_norm(Tensor x1, Tensor x2, Tensor gamma, float epsilon=1e-06) -> (Tensor, Tensor, Tensor)")
def npu_add_rms_norm(x1: Tensor, x2: Tensor, gamma: Tensor, epsilon: float) -> tuple[Tensor, Tensor, Tensor]:
    require(
        x1.shape == x2.shape and x1.dtype == x2.dtype,
        "x1 and x2 must be alike, but have shapes {} and {}",
        x1.shape,
        x2.shape,
    )
    total = (x1 + x2).contiguous()
    return *kernels.rms_norm(total, gamma, epsilon), total


@operator("npu_rms_norm_backward(Tensor dy, Tensor self, Tensor gamma, Tensor rstd) -> (Tensor, Tensor)")
def npu_rms_norm_backward(dy: Tensor, self: Tensor, gamma: Tensor, rstd: Tensor) -> tuple[Tensor, Tensor]:
    if not has_values(dy):
        return self.new_empty(self.shape), gamma.new_empty(gamma.shape, dtype=torch.float32)
    host: Any = torch.ops.foothill_host
    to_input, to_gamma = host._fused_rms_norm_backward(
        dy.contiguous(), self.contiguous(), gamma.shape, rstd, gamma.float(), [True, True]
    )
    return to_input, to_gamma


def _backward(upstream: Tensor, x: Tensor, gamma: Tensor | None, rstd: Tensor) -> tuple[Tensor, Tensor]:
    to_input, to_gamma = ops.npu_rms_norm_backward(
        upstream, x, x.new_ones(x.shape[-1]) if gamma is None else gamma, rstd
    )
    return to_input, to_gamma


@gradient_of(npu_rms_norm)
def _rms_norm(call: Any, upstream: Tensor) -> Gradients:
    to_input, to_gamma = _backward(upstream, call.self, call.gamma, call.results[1])
    return {"self": to_input, "gamma": to_gamma}


@gradient_of(npu_gemma_rms_norm)
def _gemma_rms_norm(call: Any, upstream: Tensor) -> Gradients:
    to_input, to_gamma = _backward(upstream, call.self, call.gamma.float() + 1, call.results[1])
    return {"self": to_input, "gamma": to_gamma}


@gradient_of(npu_add_rms_norm, outputs=(0, 2))
def _add_rms_norm(call: Any, upstream: Tensor, of_total: Tensor) -> Gradients:
    to_total, to_gamma = _backward(upstream, call.results[2], call.gamma, call.results[1])
    to_total = to_total + of_total
    return {"x1": to_total, "x2": to_total, "gamma": to_gamma}
