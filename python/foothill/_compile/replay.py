"""Runs a compiled function as a captured NPU graph."""

import dataclasses
import warnings
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import torch
from torch.multiprocessing.reductions import StorageWeakRef

from foothill._ops.formats import get_npu_format, set_format

# Each holds its own memory, so a function that sees ever new shapes goes back to eager.
_MAX_GRAPHS = 64


def _stays_put(tensor: torch.Tensor) -> bool:
    """Parameters, buffers and mark_static_address tensors are captured where they are."""
    return isinstance(tensor, torch.nn.Parameter) or getattr(tensor, "_dynamo_static_input_type", None) is not None


def _signature(value: object) -> Hashable:
    if not isinstance(value, torch.Tensor):
        return value
    if value.device.type != "npu":
        return value.item() if value.dim() == 0 else None  # a scalar on the host is fixed at capture
    place = (StorageWeakRef(value.untyped_storage()), value.data_ptr()) if _stays_put(value) else None
    return value.shape, value.stride(), value.dtype, value.device, get_npu_format(value), place


def _empty_like(tensor: torch.Tensor) -> torch.Tensor:
    made = torch.empty_like(tensor)
    if (label := get_npu_format(tensor)).is_internal:
        set_format(made, label)
    return made


def _borrowed(tensor: torch.Tensor) -> torch.Tensor:
    """The same memory, with a count of mutations of its own."""
    twin = torch.empty(0, dtype=tensor.dtype, device=tensor.device)
    return twin.set_(tensor.untyped_storage(), tensor.storage_offset(), tensor.shape, tensor.stride())


def _copy(targets: Sequence[torch.Tensor], sources: Sequence[torch.Tensor]) -> None:
    if pairs := [pair for pair in zip(targets, sources, strict=True) if pair[0].data_ptr() != pair[1].data_ptr()]:
        torch._foreach_copy_([target for target, _ in pairs], [source for _, source in pairs])


def _storage(tensor: torch.Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


@dataclasses.dataclass
class _Capture:
    graph: Any
    inputs: dict[int, torch.Tensor]  # by position, those that are copied in
    mutated: list[int]
    outputs: Sequence[object]
    copy_outputs: bool

    def __call__(self, arguments: Sequence[Any]) -> list[object]:
        _copy(list(self.inputs.values()), [arguments[position] for position in self.inputs])
        self.graph.replay()
        # The caller may keep results across calls, so it gets copies unless it has said otherwise.
        results = [
            _empty_like(value) if self.copy_outputs and isinstance(value, torch.Tensor) else value
            for value in self.outputs
        ]
        pairs = [(new, old) for new, old in zip(results, self.outputs, strict=True) if new is not old]
        pairs += [(arguments[position], self.inputs[position]) for position in self.mutated]
        _copy([new for new, _ in pairs], [old for _, old in pairs])  # type: ignore[misc]
        return results


class Replayed:
    NEEDS_GRADIENTS = "it needs gradients; call it under torch.no_grad(), or use make_graphed_callables"

    def __init__(
        self,
        function: Callable[..., Sequence[object]],
        copy_outputs: bool = True,
        borrow_inputs: bool = False,
        max_graphs: int = 0,
    ) -> None:
        self._function = function
        self._copy_outputs, self._borrow_inputs, self._max_graphs = copy_outputs, borrow_inputs, max_graphs
        self._captures: dict[Hashable, _Capture | None] = {}

    def __call__(self, *arguments: Any) -> Sequence[object]:
        tensors = [value for value in arguments if isinstance(value, torch.Tensor)]
        if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors):
            self.decline(self.NEEDS_GRADIENTS)
            return self._function(*arguments)
        if torch.get_device_module("npu").is_current_stream_capturing():
            return self._function(*arguments)
        key = tuple(map(_signature, arguments))
        if key not in self._captures and 0 < self._max_graphs <= len(self._captures):
            del self._captures[next(iter(self._captures))]
        if key not in self._captures and len(self._captures) < max(_MAX_GRAPHS, self._max_graphs):
            self._captures[key] = self._capture(arguments)
        capture = self._captures.get(key)
        return capture(arguments) if capture else self._function(*arguments)

    def _capture(self, arguments: Sequence[Any]) -> _Capture | None:
        moving = {
            position: value
            for position, value in enumerate(arguments)
            if isinstance(value, torch.Tensor) and value.device.type == "npu" and not _stays_put(value)
        }
        shared = len({_storage(value) for value in moving.values()}) < len(moving)
        borrows = self._borrow_inputs and not shared
        with torch.inference_mode(False):  # or they would not count their mutations
            inputs = {
                position: _borrowed(value) if borrows and value.is_contiguous() else _empty_like(value)
                for position, value in moving.items()
            }
        versions = {position: tensor._version for position, tensor in inputs.items()}
        static = [inputs.get(position, value) for position, value in enumerate(arguments)]
        if any(isinstance(value, torch.Tensor) and value.device.type != "npu" and value.dim() > 0 for value in static):
            self.decline("it takes a tensor that is not on the device")
            return None

        npu = torch.get_device_module("npu")
        graph = npu.NPUGraph()
        graph._checks_lengths = False
        try:
            with npu.graph(graph, capture_error_mode="thread_local"):
                outputs = self._function(*static)
        except RuntimeError as error:
            self.decline(str(error))
            return None
        mutated = [position for position, tensor in inputs.items() if tensor._version > versions[position]]
        given = {_storage(value) for value in static if isinstance(value, torch.Tensor)}
        results = [value for value in outputs if isinstance(value, torch.Tensor)]
        if (mutated and shared) or any(value.device.type != "npu" or _storage(value) in given for value in results):
            self.decline("it returns a tensor on the host, or its inputs and results share memory")
            return None
        return _Capture(graph, inputs, mutated, outputs, self._copy_outputs)

    @staticmethod
    def decline(reason: str) -> None:
        warnings.warn(f"foothill: a compiled function runs without graph replay: {reason}", stacklevel=4)
