from collections.abc import Sequence

from torch import Tensor

from foothill._ops import kernels
from foothill._ops.emitted import mindiesd
from foothill._ops.registry import require


@mindiesd.operator(
    "adaln_v2(Tensor x, Tensor scale, Tensor shift, Tensor? weight=None, Tensor? bias=None, "
    "float epsilon=1e-05) -> (Tensor, Tensor, Tensor)"
)
def adaln_v2(
    x: Tensor,
    scale: Tensor,
    shift: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    epsilon: float,
) -> tuple[Tensor, Tensor, Tensor]:
    output, mean, rstd = kernels.modulated_norm(x, scale, shift, weight, bias, epsilon)
    return output, mean.to(x.dtype), rstd.to(x.dtype)


@mindiesd.operator(
    "layernorm(Tensor input, SymInt[] normalized_shape, Tensor? weight=None, Tensor? bias=None, float eps=1e-05, "
    "int impl_mode=0) -> (Tensor, Tensor, Tensor)"
)
def layernorm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float,
    impl_mode: int,
) -> tuple[Tensor, Tensor, Tensor]:
    require(impl_mode in (0, 1, 2), "impl_mode must be 0 (precise), 1 (fast) or 2 (fp16), but is {}", impl_mode)
    output, mean, rstd = kernels.layer_norm(input, normalized_shape, weight, bias, eps)
    return output, mean.to(input.dtype), rstd.to(input.dtype)
