from typing import ClassVar

import torch
from torch import Tensor

from foothill._ops.attention import as_heads
from mindiesd.layers.flash_attn.attention_operate import AttentionOperateBase, arranged
from mindiesd.utils.get_platform import NPUDevice


class FlashAttentionScore(AttentionOperateBase):
    name = "fused_attn_score"
    platforms = NPUDevice.A2, NPUDevice.A3, NPUDevice.A5
    supported_dtype: ClassVar = [torch.float16, torch.bfloat16, torch.float32]

    @staticmethod
    def run(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, scale: float, layout: str) -> Tensor:
        output = torch.ops.npu.npu_fusion_attention(
            *(arranged(tensor, layout) for tensor in (query, key, value)),
            query.shape[1],
            layout,
            atten_mask=None if mask is None else ~mask,
            scale=scale,
        )[0]
        return as_heads(output, layout, query.shape[1], "the output")
