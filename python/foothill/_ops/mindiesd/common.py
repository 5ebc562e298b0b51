"""What the attention operators check alike."""

import torch
from torch import Tensor

from foothill._device import pitfalls
from foothill._ops.registry import in_launch, require

HALVES = (torch.float16, torch.bfloat16)
_SCALED_COLUMNS = 128


def require_alike(query: Tensor, key: Tensor, value: Tensor) -> None:
    """For [batch, heads, sequence, size]."""
    require(
        query.dtype == key.dtype == value.dtype,
        "query, key and value must share a dtype, but have {}",
        [query.dtype, key.dtype, value.dtype],
    )
    require(
        key.shape == value.shape and key.shape[0] == query.shape[0] and key.shape[3] == query.shape[3],
        "key {} and value {} must have one shape, with the batch and head size of query {}",
        key.shape,
        value.shape,
        query.shape,
    )


def dequantised(values: Tensor, scale: Tensor | None, rows: int) -> Tensor:
    """Along the sequence and along the head, there is a scale for each block, for each value, or for all."""
    if scale is None or scale.dim() != 4:
        raise RuntimeError("quantised inputs need three scales of [batch, heads, row blocks, column blocks]")
    for dim, block in ((2, rows), (3, _SCALED_COLUMNS)):
        if scale.shape[dim] not in (1, values.shape[dim]):
            scale = scale.repeat_interleave(block, dim).narrow(dim, 0, values.shape[dim])
    return (values.float() * scale).bfloat16()


def note(rule: str, op: str, detail: str) -> None:
    if in_launch():
        pitfalls.note(rule, f"mindiesd::{op}", detail)


def note_heads(op: str, name: str, given: int, heads: int) -> None:
    if in_launch() and given != heads:
        note("head-count", op, f"{name} is {given}, but the tensor has {heads} heads")
