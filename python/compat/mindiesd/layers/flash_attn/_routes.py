"""The ways from attention_forward to an operator. Tensors are [batch, heads, sequence, size], and True attends."""

import dataclasses
import functools
import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from foothill._compile import timing
from foothill._ops.attention import UNLIMITED, as_heads
from foothill._ops.mindiesd import laser, ops
from foothill._ops.mindiesd.common import HALVES
from mindiesd.layers.flash_attn.common import AttentionParam
from mindiesd.utils.get_platform import NPUDevice

PROMPT, FUSED, LASER = "prompt_flash_attn", "fused_attn_score", "ascend_laser_attention"
LAYOUTS = ("BNSD", "BSND", "BSH")

_LONG_ENOUGH_FOR_LASER = 4000
_UNEQUAL_LASER_LENGTHS = range(118404, 119057)


def _arranged(tensor: Tensor, layout: str) -> Tensor:
    """The device's kernels read dense tensors, so another layout costs a copy."""
    dense = (tensor if layout == "BNSD" else tensor.transpose(1, 2)).contiguous()
    return dense.flatten(2) if layout == "BSH" else dense


def _prompt(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, scale: float, layout: str) -> Tensor:
    if query.dtype == torch.int8:
        raise NotImplementedError("foothill does not support int8 attention; pass float16 or bfloat16")
    output = torch.ops.npu.npu_prompt_flash_attention(
        *(_arranged(tensor, layout) for tensor in (query, key, value)),
        atten_mask=None if mask is None else ~mask,
        num_heads=query.shape[1],
        num_key_value_heads=key.shape[1],
        scale_value=scale,
        next_tokens=UNLIMITED,
        input_layout=layout,
    )
    return as_heads(output, layout, query.shape[1], "the output")


def _fused(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, scale: float, layout: str) -> Tensor:
    output = torch.ops.npu.npu_fusion_attention(
        *(_arranged(tensor, layout) for tensor in (query, key, value)),
        query.shape[1],
        layout,
        atten_mask=None if mask is None else ~mask,
        scale=scale,
    )[0]
    return as_heads(output, layout, query.shape[1], "the output")


def _laser(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, scale: float, layout: str) -> Tensor:
    _, heads, rows, size = query.shape
    tensors = [tensor.transpose(1, 2) for tensor in (query, key, value)]
    if size < laser.HEAD_SIZE:
        tensors = [functional.pad(tensor, (0, laser.HEAD_SIZE - size)) for tensor in tensors]
    padding = -key.shape[2] % laser.ALIGNMENT
    aligned = ops.la_preprocess(*tensors, laser.ALIGNMENT)
    output: Tensor = ops.la(*aligned, mask, scale_value=scale, head_num=heads, pre_tokens=padding)[1]
    return output[:, :, :rows, :size].half().to(query.dtype)


def unfused(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, scale: float) -> Tensor:
    if key.shape[1] != query.shape[1]:
        key, value = (tensor.repeat_interleave(query.shape[1] // key.shape[1], 1) for tensor in (key, value))
    scores = (query * scale) @ key.mT
    if mask is not None:
        scores = scores.masked_fill(~mask, -math.inf)
    return scores.softmax(-1, dtype=torch.float32).to(query.dtype) @ value


@dataclasses.dataclass(frozen=True)
class Route:
    run: Callable[[Tensor, Tensor, Tensor, Tensor | None, float, str], Tensor]
    layouts: tuple[str, ...]
    dtypes: tuple[torch.dtype, ...]
    platforms: tuple[NPUDevice, ...]


# Of two that are predicted to take as long, the earlier is chosen.
_WITH_LASER = tuple(NPUDevice[name] for name in laser.PLATFORMS)
ROUTES = {
    PROMPT: Route(_prompt, LAYOUTS, (*HALVES, torch.int8), (*_WITH_LASER, NPUDevice.Duo)),
    FUSED: Route(_fused, LAYOUTS, (*HALVES, torch.float32), (*_WITH_LASER, NPUDevice.A5)),
    LASER: Route(_laser, ("BNSD",), HALVES, _WITH_LASER),
}


def _suits_laser(param: AttentionParam) -> bool:
    if param.head_dim > laser.HEAD_SIZE:
        return False
    if param.q_seqlen == param.kv_seqlen:
        return param.q_seqlen >= _LONG_ENOUGH_FOR_LASER
    return param.q_seqlen in _UNEQUAL_LASER_LENGTHS and param.kv_seqlen in _UNEQUAL_LASER_LENGTHS


@functools.lru_cache(maxsize=512)
def fastest(param: AttentionParam, key_heads: int, masked: bool, platform: NPUDevice) -> tuple[str, str] | None:
    """The operator and layout with the least predicted time. Laser attention would drop a mask."""

    def rehearse(op_type: str, layout: str) -> None:
        def stand_in(heads: int, rows: int) -> Tensor:
            middle = (heads, rows) if param.head_first else (rows, heads)
            tensor = torch.empty(param.batch_size, *middle, param.head_dim, dtype=param.dtype, device="meta")
            return tensor if param.head_first else tensor.transpose(1, 2)

        key = stand_in(key_heads, param.kv_seqlen)
        ROUTES[op_type].run(stand_in(param.head_num, param.q_seqlen), key, key, None, 1.0, layout)

    candidates = [
        (op_type, layout)
        for op_type, route in ROUTES.items()
        if param.dtype in route.dtypes and platform in route.platforms
        if op_type != LASER or (not masked and _suits_laser(param))
        for layout in route.layouts
    ]
    return min(candidates, key=lambda pair: timing.rehearsed_seconds(lambda: rehearse(*pair)), default=None)
