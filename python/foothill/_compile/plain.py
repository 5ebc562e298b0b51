"""Runs a graph of torch.compile as it was traced.

Inductor has no code generator for it, and generated code would make no launches. So a graph that
touches the device runs operator by operator, or as a replayed NPU graph where that is asked for.
The backend of fusion/ rewrites the graph first, and then runs it in the same two ways.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from foothill._compile.replay import Replayed


def replays(mode: str | None) -> bool:
    return mode in ("reduce-overhead", "max-autotune")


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
