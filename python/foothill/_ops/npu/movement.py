"""Operators that only move data."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from foothill._ops.kernels import native
from foothill._ops.npu.namespace import gradient_of, operator, ops
from foothill._ops.registry import Gradients, has_values, require, unbuilt


def _put(target: Tensor, coordinates: Sequence[Tensor], values: Tensor, name: str) -> None:
    """Writes along the leading dimensions. Nothing is written if any index is out of range."""
    require(values.dtype == target.dtype, "cannot write {} into {}", values.dtype, target.dtype)
    if not has_values(target) or target.numel() == 0:
        return
    offsets = torch.zeros_like(coordinates[0])
    for dim, index in enumerate(coordinates):
        require(
            ((index >= 0) & (index < target.shape[dim])).all(),
            "{} points outside a tensor of shape {}",
            name,
            target.shape,
        )
        offsets += index * target.stride(dim)
    target.index_put_(tuple(coordinates), values)
    native.touches_only(target[(0,) * len(coordinates)], offsets)


@operator("npu_scatter_nd_update_(Tensor(a!) self, Tensor indices, Tensor updates) -> Tensor(a!)")
def npu_scatter_nd_update_(self: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    depth = indices.shape[-1]
    require(1 <= depth <= self.dim(), "indices of shape {} cannot address shape {}", indices.shape, self.shape)
    wanted = indices.shape[:-1] + self.shape[depth:]
    require(updates.numel() == wanted.numel(), "updates must have shape {}, but has {}", wanted, updates.shape)
    _put(self, indices.long().unbind(-1), updates.reshape(wanted), "indices")
    return self


@operator("npu_scatter_nd_update(Tensor self, Tensor indices, Tensor updates) -> Tensor")
def npu_scatter_nd_update(self: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    return npu_scatter_nd_update_(self.clone(), indices, updates)


@operator(
    "npu_scatter_pa_kv_cache(Tensor key, Tensor value, Tensor(a!) key_cache, Tensor(b!) value_cache, "
    "Tensor slot_mapping, *, str? cache_mode='PA_NZ', Tensor? compress_lens=None, Tensor? compress_seq_offsets=None, "
    "Tensor? seq_lens=None) -> ()"
)
def npu_scatter_pa_kv_cache(
    key: Tensor,
    value: Tensor,
    key_cache: Tensor,
    value_cache: Tensor,
    slot_mapping: Tensor,
    *,
    cache_mode: str | None,
) -> None:
    unbuilt(cache_mode=cache_mode not in ("PA_NZ", "Norm"))
    writes = []
    for tokens, cache in ((key, key_cache), (value, value_cache)):
        require(
            tokens.dim() == 3 and cache.dim() == 4,
            "tokens {} and their cache {} must be 3-D and 4-D",
            tokens.shape,
            cache.shape,
        )
        rows = cache.transpose(1, 2) if cache_mode == "PA_NZ" else cache
        fits = (
            tokens.shape[1:] == rows.shape[2:]
            if cache_mode == "Norm"
            else tokens.shape[1:].numel() == rows.shape[2:].numel()
        )
        require(fits, "tokens of shape {} do not fit a {} cache of shape {}", tokens.shape, cache_mode, cache.shape)
        require(
            slot_mapping.shape == tokens.shape[:1],
            "slot_mapping {} does not match tokens {}",
            slot_mapping.shape,
            tokens.shape,
        )
        writes.append((rows, tokens.reshape(tokens.shape[0], *rows.shape[2:])))
    for rows, tokens in writes if has_values(key) else []:
        real = slot_mapping != -1  # serving engines pad with this
        slots = slot_mapping[real].long()
        _put(rows, [slots // rows.shape[1], slots % rows.shape[1]], tokens[real], "slot_mapping")


@operator("npu_confusion_transpose(Tensor self, SymInt[] perm, SymInt[] shape, bool transpose_first) -> Tensor")
def npu_confusion_transpose(self: Tensor, perm: Sequence[int], shape: Sequence[int], transpose_first: bool) -> Tensor:
    if transpose_first:
        return self.permute(tuple(perm)).clone(memory_format=torch.contiguous_format).view(shape)
    return self.reshape(shape).permute(tuple(perm)).clone(memory_format=torch.contiguous_format)


@gradient_of(npu_confusion_transpose)
def _(call: Any, upstream: Tensor) -> Gradients:
    inverse = sorted(range(len(call.perm)), key=lambda dim: call.perm[dim] % len(call.perm))
    shape = [call.self.shape[dim] for dim in call.perm] if call.transpose_first else call.self.shape
    return {"self": ops.npu_confusion_transpose(upstream, inverse, shape, not call.transpose_first)}
