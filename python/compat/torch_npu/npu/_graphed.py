"""make_graphed_callables"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.utils import _pytree

from torch_npu.npu import _capture, streams, utils


class _Graphed:
    """One callable, with the fixed tensors that its two graphs read and write."""

    def __init__(self, function: Callable[..., Any], arguments: tuple[Any, ...], allow_unused: bool) -> None:
        self.function = function
        self.arguments = arguments
        self.allow_unused = allow_unused
        given = _pytree.tree_leaves(arguments)
        if not all(isinstance(value, torch.Tensor) for value in given):
            raise TypeError("sample_args may hold only tensors")
        self.parameters = list(function.parameters()) if isinstance(function, torch.nn.Module) else []
        self.inputs: list[torch.Tensor] = given + self.parameters
        self.forward_graph = _capture.NPUGraph()
        self.backward_graph = _capture.NPUGraph()

    def run_forward(self) -> None:
        self.outputs, self.structure = _pytree.tree_flatten(self.function(*self.arguments))

    def prepare_backward(self) -> None:
        self.upstream = [torch.empty_like(value) if value.requires_grad else None for value in self.outputs]

    def run_backward(self) -> None:
        ends = [value for value in self.outputs if value.requires_grad]
        wanted = [value for value in self.inputs if value.requires_grad]
        upstream = [value for value in self.upstream if value is not None]
        found = iter(torch.autograd.grad(ends, wanted, upstream, allow_unused=self.allow_unused) if ends else ())
        self.gradients = [next(found, None) if value.requires_grad else None for value in self.inputs]
        self.outputs = [value.detach() for value in self.outputs]

    def __call__(self, *arguments: Any) -> Any:
        outputs = _Replay.apply(self, *_pytree.tree_leaves(arguments), *self.parameters)
        return _pytree.tree_unflatten(outputs, self.structure)


def _refill(fixed: Sequence[torch.Tensor | None], given: Sequence[torch.Tensor]) -> None:
    for target, value in zip(fixed, given, strict=True):
        if target is not None and target.data_ptr() != value.data_ptr():
            target.detach().copy_(value)


class _Replay(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, graphed: _Graphed, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        context.graphed = graphed
        _refill(graphed.inputs, inputs)
        graphed.forward_graph.replay()
        return tuple(value.detach() for value in graphed.outputs)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, *upstream: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        graphed = context.graphed
        _refill(graphed.upstream, upstream)
        graphed.backward_graph.replay()
        # Autograd takes over a gradient that no one else holds; this one the next replay overwrites.
        return None, *graphed.gradients


def _install(graphed: _Graphed) -> Any:
    module = graphed.function
    if not isinstance(module, torch.nn.Module):
        return graphed
    eager, training = module.forward, module.training
    module.forward = lambda *arguments: (graphed if module.training == training else eager)(*arguments)
    return module


def graph_all(
    functions: Sequence[Callable[..., Any]],
    arguments: Sequence[tuple[Any, ...]],
    warmups: int,
    allow_unused: bool,
    pool: _capture.Pool | None,
) -> list[Any]:
    if torch.is_autocast_enabled("npu") and torch.is_autocast_cache_enabled():
        raise RuntimeError("make_graphed_callables does not support the autocast cache; set cache_enabled=False.")
    each = [_Graphed(*pair, allow_unused) for pair in zip(functions, arguments, strict=True)]
    utils.synchronize()
    with streams.stream(streams.Stream()):
        for graphed in each * warmups:
            graphed.run_forward()
            graphed.prepare_backward()
            graphed.run_backward()
        utils.synchronize()

    # The graphs share a pool, so they are captured in the order in which they will run.
    pool = pool or _capture.graph_pool_handle()
    for graphed in each:
        with _capture.graph(graphed.forward_graph, pool):
            graphed.run_forward()
    for graphed in reversed(each):
        graphed.prepare_backward()
        with _capture.graph(graphed.backward_graph, pool):
            graphed.run_backward()
    return [_install(graphed) for graphed in each]
