"""Attention over the best blocks, plus linear attention over all keys."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from foothill._diffusion.rain_fusion import pooled
from foothill._install.environment import skips_values
from foothill._ops.blocks import band_of_blocks
from foothill._ops.mindiesd import ops
from mindiesd._checks import check_choice, check_dims
from mindiesd.layers._custom_ops import A5_PRECISION, block_sparse_attention
from mindiesd.utils import ParametersInvalid
from mindiesd.utils.get_platform import is_a5_device

_FEATURE_MAPS: dict[str, Callable[[Tensor], Tensor]] = {
    "softmax": lambda x: x.softmax(-1),
    "elu": lambda x: functional.elu(x) + 1,
    "relu": functional.relu,
}


def _resolve_sparse_attn_backend(head_dim: int, blkq: int, blkk: int) -> str:
    if head_dim in (64, 128) and min(blkq, blkk) > 0 and blkk % 128 == 0:
        return "ascendc"
    if head_dim in (16, 32, 64, 128) and {blkq, blkk} <= {64, 128}:
        return "triton"
    raise ParametersInvalid(
        f"No kernel takes head_dim={head_dim}, BLKQ={blkq} and BLKK={blkk}. Blocks must be positive; ascendc takes "
        "head_dim 64 or 128 with BLKK a multiple of 128, and triton 16, 32, 64 or 128 with blocks of 64 or 128."
    )


def get_block_map(
    q: Tensor, k: Tensor, topk_ratio: float, BLKQ: int = 64, BLKK: int = 64
) -> tuple[Tensor, Tensor, int]:
    """For each block of queries, the marks and the numbers of its best blocks of keys; and how many those are."""
    scores = pooled(q, BLKQ) @ pooled(k - k.mean(2, keepdim=True), BLKK).mT
    count = min(scores.shape[3], int(topk_ratio * scores.shape[3]))
    best = scores.topk(count, sorted=False).indices
    marks = torch.zeros_like(scores, dtype=torch.int8).scatter_(-1, best, 1)
    if skips_values():  # the choice is still made and priced, but says nothing
        marks = band_of_blocks(best.new_full((1,), count), marks.shape[3]).expand_as(marks)
    return marks, best, count


class SparseLinearAttention(nn.Module):
    """Inputs are [batch, heads, sequence, size]. Queries and keys have one feature map, whether it is tied or not."""

    def __init__(
        self,
        head_dim: int,
        topk: float,
        feature_map: str = "softmax",
        BLKQ: int = 64,
        BLKK: int = 64,
        use_bf16: bool = True,
        tie_feature_map_qk: bool = True,
        inner_precise: int | None = None,
    ) -> None:
        super().__init__()
        _resolve_sparse_attn_backend(head_dim, BLKQ, BLKK)
        if feature_map not in _FEATURE_MAPS:
            raise NotImplementedError(f"feature_map must be one of {list(_FEATURE_MAPS)}, but is {feature_map!r}.")
        self.topk, self.BLKQ, self.BLKK, self.inner_precise = topk, BLKQ, BLKK, inner_precise
        self.dtype = torch.bfloat16 if use_bf16 else torch.float16
        self.feature_map_q = self.feature_map_k = _FEATURE_MAPS[feature_map]
        self.proj_l = nn.Linear(head_dim, head_dim, dtype=torch.float32)
        self.init_weights_()

    def init_weights_(self) -> None:
        for parameter in self.proj_l.parameters():
            nn.init.zeros_(parameter)

    def _sparse(self, q: Tensor, k: Tensor, v: Tensor, marks: Tensor) -> Any:
        block, scale = [self.BLKQ, self.BLKK], q.shape[3] ** -0.5
        if _resolve_sparse_attn_backend(q.shape[3], *block) == "triton":
            return ops.triton_sparse_attention(q, k, v, marks, block, scale)
        choices = (A5_PRECISION,) if is_a5_device() else (0,) if self.dtype == torch.bfloat16 else (0, 1)
        precise = choices[0] if self.inner_precise is None else self.inner_precise
        check_choice(choices, inner_precise=precise)
        options = {"num_key_value_heads": k.shape[1], "scale_value": scale, "inner_precise": precise}
        return block_sparse_attention(query=q, key=k, value=v, block_sparse_mask=marks, block_shape=block, **options)[0]

    def forward(self, q: Tensor, k: Tensor, v: Tensor, return_sparsity: bool = False) -> Any:
        check_dims((4,), q=q, k=k, v=v)
        if q.shape[3] != self.proj_l.in_features:
            raise ParametersInvalid(f"q must have head_dim={self.proj_l.in_features}, but has shape {list(q.shape)}.")
        if q.device.type != "npu":
            raise ParametersInvalid(f"q, k and v must be on the NPU, but are on the device {q.device}.")
        dtype, (marks, _, count) = q.dtype, get_block_map(q, k, self.topk, self.BLKQ, self.BLKK)
        q, k, v = (tensor.contiguous().to(self.dtype) for tensor in (q, k, v))
        sparse = self._sparse(q, k, v, marks)
        q, k = self.feature_map_q(q).to(self.dtype), self.feature_map_k(k).to(self.dtype)
        linear = q @ (k.mT @ v) / (1e-5 + (q * k.sum(2, keepdim=True)).sum(3, keepdim=True))
        with torch.autocast("npu", self.dtype):
            output = (sparse + self.proj_l(linear)).to(dtype)
        return (output, count / marks.shape[3]) if return_sparsity else output
