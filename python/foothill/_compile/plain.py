"""Runs a graph of torch.compile as it was traced.

Inductor has no code generator for it, and generated code would make no launches. So a graph that
touches the device runs operator by operator, or as a replayed NPU graph where that is asked for.
The backend of fusion/ rewrites the graph first, and then runs it in the same two ways.
"""

import sys
import traceback
from collections.abc import Callable, Sequence
from typing import Any

import torch

from foothill._compile.lines import frames_of, with_lines
from foothill._compile.replay import Replayed
from foothill._install.owners import owner
from foothill._processes import facts


def replays(mode: str | None) -> bool:
    return mode in ("reduce-overhead", "max-autotune")


def compile_graph(
    graph: torch.fx.GraphModule,
    example_inputs: Sequence[object],
    *,
    mode: str | None = None,
    options: object = None,
    replay: bool = False,
    fuses: bool = True,
    takes_patterns: bool = False,
) -> Callable[..., Any]:
    """A backend for torch.compile. `options` tune the vendor's code generator, and change no result.

    `fuses` is whether the device's backend of this name would, and `takes_patterns` whether it applies the program's.
    """
    finish = Replayed if replay or replays(mode) else lambda forward: forward
    if fuses:
        traced = [frame[:2] for node in graph.graph.nodes for frame in frames_of(node)]
        calling = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_stack(None)]
        facts.leave(facts.NOT_COMPILED, *min([*traced, *calling], key=lambda place: owner(place[0])))
    replacements = sys.modules.get("foothill._compile.replacements")  # there once a pattern has been registered
    rewritten = (
        replacements.compile_rewritten(graph, example_inputs, finish) if takes_patterns and replacements else None
    )
    return rewritten or finish(with_lines(graph))
