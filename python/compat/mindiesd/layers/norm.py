import torch
from torch import Tensor, nn

from foothill._ops.mindiesd import ops
from mindiesd._checks import check_choice, check_dims, check_type
from mindiesd.utils import ParametersInvalid

_FP16_MODE = 2


class RMSNorm(nn.Module):
    def __init__(self, hidden_size: int, eps: float = 1e-6) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(hidden_size))
        self.variance_epsilon = eps

    def forward(self, hidden_states: Tensor, if_fused: bool = True) -> Tensor:
        check_dims(range(2, 9), hidden_states=hidden_states)
        if if_fused:
            normed: Tensor = torch.ops.npu.npu_rms_norm(hidden_states, self.weight, self.variance_epsilon)[0]
            return normed
        wide = hidden_states.float()
        wide = wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + self.variance_epsilon)
        return self.weight * wide.to(hidden_states.dtype)


def fast_layernorm(norm: nn.LayerNorm, x: Tensor, impl_mode: int = 0, fused: bool = True) -> Tensor:
    check_type(nn.LayerNorm, norm=norm)
    check_type(Tensor, x=x)
    check_type(bool, fused=fused)
    check_choice((0, 1, _FP16_MODE), impl_mode=impl_mode)
    if len(norm.normalized_shape) > x.dim():
        raise ParametersInvalid(f"normalized_shape {norm.normalized_shape} must fit within x {list(x.shape)}.")
    dtypes = [tensor.dtype for tensor in (x, norm.weight, norm.bias) if tensor is not None]
    if impl_mode == _FP16_MODE and any(dtype != torch.float16 for dtype in dtypes):
        raise ParametersInvalid(f"impl_mode 2 needs x, weight and bias in float16, but they are {dtypes}; use 0 or 1.")
    normed: Tensor = (
        ops.layernorm(x, norm.normalized_shape, norm.weight, norm.bias, norm.eps, impl_mode)[0] if fused else norm(x)
    )
    return normed
