"""RMS norms."""

from torch import Tensor

from foothill._ops.npu import norms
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
    return normed if beta is None else normed + beta, rstd, total
