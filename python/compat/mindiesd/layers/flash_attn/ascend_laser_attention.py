from typing import ClassVar

import torch
from torch import Tensor
from torch.nn import functional

from foothill._ops.mindiesd import laser, ops
from mindiesd.layers.flash_attn.attention_operate import AttentionOperateBase
from mindiesd.layers.flash_attn.common import AttentionParam
from mindiesd.utils.get_platform import NPUDevice

MIN_SEQLEN_SELF = 4000
_UNEQUAL_LENGTHS = range(118404, 119057)


class AscendLaserAttention(AttentionOperateBase):
    name = "ascend_laser_attention"
    platforms = tuple(NPUDevice[name] for name in laser.PLATFORMS)
    supported_dtype: ClassVar = [torch.float16, torch.bfloat16]
    supported_layout: ClassVar = ["BNSD"]

    @classmethod
    def is_supported_shape(cls, attn_param: AttentionParam) -> bool:
        rows, columns = attn_param.q_seqlen, attn_param.kv_seqlen
        fits = rows >= MIN_SEQLEN_SELF if rows == columns else rows in _UNEQUAL_LENGTHS and columns in _UNEQUAL_LENGTHS
        return fits and attn_param.head_dim <= laser.HEAD_SIZE

    @staticmethod
    def run(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, scale: float, layout: str) -> Tensor:
        _, heads, rows, size = query.shape
        tensors = [tensor.transpose(1, 2) for tensor in (query, key, value)]
        if size < laser.HEAD_SIZE:
            tensors = [functional.pad(tensor, (0, laser.HEAD_SIZE - size)) for tensor in tensors]
        padding = -key.shape[2] % laser.ALIGNMENT
        aligned = ops.la_preprocess(*tensors, laser.ALIGNMENT)
        output: Tensor = ops.la(*aligned, mask, scale_value=scale, head_num=heads, pre_tokens=padding)[1]
        return output[:, :, :rows, :size].half().to(query.dtype)
