from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from foothill._device import pitfalls
from foothill._ops import caches, kernels
from foothill._ops.npu.namespace import gradient_of, operator, ops
from foothill._ops.registry import Gradients, follows_device, has_values, require, series, trap, unbuilt

LARGEST_HEAD = 896  # of npu_rotary_mul, on A2 and A3


def _is_interleaved(rotary_mode: str) -> bool:
    unbuilt(rotary_mode=rotary_mode not in ("half", "interleave"))
    return rotary_mode == "interleave"


def rotated(x: Tensor, rotary_mode: str, matrix: Tensor | None = None) -> Tensor:
    if matrix is not None:
        return x @ matrix.float()
    first, second = x.unflatten(-1, (-1, 2)).unbind(-1) if _is_interleaved(rotary_mode) else x.chunk(2, -1)
    return torch.stack([-second, first], -1 if _is_interleaved(rotary_mode) else -2).flatten(-2)


def rotate_pairs_to_halves(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    return kernels.rotary(torch.cat([x[..., 0::2], x[..., 1::2]], -1), cos, sin, False)


def _as_applied(x: Tensor, table: Tensor) -> Tensor:
    return table.to(x.dtype) if follows_device() else table


@operator("npu_rotary_mul(Tensor self, Tensor r1, Tensor r2, str rotary_mode='half', Tensor? rotate=None) -> Tensor")
def npu_rotary_mul(self: Tensor, r1: Tensor, r2: Tensor, rotary_mode: str, rotate: Tensor | None) -> Tensor:
    """Rotates halves or neighbours, or by a matrix, which has no gradient. cos and sin are first cast to x's dtype."""
    shapes = self.shape, r1.shape, r2.shape
    require(all(len(shape) in (3, 4) for shape in shapes), "x {}, cos {} and sin {} must be 3-D or 4-D", *shapes)
    require(
        series() == "A5" or self.shape[-1] <= LARGEST_HEAD, "the head size of {} is over {}", self.shape, LARGEST_HEAD
    )
    cos, sin = _as_applied(self, r1), _as_applied(self, r2)
    if rotate is not None:
        x = self.float()
        return self.new_empty(self.shape).copy_(x * cos + rotated(x, rotary_mode, rotate) * sin)
    trap(
        "unlisted-argument",
        "npu_rotary_mul",
        lambda: _is_interleaved(rotary_mode) and series() != "A5" and sum(size != 1 for size in cos.shape[:-1]) > 1,
        "in the mode interleave, cos and sin do not broadcast over both the batch and the heads",
    )
    return kernels.rotary(self, cos, sin, _is_interleaved(rotary_mode))


@operator(
    "npu_rotary_mul_backward(Tensor grad, Tensor self, Tensor r1, Tensor r2, str rotary_mode='half') "
    "-> (Tensor, Tensor, Tensor)"
)
def npu_rotary_mul_backward(
    grad: Tensor, self: Tensor, r1: Tensor, r2: Tensor, rotary_mode: str
) -> tuple[Tensor, Tensor, Tensor]:
    """The gradients of `npu_rotary_mul`."""
    upstream, x = grad.float().contiguous(), self.float()
    cos, sin = _as_applied(self, r1), _as_applied(self, r2)
    to_cos, to_sin = (upstream * x).sum_to_size(r1.shape), (upstream * rotated(x, rotary_mode)).sum_to_size(r2.shape)
    # A rotation's transpose is its negative.
    return (
        (upstream * cos - rotated(upstream * sin, rotary_mode)).to(self.dtype),
        to_cos.to(cos.dtype),
        to_sin.to(sin.dtype),
    )


@gradient_of(npu_rotary_mul)
def _(call: Any, upstream: Tensor) -> Gradients:
    if call.rotate is not None:  # the device's backward kernel knows nothing of it
        pitfalls.note("no-gradient", "npu::npu_rotary_mul")
        return {}
    found = ops.npu_rotary_mul_backward(upstream, call.self, call.r1, call.r2, call.rotary_mode)
    return dict(zip(("self", "r1", "r2"), found, strict=True))


@operator("npu_interleave_rope(Tensor x, Tensor cos, Tensor sin) -> Tensor")
def npu_interleave_rope(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """Rotates neighbours, and gives the first of each pair in the first half."""
    require(x.dim() == 4 and x.shape[3] % 2 == 0, "x must be [batch, heads, sequence, 64], but has shape {}", x.shape)
    trap("head-size", "npu_interleave_rope", lambda: x.shape[3] != 64)
    return rotate_pairs_to_halves(x, cos, sin)


@operator(
    "npu_apply_rotary_pos_emb(Tensor query, Tensor key, Tensor cos, Tensor sin, str layout='BSND', "
    "str rotary_mode='half') -> (Tensor, Tensor)"
)
def npu_apply_rotary_pos_emb(
    query: Tensor, key: Tensor, cos: Tensor, sin: Tensor, layout: str, rotary_mode: str
) -> tuple[Tensor, Tensor]:
    """Rotates halves or neighbours of a query and a key. It writes in place, though its schema does not say so."""
    unbuilt(layout=layout not in ("BSND", "SBND", "BNSD", "TND", "BSH"))
    if series() != "A5":
        trap("head-size", "npu_apply_rotary_pos_emb", lambda: query.shape[-1] not in (64, 128))
        is_listed = rotary_mode == "half" and layout in ("BSND", "TND")
        trap("unlisted-argument", "npu_apply_rotary_pos_emb", lambda: not is_listed, f"{rotary_mode} in {layout}")
    turned = [kernels.rotary(tensor, cos, sin, _is_interleaved(rotary_mode)) for tensor in (query, key)]
    return query.copy_(turned[0]), key.copy_(turned[1])


def _axes(sections: Sequence[int], cache_mode: str | None) -> list[int]:
    """For each pair of a head, the row of positions that turns it."""
    unbuilt(cache_mode=cache_mode not in (None, "default", "interleave"))
    if cache_mode != "interleave":
        return [axis for axis, size in enumerate(sections) for _ in range(size)]
    turns = [divmod(pair, len(sections)) for pair in range(sum(sections))]
    return [axis if turn < sections[axis] else 0 for turn, axis in turns]


@operator(
    "npu_mrope(Tensor positions, Tensor query, Tensor key, Tensor cos_sin_cache, int head_size, *, "
    "int[]? mrope_section=None, str? rotary_mode='half', str? cache_mode='default') -> (Tensor, Tensor)"
)
def npu_mrope(
    positions: Tensor,
    query: Tensor,
    key: Tensor,
    cos_sin_cache: Tensor,
    head_size: int,
    mrope_section: Sequence[int] | None,
    rotary_mode: str | None,
    cache_mode: str | None,
) -> tuple[Tensor, ...]:
    """Rotates the start of each head by a table's rows. With 2-D positions, each `mrope_section` has a row."""
    require(query.dim() == key.dim() == cos_sin_cache.dim() == 2, "query, key and cos_sin_cache must be 2-D")
    size, interleaved = cos_sin_cache.shape[1], _is_interleaved(rotary_mode or "half")
    sections = mrope_section if mrope_section and any(mrope_section) and positions.dim() > 1 else [size // 2]
    require(2 * sum(sections) == size <= head_size, "sections {} do not fit a table of width {}", sections, size)
    wanted = (len(sections), query.shape[0])
    require(positions.numel() == wanted[0] * wanted[1], "positions {} must be {}", positions.shape, list(wanted))
    if not has_values(query) or query.shape[0] == 0:
        return query.new_empty(query.shape), key.new_empty(key.shape)
    caches.touch(cos_sin_cache, [positions.long()], "positions")
    rows = positions.reshape(wanted)[_axes(sections, cache_mode)].T[:, None]
    halves = (table[rows, torch.arange(size // 2)] for table in cos_sin_cache.chunk(2, 1))
    cos, sin = (torch.stack([table, table], -1 if interleaved else -2).flatten(-2) for table in halves)
    heads = (each.unflatten(1, (-1, head_size)) for each in (query, key))
    return tuple(
        torch.cat([kernels.rotary(x[..., :size], cos, sin, interleaved), x[..., size:]], -1).flatten(1) for x in heads
    )
