"""Tells the device which of its blocks are weights, gradients and the optimizer's."""

import gc
import weakref
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch.utils import _pytree

from foothill import _core

_WEIGHTS, _GRADIENTS, _OPTIMIZER = range(3)  # as src/timeline/occupancy.h numbers them
_ZERO_3 = "DeepSpeedZeroOptimizer_Stage3"  # it keeps the gradients apart from their weights
_FIRST_STEPS = 3
_MOST_SEARCHES = 4


def _plain(things: Iterable[object]) -> list[torch.Tensor]:
    local = (getattr(each, "_local_tensor", each) for each in things)
    return [each for each in local if type(each) in (torch.Tensor, torch.nn.Parameter)]  # type: ignore[misc]


def _of_each(tensors: Iterable[torch.Tensor], *names: str) -> Iterator[object]:
    return (getattr(tensor, name, None) for tensor in tensors if tensor.is_leaf for name in names)


class Roles:
    def __init__(self, machine: _core.Machine, backend: Any) -> None:
        self._machine, self._backend = machine, backend
        self._holders: list[weakref.ref[Any]] = []
        self._seen: weakref.WeakSet[torch.optim.Optimizer] = weakref.WeakSet()
        self._searches = 0
        self._peak = self._step = 0

    def _all(self, kind: type) -> list[Any]:
        return [holder for reference in self._holders if isinstance(holder := reference(), kind)]

    def _search(self) -> None:
        self._searches += 1
        kinds = torch.nn.Module, torch.optim.Optimizer
        found = (each for each in gc.get_objects() if issubclass(type(each), kinds) or type(each).__name__ == _ZERO_3)
        self._holders = list(map(weakref.ref, found))

    def _tell(self) -> None:
        optimizers = self._all(torch.optim.Optimizer)
        states = [vars(each).get("state", {}) for each in optimizers]
        groups = [group for each in optimizers for group in vars(each).get("param_groups", ())]
        stepped = [each for held in (*states, *(group["params"] for group in groups)) for each in held]
        stepped = [each for each in stepped if isinstance(each, torch.Tensor)]
        modules = self._all(torch.nn.Module)
        weights = [
            each for module in modules for each in vars(module).get("_parameters", {}).values() if each is not None
        ]
        zero_3 = [each for each in self._all(object) if type(each).__name__ == _ZERO_3]
        # An optimizer that lacks the model's own parameters has copies of them.
        has_copies = not {id(each) for each in weights if each.requires_grad} <= set(map(id, stepped))
        for role, tensors in (
            (_OPTIMIZER, _pytree.tree_leaves([list(state.values()) for state in states])),
            (_OPTIMIZER if has_copies else _WEIGHTS, stepped),
            (_GRADIENTS, _of_each([*weights, *stepped], "grad", "main_grad", "grad_accum")),
            (_GRADIENTS, [getattr(each, "grad_partitions_flat_buffer", None) for each in zero_3]),
            (_WEIGHTS, [*weights, *_of_each(weights, "ds_tensor")]),
        ):
            self._backend.recast(_plain(tensors), role)
        self._peak = self._machine.peak_bytes()

    def end_step(self, optimizer: torch.optim.Optimizer, step: int) -> None:
        """Only a new peak needs them, once the job has settled."""
        if is_new := optimizer not in self._seen and self._searches < _MOST_SEARCHES:
            self._seen.add(optimizer)
            self._search()
        if is_new or step <= _FIRST_STEPS or step == self._step or self._machine.peak_bytes() > self._peak:
            self._step = step
            self._machine.age_blocks(step)
            self._tell()

    def end(self, has_failed: bool) -> None:
        if not self._searches and self._machine.launches() and (has_failed or self._machine.has_trained()):
            self._search()
        if self._searches:
            self._tell()
