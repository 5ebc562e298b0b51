"""Makes the device and its backends known to torch.compile."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import torch
from torch._subclasses.fake_tensor import is_fake
from torch.utils import _pytree

from foothill._hooks.after_import import after_import

Function = TypeVar("Function", bound=Callable[..., Any])
Backend = Callable[..., Callable[..., Any]]


def traced_whole(function: Function) -> Function:
    """Makes Dynamo record a call to the function, and not look inside it."""
    after_import("torch._dynamo", lambda: torch._dynamo.allow_in_graph(function))
    return function


def computed_once(function: Function) -> Function:
    """What torch.compiler.assume_constant_result does, without importing the compiler."""
    function._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return function


def is_abstract(value: object) -> bool:
    """Whether it is a compiler's stand-in for a tensor."""
    return isinstance(value, torch.Tensor) and (is_fake(value) or type(value).__name__ == "FunctionalTensor")


def _touches_device(graph: torch.fx.GraphModule, example_inputs: Sequence[object]) -> bool:
    values = _pytree.tree_leaves([example_inputs, [node.meta.get("example_value") for node in graph.graph.nodes]])
    return any(isinstance(value, torch.Tensor) and value.device.type == "npu" for value in values)


def _register_with_dynamo(backends: Mapping[str, Backend]) -> None:
    from torch._dynamo import device_interface, register_backend, trace_rules

    # Our wrappers are no part of the program. The adapters are, and a wheel has them under foothill/ too.
    for room in ("_compile", "_device", "_diffusion", "_hooks", "_ops"):
        trace_rules.add(f"foothill.{room}")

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
    for name, backend in backends.items():
        register_backend(backend, name=name)


def install(backends: Mapping[str, Backend], in_place_of_inductor: Backend) -> None:
    """Call once torch.npu exists."""
    default = torch._TorchCompileInductorWrapper
    with_inductor = default.__call__

    def choose(self: Any, graph: torch.fx.GraphModule, example_inputs: Sequence[object], **options: Any) -> Any:
        if not _touches_device(graph, example_inputs):
            return with_inductor(self, graph, example_inputs, **options)
        return in_place_of_inductor(graph, example_inputs, replay=bool(self.config.get("triton.cudagraphs")))

    default.__call__ = choose  # type: ignore[method-assign, assignment]
    after_import("torch._dynamo", lambda: _register_with_dynamo(backends))
