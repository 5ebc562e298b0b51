"""ATB's operators that are no attention and touch no cache."""

import torch
from torch import Tensor

from foothill._ops import kernels
from foothill._ops.atb.namespace import operator
from foothill._ops.registry import has_values, require


@operator(
    "_npu_rotary_embedding(Tensor positions, Tensor(a!) query, Tensor(b!) key, int head_size, Tensor cos_sin_cache, "
    "bool is_neox_style) -> ()"
)
def _npu_rotary_embedding(
    positions: Tensor, query: Tensor, key: Tensor, head_size: int, cos_sin_cache: Tensor, is_neox_style: bool
) -> None:
    """Rotates the query and the key in place, by each position's row of cosines and sines."""
    positions, size = positions.flatten(), cos_sin_cache.shape[-1]
    require(size <= head_size, "cos_sin_cache has rows of {} for heads of {}", size, head_size)
    if not has_values(query):
        return
    require(((positions >= 0) & (positions < len(cos_sin_cache))).all(), "a position is outside cos_sin_cache")
    kernels.native.touches_only(cos_sin_cache[0], positions * cos_sin_cache.stride(0))
    halves = cos_sin_cache[positions][:, None].chunk(2, -1)
    cos, sin = (torch.cat([half, half], -1) if is_neox_style else half.repeat_interleave(2, -1) for half in halves)
    for tensor in (query, key) if len(positions) else ():
        rotated = tensor.view(len(positions), -1, head_size)[..., :size]
        rotated.copy_(kernels.rotary(rotated, cos, sin, not is_neox_style))


@operator("_npu_matmul_add_fp32(Tensor x, Tensor weight, Tensor(a!) C) -> ()")
def _npu_matmul_add_fp32(x: Tensor, weight: Tensor, C: Tensor) -> None:
    """Adds x.T @ weight to C, which is float32."""
    require(C.dtype == torch.float32, "C must be float32, but is {}", C.dtype)
    product = kernels.matmul(x.mT, weight, None, torch.float32)
    require(product.shape == C.shape, "C must have shape {}, but has {}", product.shape, C.shape)
    C.add_(product)


@operator("_npu_group_topk(Tensor self, int k=0, int group_num=1, int n=1) -> ()")
def _npu_group_topk(self: Tensor, k: int, group_num: int, n: int) -> None:
    """Zeroes all but the k best groups of each row, in place. A group counts as the sum of its n largest scores."""
    require(
        self.dim() == 2 and 1 <= k <= group_num and self.shape[1] % group_num == 0,
        "cannot keep {} of {} groups of scores of shape {}",
        *(k, group_num, self.shape),
    )
    groups = torch.unflatten(self, 1, (group_num, -1))
    order = groups.float().topk(n).values.sum(-1).argsort(dim=-1, descending=True, stable=True)
    groups.masked_fill_(torch.ones_like(order, dtype=torch.bool).scatter_(1, order[:, :k], False)[..., None], 0)
