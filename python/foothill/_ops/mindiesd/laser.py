"""Laser attention, and the operator that lays out its inputs."""

import torch
from torch import Tensor

from foothill._device import backend
from foothill._ops import blocks
from foothill._ops.attention import UNLIMITED
from foothill._ops.emitted import mindiesd
from foothill._ops.mindiesd import platforms
from foothill._ops.mindiesd.common import HALVES, note, note_heads, require_alike
from foothill._ops.registry import has_values, in_launch, require

ALIGNMENT = 256
HEAD_SIZE = 128
PLATFORMS = ("A2", "A3")
_FP16_MAX = torch.finfo(torch.float16).max


def _check(**tensors: Tensor) -> None:
    require(
        platforms.CURRENT in PLATFORMS,
        "only A2 and A3 chips have this operator, and this is {}; attention_forward chooses another",
        platforms.CURRENT,
    )
    for name, tensor in tensors.items():
        require(tensor.dim() == 4, "{} must have 4 dimensions, but has shape {}", name, tensor.shape)
        require(tensor.numel() > 0, "{} must not be empty, but has shape {}", name, tensor.shape)
        require(tensor.dtype in HALVES, "{} must be float16 or bfloat16, but is {}", name, tensor.dtype)


def _note_range(op: str, what: str, values: Tensor, scale: float = 1.0) -> None:
    low, high = values.aminmax()
    if (largest := max(-float(low), float(high)) / scale) > _FP16_MAX:
        note("fp16-overflow", op, f"the {what} {largest:.1e}, beyond the 65504 of fp16")


def _note_arguments(query: Tensor, key: Tensor, padding: int, masked: bool, **ignored: bool) -> None:
    limits = {
        f"the dtype is {query.dtype}, not fp16": query.dtype != torch.float16,
        f"the head size is {query.shape[3]}, not {HEAD_SIZE}": query.shape[3] != HEAD_SIZE,
        f"{query.shape[2]} queries are no multiple of {ALIGNMENT}": query.shape[2] % ALIGNMENT,
        f"{key.shape[2]} keys are no multiple of {ALIGNMENT}": key.shape[2] % ALIGNMENT,
        f"pre_tokens is {padding}, not below {ALIGNMENT}": padding >= ALIGNMENT,
    }
    if broken := [text for text, holds in limits.items() if holds]:
        note("laser-limits", "la", ", ".join(broken))
    if masked:
        note("laser-drops-mask", "la", "the mask is dropped")
    if names := [name for name, is_used in ignored.items() if is_used]:
        note("ignored-argument", "la", f"it ignores {', '.join(names)}, and is always BNSD without dropout")


@mindiesd.operator(
    "la(Tensor query, Tensor key, Tensor value, Tensor? atten_mask=None, Tensor? alibi_mask=None, "
    "Tensor? drop_mask=None, float scale_value=1.0, int head_num=2, str input_layout='BNSD', float keep_prob=1.0, "
    "int pre_tokens=2147483647, int next_tokens=1, bool is_highPrecision=True) -> (Tensor, Tensor)"
)
def la(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    atten_mask: Tensor | None,
    alibi_mask: Tensor | None,
    drop_mask: Tensor | None,
    scale_value: float,
    head_num: int,
    input_layout: str,
    keep_prob: float,
    pre_tokens: int,
    next_tokens: int,
    is_highPrecision: bool,
) -> tuple[Tensor, Tensor]:
    if query.dim() != 4:
        raise ValueError(f"[la] query must be [batch, heads, sequence, size], but has shape {list(query.shape)}")
    _check(query=query, key=key, value=value)
    require_alike(query, key, value)
    batch, heads, rows, _ = query.shape
    padding = 0 if pre_tokens == UNLIMITED else pre_tokens
    require(0 <= padding < key.shape[2], "pre_tokens counts padded keys, but is {} of {}", padding, key.shape[2])
    output = query.new_empty(query.shape, dtype=torch.float32)
    if not has_values(query):
        return output.new_empty(query.shape[:3]), output

    spans = [(0, rows)] * batch, [(0, key.shape[2] - padding)] * batch
    row_max, row_sum = blocks.attend([query, key, value, output], spans, scale_value)
    if in_launch():
        note_heads("la", "head_num", head_num, heads)
        _note_arguments(
            query,
            key,
            padding,
            any(mask is not None for mask in (atten_mask, alibi_mask, drop_mask)),
            input_layout=input_layout != "BNSD",
            keep_prob=keep_prob != 1,
            next_tokens=next_tokens == 0,  # which elsewhere asks for causal attention
        )
    if in_launch() and backend.is_known(row_max):
        _note_range("la", "unscaled scores reach", row_max, abs(scale_value) or 1.0)
        if not key[:, :, -1 - padding].any() and key[:, :, 0].any():
            note("unmasked-padding", "la", f"the last keys are zeros, and pre_tokens excludes {padding}")
    return row_sum.log_().add_(row_max), output


@mindiesd.operator(
    "la_preprocess(Tensor query, Tensor key, Tensor value, int align_len=256) -> (Tensor, Tensor, Tensor)"
)
def la_preprocess(query: Tensor, key: Tensor, value: Tensor, align_len: int) -> tuple[Tensor, Tensor, Tensor]:
    _check(query=query, key=key, value=value)
    require(align_len > 0, "align_len must be positive, but is {}", align_len)
    if in_launch() and query.shape[3] != HEAD_SIZE:
        note("laser-limits", "la_preprocess", f"the head size is {query.shape[3]}, not {HEAD_SIZE}")

    def aligned(tensor: Tensor, name: str) -> Tensor:
        batch, rows, heads, size = tensor.shape
        shape = batch, heads, blocks.count_blocks(rows, align_len) * align_len, size
        output = tensor.new_empty(shape, dtype=torch.float16)
        if has_values(tensor):
            output[:, :, :rows], output[:, :, rows:] = tensor.transpose(1, 2), 0
            if tensor.dtype != torch.float16 and backend.is_known(tensor):
                _note_range("la_preprocess", f"{name} reaches", tensor)
        return output

    return aligned(query, "query"), aligned(key, "key"), aligned(value, "value")
