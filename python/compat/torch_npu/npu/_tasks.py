"""Task groups: captured calls whose arguments can be replaced before a replay."""

import dataclasses
import functools
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from foothill._device import backend
from torch_npu._C import _NPUTaskGroupHandle, _weak_ref_tensor
from torch_npu.npu import streams

UPDATABLE = ("npu_fused_infer_attention_score", "npu_fused_infer_attention_score_v2")

_thread = threading.local()


def in_task_group() -> bool:
    return getattr(_thread, "in_group", False)


def graph_task_group_begin(stream: torch.Stream) -> None:
    backend.begin_task_group(stream)
    _thread.in_group = True


def graph_task_group_end(stream: torch.Stream) -> _NPUTaskGroupHandle:
    _thread.in_group = False
    return _NPUTaskGroupHandle(backend.end_task_group(stream))


def graph_task_update_begin(stream: torch.Stream, handle: _NPUTaskGroupHandle) -> None:
    backend.begin_update(stream, handle.group, False)


def graph_task_update_end(stream: torch.Stream) -> None:
    backend.end_update(stream)


@functools.cache
def _update_stream(device: int) -> streams.Stream:
    return streams.Stream(device)


def _weakly(arguments: Any) -> Any:
    return tree_map_only(torch.Tensor, lambda own: _weak_ref_tensor(own) if own.is_npu else own, arguments)


@dataclasses.dataclass
class Task:
    """One call of a capture with auto_dispatch_capture."""

    op: Callable[..., Any]
    args: Sequence[Any]
    kwargs: dict[str, Any]
    device: int
    event: streams.ExternalEvent
    handle: _NPUTaskGroupHandle

    @staticmethod
    def captured(name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple["Task", Any]:
        """With the call's results."""
        packet, stream, event = getattr(torch.ops.npu, name), streams.current_stream(), streams.ExternalEvent()
        event.wait(stream)
        event.reset(stream)
        if "out" not in kwargs:
            bare = tree_map_only(torch.Tensor, lambda own: torch.empty_like(own, device="meta"), (args, kwargs))
            models = packet(*bare[0], **bare[1])
            kwargs = kwargs | {"out": [torch.empty_like(model, device=stream.device) for model in models]}
        graph_task_group_begin(stream)
        try:
            results = packet.out(*args, **kwargs)
        finally:
            handle = graph_task_group_end(stream)
        return Task(packet.out, _weakly(args), _weakly(kwargs), stream.device_index, event, handle), results

    def update(self, changes: Mapping[str, Any]) -> None:
        """As with the vendor, only what the call named can be changed."""
        self.kwargs |= _weakly({key: value for key, value in changes.items() if key in self.kwargs})
        stream = _update_stream(self.device)
        with streams.stream(stream):
            backend.begin_update(stream, self.handle.group, True)
            try:
                self.op(*self.args, **self.kwargs)
            finally:
                backend.end_update(stream)
            self.event.record(stream)
