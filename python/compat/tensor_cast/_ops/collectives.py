from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from torch import Tensor

from foothill import _core
from foothill._core import Collective
from foothill._ops import calls
from tensor_cast._ops.library import define, work_as


class Exchange(NamedTuple):
    collective: Collective
    whole_bytes: float  # as the cost model counts them
    ranks: Sequence[int]
    statistics: dict[str, float]


def _place(rank: int, rank_group: Sequence[int]) -> int:
    if rank not in rank_group:
        raise ValueError(f"rank {rank} is not in rank_group {list(rank_group)}")
    return rank_group.index(rank)


def _resized(x: Tensor, dim: int, size: int) -> Tensor:
    shape = list(x.shape)
    shape[dim] = size
    return x.new_zeros(shape)


def _scattered(x: Tensor, dim: int, _rank: int, rank_group: Sequence[int]) -> Tensor:
    if x.shape[dim] % len(rank_group):
        raise ValueError(f"reduce_scatter: {len(rank_group)} ranks do not divide dimension {dim} of {list(x.shape)}")
    return _resized(x, dim, x.shape[dim] // len(rank_group))


def _exchange(collective: Collective, whole: Tensor, given: Tensor, rank_group: Sequence[int]) -> Exchange:
    return Exchange(collective, calls.bytes_in(whole), rank_group, {"message_size_bytes": calls.bytes_in(given)})


def _all_to_all(_out: Tensor, x: Tensor, received: list[int], sent: list[int], rank: int, group: list[int]) -> Exchange:
    own, row_bytes = _place(rank, group), x.shape[1:].numel() * calls.item_bytes(x.dtype)
    out, back = (row_bytes * (sum(rows) - rows[own]) for rows in (sent, received))
    statistics = {"message_size_bytes": max(out, back), "total_bytes_sent": out, "total_bytes_received": back}
    return Exchange(Collective.all_to_all, max(out, back) * len(group) / max(1, len(group) - 1), group, statistics)


def _product(out: Tensor, mat1: Tensor, mat2: Tensor, *_: object) -> _core.Work:
    rows, bits = out.shape[:-1].numel(), 8 * mat2.element_size()
    return _core.matmul_work(1, rows, mat2.shape[0], mat2.shape[1], calls.dtype_name(mat1.dtype), bits)


_GROUP = "int rank, int[] rank_group) -> Tensor"
_MOVES = work_as("aten::clone")

# Each takes the result, and then the arguments.
EXCHANGES: dict[Any, Callable[..., Exchange]] = {
    define(f"all_reduce(Tensor x, {_GROUP}", lambda x, *_: x.new_zeros(x.shape), _MOVES): (
        lambda out, x, rank, group: _exchange(Collective.all_reduce, x, x, group)
    ),
    define(
        f"all_gather(Tensor x, int dim, {_GROUP}",
        lambda x, dim, rank, group: _resized(x, dim, x.shape[dim] * len(group)),
        _MOVES,
    ): lambda out, x, dim, rank, group: _exchange(Collective.all_gather, out, x, group),
    define(f"reduce_scatter(Tensor x, int dim, {_GROUP}", _scattered, _MOVES): (
        lambda out, x, dim, rank, group: _exchange(Collective.reduce_scatter, x, x, group)
    ),
    define(
        f"all_to_all(Tensor x, int[] output_split_sizes, int[] input_split_sizes, {_GROUP}",
        lambda x, received, *_: _resized(x, 0, sum(received)),
        _MOVES,
    ): _all_to_all,
    define(
        f"matmul_all_reduce(Tensor mat1, Tensor mat2, Tensor? bias, {_GROUP}",
        lambda mat1, mat2, *_: _resized(mat1, -1, mat2.shape[1]),
        _product,
    ): lambda out, mat1, mat2, bias, rank, group: _exchange(Collective.all_reduce, out, out, group),
}
