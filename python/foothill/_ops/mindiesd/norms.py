from collections.abc import Sequence

from torch import Tensor

from foothill._ops import kernels
from foothill._ops.emitted import mindiesd
from foothill._ops.registry import require


@mindiesd.operator()
def adaln_v2(
    x: Tensor,
    scale: Tensor,
    shift: Tensor,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    epsilon: float = 1e-5,
) -> tuple[Tensor, Tensor, Tensor]:
    output, mean, rstd = kernels.modulated_norm(x, scale, shift, weight, bias, epsilon)
    return output, mean.to(x.dtype), rstd.to(x.dtype)


@mindiesd.operator()
def layernorm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    impl_mode: int = 0,
) -> tuple[Tensor, Tensor, Tensor]:
    require(impl_mode in (0, 1, 2), "impl_mode must be 0 (precise), 1 (fast) or 2 (fp16), but is {}", impl_mode)
    output, mean, rstd = kernels.layer_norm(input, normalized_shape, weight, bias, eps)
    return output, mean.to(input.dtype), rstd.to(input.dtype)
