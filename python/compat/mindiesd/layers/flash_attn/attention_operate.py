import functools
from typing import ClassVar

import torch
from torch import Tensor

from mindiesd._checks import check_choice
from mindiesd.layers.flash_attn.common import AttentionParam
from mindiesd.utils import ParametersInvalid
from mindiesd.utils.get_platform import NPUDevice, get_npu_device


def arranged(tensor: Tensor, layout: str) -> Tensor:
    """The device's kernels read dense tensors, so another layout than BNSD costs a copy."""
    dense = (tensor if layout == "BNSD" else tensor.transpose(1, 2)).contiguous()
    return dense.flatten(2) if layout == "BSH" else dense


class AttentionOperateBase:
    """A way from attention_forward to an operator. The layouts are the operator's own."""

    name: ClassVar[str]
    platforms: ClassVar[tuple[NPUDevice, ...]]
    supported_dtype: ClassVar[list[torch.dtype]]
    supported_layout: ClassVar[list[str]] = ["BNSD", "BSND", "BSH"]

    @classmethod
    def is_supported_shape(cls, attn_param: AttentionParam) -> bool:
        return True

    @classmethod
    def is_supported_layout(cls, layout: str) -> bool:
        return layout in cls.supported_layout

    @classmethod
    def is_supported_dtype(cls, dtype: torch.dtype) -> bool:
        return dtype in cls.supported_dtype

    @staticmethod
    def run(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, scale: float, layout: str) -> Tensor:
        """Tensors are [batch, heads, sequence, size], and True attends."""
        raise NotImplementedError

    @classmethod
    def forward(
        cls,
        layout: str,
        attn_param: AttentionParam,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        mask: Tensor | None = None,
        scale: float | None = None,
    ) -> Tensor:
        check_choice(cls.supported_layout, **{f"The layout of {cls.name}": layout})
        if get_npu_device() not in cls.platforms:
            raise ParametersInvalid(
                f"{get_npu_device().name} chips lack {cls.name}; attention_forward chooses another."
            )
        axis = 1 if attn_param.head_first else 2
        query, key, value = (tensor.transpose(1, axis) for tensor in (query, key, value))
        scale = query.shape[3] ** -0.5 if scale is None else scale
        return cls.run(query, key, value, None if mask is None else mask.bool(), scale, layout).transpose(1, axis)

    forward_attn_bnsd = functools.partialmethod(forward, "BNSD")
    forward_attn_bsnd = functools.partialmethod(forward, "BSND")
    forward_attn_bsh = functools.partialmethod(forward, "BSH")
