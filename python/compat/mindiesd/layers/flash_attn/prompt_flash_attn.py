from typing import ClassVar

import torch
from torch import Tensor

from foothill._ops.attention import UNLIMITED, as_heads
from mindiesd.layers.flash_attn.attention_operate import AttentionOperateBase, arranged
from mindiesd.utils.get_platform import NPUDevice


class PromptFlashAttention(AttentionOperateBase):
    name = "prompt_flash_attn"
    platforms = NPUDevice.A2, NPUDevice.A3, NPUDevice.Duo
    supported_dtype: ClassVar = [torch.float16, torch.bfloat16, torch.int8]

    @staticmethod
    def run(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, scale: float, layout: str) -> Tensor:
        if query.dtype == torch.int8:
            raise NotImplementedError("foothill does not support int8 attention; pass float16 or bfloat16")
        output = torch.ops.npu.npu_prompt_flash_attention(
            *(arranged(tensor, layout) for tensor in (query, key, value)),
            atten_mask=None if mask is None else ~mask,
            num_heads=query.shape[1],
            num_key_value_heads=key.shape[1],
            scale_value=scale,
            next_tokens=UNLIMITED,
            input_layout=layout,
        )
        return as_heads(output, layout, query.shape[1], "the output")
