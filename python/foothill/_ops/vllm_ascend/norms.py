"""RMS norms."""

from torch import Tensor

from foothill._ops import kernels
from foothill._ops.npu import norms
from foothill._ops.npu.quantization import quantise_rows
from foothill._ops.vllm_ascend.namespace import operator


@operator(
    "npu_add_rms_norm_bias(Tensor x1, Tensor x2, Tensor gamma, Tensor? beta=None, float epsilon=1e-6) "
    "-> (Tensor y, Tensor rstd, Tensor x)"
)
def npu_add_rms_norm_bias(
    x1: Tensor, x2: Tensor, gamma: Tensor, beta: Tensor | None, epsilon: float
) -> tuple[Tensor, Tensor, Tensor]:
    """`npu_add_rms_norm`, plus `beta`."""
    normed, rstd, total = norms.npu_add_rms_norm(x1, x2, gamma, epsilon)
    return normed if beta is None else (normed + beta).to(normed.dtype), rstd, total


@operator("npu_rms_norm_cast(Tensor x, Tensor gamma, float epsilon=1e-6) -> (Tensor y, Tensor y_fp32)")
def npu_rms_norm_cast(x: Tensor, gamma: Tensor, epsilon: float) -> tuple[Tensor, Tensor]:
    """An RMS norm, and its rounded result in fp32."""
    normed, _ = kernels.rms_norm(x, gamma, epsilon)
    return normed, normed.float().clone()


@operator("npu_gemma_rms_norm(Tensor x, Tensor gamma, float epsilon=1e-6) -> (Tensor y, Tensor rstd)")
def npu_gemma_rms_norm(x: Tensor, gamma: Tensor, epsilon: float) -> tuple[Tensor, Tensor]:
    """As torch_npu's."""
    return norms.npu_gemma_rms_norm(x, gamma, epsilon)


@operator(
    "npu_rms_norm_dynamic_quant(Tensor x, Tensor gamma, Tensor? smooth_scale=None, Tensor? beta=None, "
    "float epsilon=1e-6) -> (Tensor y_out, Tensor scale_out)"
)
def npu_rms_norm_dynamic_quant(
    x: Tensor, gamma: Tensor, smooth_scale: Tensor | None, beta: Tensor | None, epsilon: float
) -> tuple[Tensor, Tensor]:
    """An RMS norm in fp32, and its quantisation by token."""
    normed, _ = kernels.rms_norm(x.float(), gamma.float(), epsilon)
    normed = normed if beta is None else normed + beta
    return quantise_rows(normed if smooth_scale is None else normed * smooth_scale, "int8")
