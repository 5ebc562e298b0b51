"""The few operators that the device has for COO tensors, as launches on their indices and values."""

import functools
from typing import Any

import torch
from torch import Tensor

_aten = torch.ops.aten
_library = torch.library.Library("aten", "IMPL")

# PyTorch's own kernels for these only arrange tensors and call dense operators.
_OF_ANY_DEVICE = (
    "_sparse_coo_tensor_with_dims _sparse_coo_tensor_with_dims_and_tensors empty.memory_format empty_like _indices "
    "_values indices values _nnz sparse_dim dense_dim _dimI _dimV is_coalesced _coalesced_ clone copy_ "
    "copy_sparse_to_sparse_ sparse_resize_ sparse_resize_and_clear_ resize_as_sparse_ zero_ neg neg_ neg.out"
)


def _like(model: Tensor, indices: Tensor, values: Tensor, is_coalesced: bool) -> Tensor:
    return torch.sparse_coo_tensor(indices, values, model.shape, is_coalesced=is_coalesced, check_invariants=False)


def _coalesce(self: Tensor) -> Tensor:
    indices, values = self._indices(), self._values()
    flat = indices.new_zeros(indices.shape[1])
    for along, size in zip(indices, self.shape, strict=False):
        flat = flat * size + along
    distinct, places = flat.unique(return_inverse=True)
    sums = values.new_zeros((len(distinct), *values.shape[1:])).index_add_(0, places, values)
    return _like(self, indices.new_empty((len(indices), len(distinct))).index_copy_(1, places, indices), sums, True)


def _add(self: Tensor, other: Tensor, *, alpha: Any = 1) -> Tensor:
    if not other.is_sparse:
        raise RuntimeError("add(sparse, dense) is not supported; use add(dense, sparse)")
    if self.shape != other.shape:
        raise RuntimeError(f"add: the shapes {list(self.shape)} and {list(other.shape)} differ")
    added = other._values() if alpha == 1 else other._values() * alpha
    if self.is_sparse:
        indices = torch.cat([self._indices(), other._indices()], 1)
        return _coalesce(_like(self, indices, torch.cat([self._values(), added]), False))
    dtype = torch.promote_types(self.dtype, added.dtype)
    return self.to(dtype).index_put(tuple(other._indices()), added.to(dtype), accumulate=True)


def _add_in_place(self: Tensor, other: Tensor, *, alpha: Any = 1) -> Tensor:
    return self.copy_(_add(self, other, alpha=alpha))


def _to_dense(self: Tensor, dtype: torch.dtype | None = None, masked_grad: bool | None = None) -> Tensor:
    return _add(self._values().new_zeros(self.shape), self).to(dtype or self.dtype)


def _to_sparse(self: Tensor, sparse_dim: int | None = None, *, layout: Any = None, **options: Any) -> Tensor:
    if layout not in (None, torch.sparse_coo):
        compressed: Tensor = getattr(self, f"to_{str(layout).removeprefix('torch.')}")()
        return compressed
    dims = self.dim() - (options.get("dense_dim") or 0) if sparse_dim is None else sparse_dim
    indices = (self != 0)[..., None].flatten(dims).any(-1).nonzero().T.contiguous()
    return _like(self, indices, self[tuple(indices)] if dims else self[None][: indices.shape[1]].clone(), True)


for _name in _OF_ANY_DEVICE.split():
    _base, _, _overload = _name.partition(".")
    _op = getattr(getattr(_aten, _base), _overload or "default")
    _library.impl(_op, functools.partial(_op._op_dk, torch._C.DispatchKey.SparseCPU), "SparsePrivateUse1")
for _name, _kernel in {
    "_coalesce": _coalesce,
    "add.Tensor": _add,
    "add_.Tensor": _add_in_place,
    "_to_dense": _to_dense,
}.items():
    _library.impl(_name, _kernel, "SparsePrivateUse1")
for _name in ("_to_sparse", "_to_sparse.sparse_dim"):
    _library.impl(_name, _to_sparse, "PrivateUse1")
