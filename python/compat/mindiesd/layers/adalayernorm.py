from torch import Tensor, nn

from foothill._ops.mindiesd import ops
from mindiesd._checks import check_dims, check_type
from mindiesd.utils import ParametersInvalid
from mindiesd.utils.get_platform import is_a5_device


def _for_tokens(name: str, tensor: Tensor, x: Tensor) -> Tensor:
    """As [B, 1, H] or [B, S, H]."""
    batch, rows, size = x.shape
    spread = tensor[:, None] if tensor.dim() == 2 else tensor
    if spread.shape[0] != batch or spread.shape[2] != size or (spread.shape[1] != 1 and spread.shape[1] != rows):
        raise ParametersInvalid(
            f"{name} must have shape {[batch, size]}, {[batch, 1, size]} or {[batch, rows, size]}, "
            f"but has {list(tensor.shape)}; expand() it."
        )
    return spread


def layernorm_scale_shift(
    layernorm: nn.LayerNorm, x: Tensor, scale: Tensor, shift: Tensor, fused: bool = True
) -> Tensor:
    check_type(nn.LayerNorm, layernorm=layernorm)
    check_type(bool, fused=fused)
    check_dims((3,), x=x)
    check_dims((2, 3), scale=scale, shift=shift)
    tensors = [x, _for_tokens("scale", scale, x), _for_tokens("shift", shift, x)]
    if not fused:
        plain: Tensor = layernorm(x) * (1 + tensors[1]) + tensors[2]
        return plain
    if tuple(layernorm.normalized_shape) != (x.shape[2],):
        raise ParametersInvalid(
            f"layernorm must normalise the last axis of x {list(x.shape)}, but has shape {layernorm.normalized_shape}."
        )
    if tensors[1].shape[1] != 1 or tensors[2].shape[1] != 1:  # each token is then a batch item of its own
        tensors = [tensor.expand_as(x).reshape(-1, 1, x.shape[2]) for tensor in tensors]
    arguments = *tensors, layernorm.weight, layernorm.bias, layernorm.eps
    output: Tensor = ops.adaln_v2(*arguments)[0] if is_a5_device() else ops.adaln(*arguments)
    return output.view(x.shape)
