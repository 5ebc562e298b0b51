"""Reusing a block's result from an earlier denoising step."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree

from foothill._device import pitfalls


class CacheError(RuntimeError):
    """A block did not return one tensor for each hidden state."""

    def __init__(self, outputs: Sequence[object]) -> None:
        kinds = ", ".join(type(output).__name__ for output in outputs)
        super().__init__(f"A cached block must return one or two tensors, but returned ({kinds}).")
        self.are_tensors = all(isinstance(output, Tensor) for output in outputs)
        self.count = len(outputs)


@dataclasses.dataclass(frozen=True)
class Schedule:
    blocks: int
    steps: int
    first_step: int
    last_step: int
    interval: int

    def reuses(self, step: int) -> bool:
        return self.first_step < step <= self.last_step and (step - self.first_step) % self.interval != 0

    def stores(self, step: int) -> bool:
        return not self.reuses(step) and self.reuses(step + 1)


def _with_version(tensor: Tensor) -> Tensor:
    """A tensor of inference mode does not count its changes, but an ordinary one on the same memory does."""
    if not tensor.is_inference() or type(tensor) is not Tensor:
        return tensor
    with torch.inference_mode(False):
        twin = torch.empty(0, dtype=tensor.dtype, device=tensor.device)
        return twin.set_(tensor.untyped_storage(), tensor.storage_offset(), tensor.shape, tensor.stride())


def _tensors(value: object) -> list[Tensor]:
    return [leaf for leaf in _pytree.tree_leaves(value) if isinstance(leaf, Tensor)]


class _Kept:
    """A value held by reference, as on the device, and watched for changes."""

    def __init__(self, value: Any) -> None:
        is_inference = any(tensor.is_inference() for tensor in _tensors(value))
        self.value = _pytree.tree_map_only(Tensor, _with_version, value) if is_inference else value
        self._versions = self._count()

    def _count(self) -> list[int]:
        return [tensor._version for tensor in _tensors(self.value) if not tensor.is_inference()]

    def take(self, call: str, what: str) -> Any:
        if self._count() != self._versions:
            pitfalls.note("cached-tensor-changed", call, f"{what} was changed in place after it was cached")
        return self.value


class StepCache:
    """Knows its step and block by counting calls. `call` names it in findings."""

    def __init__(self, schedule: Schedule, call: str) -> None:
        self.schedule = schedule
        self.hits = self.misses = 0
        self._call = call
        self.restart()

    def restart(self) -> None:
        self.step = self.block = 0
        self._callers: dict[int, tuple[object, list[torch.Size]]] = {}
        self._kept: dict[int, _Kept] = {}

    def _check_place(self, function: Callable[..., Any], arguments: object) -> None:
        """A block's module and shapes are the same in every step, unless the count has slipped."""
        module = getattr(function, "__self__", function)
        caller = id(module) if isinstance(module, torch.nn.Module) else None, [t.shape for t in _tensors(arguments)]
        known = self._callers.setdefault(self.block, caller)
        if caller != known:
            what = "another module" if caller[0] != known[0] else "inputs of other shapes"
            pitfalls.note("cache-out-of-step", self._call, f"block {self.block} has {what} than in the first step")

    def _advance(self) -> None:
        self.step, self.block = divmod(self.step * self.schedule.blocks + self.block + 1, self.schedule.blocks)
        if self.step == self.schedule.steps:
            self.restart()


class ResultCache(StepCache):
    """Keeps what each block returned."""

    def __call__(self, function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        self._check_place(function, (args, kwargs))
        if self.schedule.reuses(self.step):
            self.hits += 1
            result = self._kept[self.block].take(self._call, "a block's result")
        else:
            self.misses += 1
            result = function(*args, **kwargs)
            self._kept.pop(self.block, None)
            if self.schedule.stores(self.step):
                self._kept[self.block] = _Kept(result)
                result = self._kept[self.block].value
        self._advance()
        return result


class DeltaCache(StepCache):
    """Keeps what a range of blocks added to the hidden states, which are the blocks' first arguments."""

    def __init__(self, schedule: Schedule, call: str, blocks: range) -> None:
        super().__init__(schedule, call)
        self._blocks = blocks

    def restart(self) -> None:
        super().restart()
        self._deltas: list[Tensor] = []

    def __call__(self, function: Callable[..., Any], states: list[Tensor], args: Sequence[Any], kwargs: Any) -> Any:
        self._check_place(function, states)
        first, last = self._blocks[0], self._blocks[-1]
        if self.block in self._blocks and self.schedule.reuses(self.step):
            self.hits += 1
            states = states[: len(self._deltas)]
            if self.block == first:
                states = [state + delta for state, delta in zip(states, self._deltas, strict=True)]
            result = states[0] if len(states) == 1 else tuple(states)
        else:
            self.misses += 1
            stores = self.schedule.stores(self.step)
            if stores and self.block == first:
                self._kept[first] = _Kept(states)
                states = self._kept[first].value
            result = function(*states, *args, **kwargs)
            if stores and self.block == last:
                self._store(self._kept.pop(first).take(self._call, "the input of the first cached block"), result)
        self._advance()
        return result

    def _store(self, inputs: list[Tensor], result: Any) -> None:
        outputs = list(result) if isinstance(result, tuple | list) else [result]
        if not 0 < len(outputs) <= len(inputs) or not all(isinstance(output, Tensor) for output in outputs):
            raise CacheError(outputs)
        self._deltas = [output - given for output, given in zip(outputs, inputs, strict=False)]
