"""Task groups: captured calls whose arguments can be replaced before a replay."""

import dataclasses
import functools
import threading
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from foothill._device import backend
from foothill._device.lengths import are_lengths
from foothill._ops.gradients import is_recorded
from torch_npu._C import _NPUTaskGroupHandle, _weak_ref_tensor
from torch_npu.npu import streams

_INFERENCE = ("npu_fused_infer_attention_score", "npu_fused_infer_attention_score_v2", "_npu_paged_attention")
_TRAINING, _GRADIENT = "npu_fusion_attention_v3", "npu_fusion_attention_grad_v3"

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


def is_updatable(name: str, given: Mapping[str, Any]) -> bool:
    if name in (_TRAINING, _GRADIENT):
        return given.get("input_layout") != "BNSD"
    if name == "npu_multi_head_latent_attention":
        return "output" in given and "lse" not in given
    return name in _INFERENCE


def _kept(arguments: Any) -> Any:
    """A task holds no NPU memory, and has its own copy of what is on the host."""
    return tree_map_only(torch.Tensor, lambda own: _weak_ref_tensor(own) if own.is_npu else own.clone(), arguments)


@dataclasses.dataclass
class Task:
    """One call of a capture with auto_dispatch_capture."""

    op: Any
    given: dict[str, Any]
    device: int
    event: streams.ExternalEvent
    handle: _NPUTaskGroupHandle

    @property
    def changeable(self) -> set[str]:
        """As with the vendor: the lengths and the keyword-only arguments, if the call gave them."""
        arguments = self.op._schema.arguments
        return self.given.keys() & {each.name for each in arguments if each.kwarg_only or are_lengths(each.name)}

    def update(self, changes: Mapping[str, Any]) -> None:
        self.given |= _kept({key: changes[key] for key in self.changeable & changes.keys()})
        stream = _update_stream(self.device)
        with streams.stream(stream):
            backend.begin_update(stream, self.handle.group, True)
            try:
                self.op(**self.given)
            finally:
                backend.end_update(stream)
            self.event.record(stream)


def capture(packet: Any, call: Callable[..., Any], given: dict[str, Any], tasks: list[Task]) -> Any:
    """Adds the call to the tasks, and gives its results."""
    if packet.__name__ == _GRADIENT and given.get("input_layout") == "TND" and given.get("keep_prob", 1) < 1:
        raise RuntimeError(f"[{packet.__name__}] An updatable graph cannot capture dropout in the TND layout.")
    op = packet.out if "out" in packet.overloads() else packet.default

    def as_task(*_: object, **__: object) -> Any:
        stream, event, whole = streams.current_stream(), streams.ExternalEvent(), dict(given)
        event.wait(stream)
        event.reset(stream)
        if not given.keys() & {"out", "output"}:
            models = packet(**tree_map_only(torch.Tensor, lambda own: torch.empty_like(own, device="meta"), given))
            whole["out"] = [torch.empty_like(model, device=stream.device) for model in models]
        graph_task_group_begin(stream)
        try:
            results = op(**whole)
        finally:
            handle = graph_task_group_end(stream)
        tasks.append(Task(op, _kept(whole), stream.device_index, event, handle))
        return results

    if packet.__name__ != _TRAINING or "out" in given or not is_recorded(**given):
        return as_task()
    # The form with `out` has no gradient, so it stands in for the plain one below autograd.
    packet.default.redispatch = as_task
    try:
        return call(**given)
    finally:
        del packet.default.redispatch
