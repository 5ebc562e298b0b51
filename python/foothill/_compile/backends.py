"""The backends that torch.compile knows by name."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from foothill._compile.plain import compile_graph
from foothill._hooks import dynamo


def _fuse(graph: torch.fx.GraphModule, example_inputs: Sequence[object], **options: Any) -> Callable[..., Any]:
    from foothill._compile.fusion.backend import Backend  # slow to import

    return Backend()(graph, example_inputs, **options)


def install() -> None:
    replaying = functools.partial(compile_graph, replay=True, fuses=False)
    dynamo.install({"foothill": _fuse, "npu": compile_graph, "npugraph_ex": replaying}, compile_graph)
