"""Operators that only move data."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from foothill._ops import caches
from foothill._ops.npu.namespace import gradient_of, operator, ops
from foothill._ops.registry import Gradients, has_values, require


@operator("npu_scatter_nd_update_(Tensor(a!) self, Tensor indices, Tensor updates) -> Tensor(a!)")
def npu_scatter_nd_update_(self: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    """Writes rows at indices into the leading dimensions. A negative first index is skipped."""
    depth = indices.shape[-1]
    require(1 <= depth <= self.dim(), "indices of shape {} cannot address shape {}", indices.shape, self.shape)
    wanted = indices.shape[:-1] + self.shape[depth:]
    require(updates.numel() == wanted.numel(), "updates must have shape {}, but has {}", wanted, updates.shape)
    updates = updates.reshape(wanted)
    if has_values(self):
        real = indices[..., 0] >= 0
        indices, updates = indices[real], updates[real]
    caches.put(self, indices.long().unbind(-1), updates, "indices")
    return self


@operator("npu_scatter_nd_update(Tensor self, Tensor indices, Tensor updates) -> Tensor")
def npu_scatter_nd_update(self: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    """`npu_scatter_nd_update_` on a copy."""
    return npu_scatter_nd_update_(self.clone(), indices, updates)


@operator("scatter_update_(Tensor(a!) self, Tensor indices, Tensor updates, int axis) -> Tensor(a!)")
def scatter_update_(self: Tensor, indices: Tensor, updates: Tensor, axis: int) -> Tensor:
    """Writes each item of a batch along an axis, from its index on. An index of two numbers names the item too."""
    require(
        self.dim() == updates.dim() > 1
        and axis % self.dim() > 0
        and indices.shape in ((updates.shape[0],), (updates.shape[0], 2)),
        "updates {} at indices {} do not fit axis {} of shape {}",
        *(updates.shape, indices.shape, axis, self.shape),
    )
    items, steps = (torch.arange(updates.shape[dim], device=self.device) for dim in (0, axis))
    items, firsts = (items, indices.long()) if indices.dim() == 1 else indices.long().unbind(1)
    caches.put(self.movedim(axis, 1), [items[:, None], firsts[:, None] + steps], updates.movedim(axis, 1), "indices")
    return self


@operator("scatter_update(Tensor self, Tensor indices, Tensor updates, int axis) -> Tensor")
def scatter_update(self: Tensor, indices: Tensor, updates: Tensor, axis: int) -> Tensor:
    """`scatter_update_` on a copy."""
    return scatter_update_(self.clone(), indices, updates, axis)


@operator("npu_confusion_transpose(Tensor self, int[] perm, int[] shape, bool transpose_first) -> Tensor")
def npu_confusion_transpose(self: Tensor, perm: Sequence[int], shape: Sequence[int], transpose_first: bool) -> Tensor:
    """A permutation and a reshape, in either order."""
    if transpose_first:
        return self.permute(tuple(perm)).clone(memory_format=torch.contiguous_format).view(shape)
    return self.reshape(shape).permute(tuple(perm)).clone(memory_format=torch.contiguous_format)


@operator("npu_confusion_transpose_backward(Tensor grad, int[] perm, SymInt[] shape, bool transpose_first) -> Tensor")
def npu_confusion_transpose_backward(
    grad: Tensor, perm: Sequence[int], shape: Sequence[int], transpose_first: bool
) -> Tensor:
    """Undoes `npu_confusion_transpose` of a tensor of this shape. `transpose_first` is the opposite of that call's."""
    inverse = sorted(range(len(perm)), key=lambda dim: perm[dim] % len(perm))
    return npu_confusion_transpose(
        grad, inverse, shape if transpose_first else [shape[dim] for dim in perm], transpose_first
    )


@gradient_of(npu_confusion_transpose)
def _(call: Any, upstream: Tensor) -> Gradients:
    return {
        "self": ops.npu_confusion_transpose_backward(upstream, call.perm, call.self.shape, not call.transpose_first)
    }
