"""The predicted time of operators that are only traced."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.fx.node import map_arg
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

from foothill._device import machine
from foothill._ops import calls

_costs = machine.settings.costs


def _call_seconds(op: Any, args: Sequence[Any], kwargs: Mapping[str, Any], result: Any) -> float | None:
    """None if the call is no launch."""
    if all(tensor.device.type == "cpu" for tensor in calls.tensors_in([args, result])):
        return None
    work = calls.work_of(op, args, kwargs, result)
    return None if work is None else _costs.price(work).seconds


def node_seconds(node: torch.fx.Node) -> float | None:
    """None if the node is no launch."""
    if not isinstance(node.target, torch._ops.OpOverload):
        return None
    args, kwargs = map_arg((node.args, node.kwargs), lambda given: given.meta.get("val"))
    return _call_seconds(node.target, args, kwargs, node.meta.get("val"))


class _Stopwatch(TorchDispatchMode):
    seconds = 0.0

    def __torch_dispatch__(self, op: Any, types: object, args: Any = (), kwargs: Any = None) -> Any:
        result = op(*args, **(kwargs or {}))
        self.seconds += _call_seconds(op, args, kwargs or {}, result) or 0.0
        return result


def rehearsed_seconds(work: Callable[[], object]) -> float:
    """Of the operators that `work` calls on meta tensors, whatever is tracing the caller."""
    with _disable_current_modes(), _Stopwatch() as stopwatch:
        work()
    return float(stopwatch.seconds)
