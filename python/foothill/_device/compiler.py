"""torch.compile on the device.

Inductor has no code generator for it, and generated code would make no launches. So a graph that
touches the device runs operator by operator, or as a replayed NPU graph where that is asked for.
The backend of fusion/ rewrites the graph first, and then runs it in the same two ways.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
from torch.utils import _pytree

from foothill._device.after_import import after_import
from foothill._device.replay import Replayed

Function = TypeVar("Function", bound=Callable[..., Any])


def replays(mode: str | None) -> bool:
    return mode in ("reduce-overhead", "max-autotune")


def traced_whole(function: Function) -> Function:
    """Makes Dynamo record a call to the function, and not look inside it."""
    after_import("torch._dynamo", lambda: torch._dynamo.allow_in_graph(function))
    return function


def compile_graph(
    graph: torch.fx.GraphModule,
    example_inputs: Sequence[object],
    *,
    mode: str | None = None,
    options: object = None,
    replay: bool = False,
) -> Callable[..., Any]:
    """A backend for torch.compile. `options` tune the vendor's code generator, and change no result."""
    return Replayed(graph.forward) if replay or replays(mode) else graph.forward


def _fuse(graph: torch.fx.GraphModule, example_inputs: Sequence[object], **options: Any) -> Callable[..., Any]:
    from foothill._device.fusion.backend import Backend

    return Backend()(graph, example_inputs, **options)


def _touches_device(graph: torch.fx.GraphModule, example_inputs: Sequence[object]) -> bool:
    values = _pytree.tree_leaves([example_inputs, [node.meta.get("example_value") for node in graph.graph.nodes]])
    return any(isinstance(value, torch.Tensor) and value.device.type == "npu" for value in values)


def _register_with_dynamo() -> None:
    from torch._dynamo import device_interface, register_backend, trace_rules

    # Our wrappers are no part of the program. The adapters are, and a wheel has them under foothill/ too.
    trace_rules.add("foothill._device")

    npu = torch.get_device_module("npu")
    shared = ("current_device", "set_device", "device_count", "is_available", "stream", "current_stream", "set_stream")
    queries = ("synchronize", "get_device_properties", "is_bf16_supported", "memory_allocated")
    members = {name: staticmethod(getattr(npu, name)) for name in shared + queries}
    interface = type(
        "NpuInterface",
        (device_interface.DeviceInterface,),
        {
            "device": npu.device,
            "Event": npu.Event,
            "Stream": npu.Stream,
            "Worker": type("Worker", (), members),
            **members,
        },
    )
    for name in ["npu", *(f"npu:{index}" for index in range(npu.device_count()))]:
        device_interface.register_interface_for_device(name, interface)
    register_backend(_fuse, name="foothill")
    register_backend(compile_graph, name="npu")
    register_backend(functools.partial(compile_graph, replay=True), name="npugraph_ex")


def install() -> None:
    """Call once torch.npu exists."""
    default = torch._TorchCompileInductorWrapper
    with_inductor = default.__call__

    def choose(self: Any, graph: torch.fx.GraphModule, example_inputs: Sequence[object], **options: Any) -> Any:
        if not _touches_device(graph, example_inputs):
            return with_inductor(self, graph, example_inputs, **options)
        return compile_graph(graph, example_inputs, replay=bool(self.config.get("triton.cudagraphs")))

    default.__call__ = choose  # type: ignore[method-assign, assignment]
    after_import("torch._dynamo", _register_with_dynamo)
