"""Matrix products, alone and with a collective."""

from typing import Any

import torch
from torch.distributed.tensor import DTensor, Partial, Placement, Replicate, Shard
from torch.distributed.tensor.experimental import register_sharding

from foothill._ops.npu.namespace import ops
from foothill._ops.sharding.axes import Splits, handles, lettered, local, mesh_of, on_shards

_aten: Any = torch.ops.aten
_Choice = tuple[Placement, Placement, Placement]  # of a product, and of its two sides


def _choices(left: Any, right: Any) -> list[_Choice]:
    found: list[_Choice] = [(Replicate(), Replicate(), Replicate())]
    if left.ndim >= 2 and right.ndim == 2:
        last = left.ndim - 1
        found += [(Shard(axis), Shard(axis), Replicate()) for axis in range(last)]
        found += [(Shard(last), Replicate(), Shard(1)), (Partial(), Shard(last), Shard(0))]
    return found


# Under autograd a matmul falls apart into mm and bmm before DTensor sees it. Plugins look these two up all the same.
@register_sharding(_aten.matmul.default)
def _matmul(left: Any, right: Any) -> list[Any]:
    return [([product], sides) for product, *sides in _choices(left, right)]


@register_sharding(_aten.matmul_backward.default)
def _matmul_backward(_: Any, left: Any, right: Any, _mask: Any) -> list[Any]:
    return [
        (
            [Partial() if side.is_replicate() and product.is_shard() else side for side in sides],
            [Replicate() if product.is_partial() else product, *sides, None],
        )
        for product, *sides in _choices(left, right)
    ]


@handles(ops.npu_grouped_matmul_add_)
def _grouped_matmul_add(op: Any, call: Any) -> Any:
    # In place, so the sum's own layout decides.
    axes = lettered(call.self, *range(call.self.dim() - 1))
    placements = call.self.placements
    if not all(each.is_replicate() or each == Shard(call.self.dim() - 1) for each in placements):
        raise RuntimeError(f"{op}: the sum may be sharded only along its last axis, but has {placements}")
    weight = "." + axes[-1]
    call.weight = call.weight.redistribute(placements=[Shard(1) if each.is_shard() else each for each in placements])
    on_shards(op, call, Splits({"self": axes, "weight": weight}, [axes]))
    return call.self


def _with_collective(op: Any, call: Any, arguments: dict[str, Placement], *results: Placement) -> Any:
    mesh = mesh_of(call)
    if mesh.ndim != 1:
        raise NotImplementedError(f"foothill does not support {op} on a mesh of {mesh.ndim} dimensions")
    found = op(**{name: local(op, each, mesh, [arguments.get(name, Replicate())]) for name, each in vars(call).items()})
    if not isinstance(found, tuple):
        return DTensor.from_local(found, mesh, results)
    return tuple(DTensor.from_local(each, mesh, [placement]) for each, placement in zip(found, results, strict=True))


@handles(ops.npu_all_gather_base_mm)
def _gather_and_multiply(op: Any, call: Any) -> Any:
    arguments: dict[str, Placement] = {"self": Shard(0), "x1_scale": Shard(0)}
    if is_split := Shard(1) in getattr(call.x2, "placements", ()):
        arguments |= {"x2": Shard(1), "bias": Shard(0), "x2_scale": Shard(1)}
    return _with_collective(op, call, arguments, Shard(1) if is_split else Replicate(), Replicate())


@handles(ops.npu_mm_reduce_scatter_base)
def _multiply_and_scatter(op: Any, call: Any) -> Any:
    arguments: dict[str, Placement] = dict.fromkeys(("self", "x1_scale"), Shard(1))
    return _with_collective(op, call, arguments | dict.fromkeys(("x2", "bias", "x2_scale"), Shard(0)), Shard(0))
