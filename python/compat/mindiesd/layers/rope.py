import torch
from torch import Tensor

from foothill._hooks.dynamo import traced_whole
from foothill._ops.npu.rotary import rotated
from mindiesd._checks import check_choice, check_dims, check_type
from mindiesd.utils import ParametersInvalid

_MODES = {"rotated_half": "half", "rotated_interleaved": "interleave"}
_rotated = traced_whole(rotated)


def rotary_position_embedding(
    x: Tensor,
    cos: Tensor,
    sin: Tensor,
    rotated_mode: str = "rotated_half",
    head_first: bool = False,
    fused: bool = True,
) -> Tensor:
    check_dims((4,), x=x)
    check_dims((2, 4), cos=cos, sin=sin)
    check_choice(_MODES, rotated_mode=rotated_mode)
    check_type(bool, head_first=head_first, fused=fused)
    if cos.dim() != sin.dim():
        raise ParametersInvalid(
            f"cos and sin must both be [S, D] or both 4-D, but have shapes {list(cos.shape)} and {list(sin.shape)}."
        )
    tables = [cos, sin]
    if cos.dim() == 2:
        tables = [table[None, None] if head_first else table[None, :, None] for table in tables]
    for table in tables:
        if any(size != 1 and size != full for size, full in zip(table.shape, x.shape, strict=True)):
            raise ParametersInvalid(
                f"cos and sin of shape {list(cos.shape)} do not fit x {list(x.shape)}, "
                f"whose sequence is axis {2 if head_first else 1} with head_first={head_first}."
            )
    source, mode = x.to(cos.dtype), _MODES[rotated_mode]
    if fused:
        output: Tensor = torch.ops.npu.npu_rotary_mul(source, *tables, mode)
    else:
        output = source * tables[0] + _rotated(source, mode, None) * tables[1]
    return output.to(x.dtype)
