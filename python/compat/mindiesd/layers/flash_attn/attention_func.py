"""Chooses the function that attention_forward calls with the query, key, value, mask and scale."""

import functools
import math

import torch
from torch import Tensor

from foothill._compile import timing
from foothill._device import pitfalls
from foothill._ops.sizes import size_of
from mindiesd._checks import check_choice
from mindiesd.layers.flash_attn.ascend_laser_attention import AscendLaserAttention
from mindiesd.layers.flash_attn.common import AttentionParam
from mindiesd.layers.flash_attn.fused_attn_score import FlashAttentionScore
from mindiesd.layers.flash_attn.prompt_flash_attn import PromptFlashAttention
from mindiesd.utils import ParametersInvalid
from mindiesd.utils.get_platform import NPUDevice, get_npu_device

Function = functools.partial[Tensor]

# Of two that are predicted to take as long, the earlier is chosen.
OPERATORS = {each.name: each for each in (PromptFlashAttention, FlashAttentionScore, AscendLaserAttention)}


def attention_math(
    query: Tensor, key: Tensor, value: Tensor, attn_mask: Tensor | None, scale: float, head_first: bool = False
) -> Tensor:
    axis = 1 if head_first else 2
    query, key, value = (tensor.transpose(1, axis) for tensor in (query, key, value))
    if key.shape[1] != query.shape[1]:
        key, value = (tensor.repeat_interleave(query.shape[1] // key.shape[1], 1) for tensor in (key, value))
    scores = (query * scale) @ key.mT
    if attn_mask is not None:
        if attn_mask.dim() not in (2, 4) or attn_mask.shape[-2:] != scores.shape[2:]:
            raise ParametersInvalid(
                f"attn_mask must have shape {list(scores.shape[2:])} or {list(scores.shape)}, "
                f"but has {list(attn_mask.shape)}."
            )
        if (seen := pitfalls.peek(attn_mask)) is not None and not seen.any(-1).all():
            pitfalls.note("fully-hidden-row", "mindiesd.attention_forward", "unfused, such a row is NaN")
        scores = scores.masked_fill(attn_mask.logical_not(), -math.inf)
    return (scores.softmax(-1, dtype=torch.float32).to(query.dtype) @ value).transpose(1, axis)


def _present() -> tuple[str, ...]:
    if (platform := get_npu_device()) == NPUDevice.UNDEFINED:
        raise ParametersInvalid(
            "The chip's soc_version is of no known generation; choose another, or pass fused=False."
        )
    return tuple(name for name, each in OPERATORS.items() if platform in each.platforms)


def get_attention_function(attn_param: AttentionParam, op_type: str, layout: str) -> Function:
    check_choice(_present(), **{f"On {get_npu_device().name} chips, op_type": op_type})
    operator = OPERATORS[op_type]
    check_choice(operator.supported_layout, **{f"The layout of {op_type}": layout})
    check_choice(operator.supported_dtype, **{f"The dtype for {op_type}": attn_param.dtype})
    return functools.partial(operator.forward, layout, attn_param)


def get_attention_function_static(attn_param: AttentionParam) -> Function:
    return get_attention_function(attn_param, FlashAttentionScore.name, "BNSD")


@functools.lru_cache(maxsize=512)
def _fastest(param: AttentionParam, key_heads: int, names: tuple[str, ...]) -> tuple[str, str] | None:
    def stand_in(heads: int, rows: int) -> Tensor:
        middle = (heads, rows) if param.head_first else (rows, heads)
        tensor = torch.empty(param.batch_size, *middle, param.head_dim, dtype=param.dtype, device="meta")
        return tensor if param.head_first else tensor.transpose(1, 2)

    def rehearse(op_type: str, layout: str) -> None:
        key = stand_in(key_heads, param.kv_seqlen)
        OPERATORS[op_type].run(stand_in(param.head_num, param.q_seqlen), key, key, None, 1.0, layout)

    candidates = [
        (name, layout)
        for name in names
        if OPERATORS[name].is_supported_dtype(param.dtype) and OPERATORS[name].is_supported_shape(param)
        for layout in OPERATORS[name].supported_layout
    ]
    return min(candidates, key=lambda pair: timing.rehearsed_seconds(lambda: rehearse(*pair)), default=None)


def get_attention_function_runtime(
    attn_param: AttentionParam,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    scale: float | None = None,
) -> Function:
    """The operator and layout with the least predicted time. Laser attention would drop a mask."""
    names = tuple(name for name in _present() if attn_mask is None or name != AscendLaserAttention.name)
    if choice := _fastest(attn_param, size_of(key.shape[1 if attn_param.head_first else 2]), names):
        return get_attention_function(attn_param, *choice)
    return functools.partial(attention_math, head_first=attn_param.head_first)


def name_of(function: Function) -> str:
    operator = getattr(function.func, "__self__", None)
    return f"{operator.name} in {function.args[0]}" if operator else "unfused attention"
