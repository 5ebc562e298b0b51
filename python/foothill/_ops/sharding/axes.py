"""Runs an operator on shards, given which axes of its tensors are the same axis and may be split."""

import collections
import dataclasses
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.distributed.tensor import DTensor, Partial, Placement, Replicate, Shard

# A letter for each axis of a tensor, or a dot for one that stays whole.
Axes = str


@dataclasses.dataclass(frozen=True)
class Splits:
    # By argument. The first that is sharded along a lettered axis decides. The others are replicated.
    arguments: Mapping[str, Axes]
    # A result without the split axis is a partial sum. None, or no entry, is one that all ranks have alike.
    results: Sequence[Axes | None]
    # What each letter's split must divide, besides the axes; and the arguments that it divides.
    multiples: Mapping[str, int] = dataclasses.field(default_factory=dict)
    counts: Mapping[str, str] = dataclasses.field(default_factory=dict)


def lettered(tensor: Tensor, *whole: int) -> Axes:
    kept = {axis % tensor.dim() for axis in whole}
    return "".join("." if axis in kept else chr(ord("a") + axis) for axis in range(tensor.dim()))


def broadcast(tensor: Tensor | None, axes: Axes) -> Axes:
    """Of a tensor that is broadcast against one with these."""
    sizes = () if tensor is None else tensor.shape
    return "".join("." if size == 1 else letter for size, letter in zip(sizes[::-1], axes[::-1], strict=False))[::-1]


def mesh_of(call: Any) -> Any:
    return next(each.device_mesh for each in vars(call).values() if isinstance(each, DTensor))


def local(op: Any, value: Any, mesh: Any, placements: Sequence[Placement]) -> Any:
    if not isinstance(value, Tensor):
        return value
    if not isinstance(value, DTensor):
        if value.numel() <= 1 or value.device.type != mesh.device_type:
            return value
        if not DTensor._op_dispatcher._allow_implicit_replication:
            raise RuntimeError(f"{op}: got mixed torch.Tensor and DTensor; convert each tensor to a DTensor first")
        value = DTensor.from_local(value, mesh, [Replicate()] * mesh.ndim)
    found = (
        value._local_tensor
        if value.placements == tuple(placements)
        else value.redistribute(mesh, placements)._local_tensor
    )
    return found.wait() if hasattr(found, "wait") else found


def _chosen(call: Any, splits: Splits, mesh: Any) -> tuple[list[str | None], Mapping[str, int]]:
    """The letter that each dimension of the mesh splits, and into how many parts each letter goes."""
    tensors = [
        (tensor, axes) for name, axes in splits.arguments.items() if (tensor := getattr(call, name, None)) is not None
    ]
    chosen: list[str | None] = []
    parts: dict[str, int] = collections.defaultdict(lambda: 1)

    def is_even(letter: str, count: int) -> bool:
        sizes = [
            size for tensor, axes in tensors for size, own in zip(tensor.shape, axes, strict=False) if own == letter
        ]
        return letter != "." and all(size % count == 0 for size in (*sizes, splits.multiples.get(letter, 0)))

    for dimension, size in enumerate(mesh.shape):
        held = [(tensor.placements[dimension], axes) for tensor, axes in tensors if isinstance(tensor, DTensor)]
        letters = (axes[placement.dim] for placement, axes in held if type(placement) is Shard)
        chosen.append(letter := next((each for each in letters if is_even(each, parts[each] * size)), None))
        if letter:
            parts[letter] *= size
    return chosen, parts


def on_shards(op: Any, call: Any, splits: Splits, run: Callable[..., Any] | None = None) -> Any:
    mesh = mesh_of(call)
    chosen, parts = _chosen(call, splits, mesh)

    def placed(axes: Axes | None, otherwise: Placement) -> list[Placement]:
        if axes is None:
            return [Replicate()] * mesh.ndim
        return [Replicate() if not each else Shard(axes.index(each)) if each in axes else otherwise for each in chosen]

    def whole(index: int, result: Any) -> Any:
        if not isinstance(result, Tensor) or result.device.type != mesh.device_type:
            return result
        axes = splits.results[index] if index < len(splits.results) else None
        return DTensor.from_local(result, mesh, placed(axes if len(axes or "") == result.dim() else None, Partial()))

    given = {
        name: local(op, each, mesh, placed(splits.arguments.get(name), Replicate()))
        for name, each in vars(call).items()
    }
    given |= {name: given[name] // parts[letter] for name, letter in splits.counts.items()}
    results = (run or op)(**given)
    return tuple(map(whole, range(len(results)), results)) if isinstance(results, tuple) else whole(0, results)


def handles(*ops: Any) -> Callable[[Callable[[Any, Any], Any]], Callable[[Any, Any], Any]]:
    """The function gets the operator, and its arguments as attributes."""

    def register(function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
        def handler(op: Any, arguments: Sequence[Any], keywords: dict[str, Any]) -> Any:
            defaults = {each.name: each.default_value for each in op._schema.arguments}
            with torch.no_grad():
                return function(
                    op, types.SimpleNamespace(**defaults | dict(zip(defaults, arguments, strict=False)) | keywords)
                )

        DTensor._op_dispatcher._custom_op_handlers.update(dict.fromkeys((op.default for op in ops), handler))
        return function

    return register


def split_as(*ops: Any) -> Callable[[Callable[[Any], Splits]], Callable[[Any], Splits]]:
    def register(rule: Callable[[Any], Splits]) -> Callable[[Any], Splits]:
        handles(*ops)(lambda op, call: on_shards(op, call, rule(call)))
        return rule

    return register
