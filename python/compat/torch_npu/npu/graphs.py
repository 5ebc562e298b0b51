"""Graphs: captured by hand, or made of callables."""

from typing import Any

from torch_npu.npu._capture import NPUGraph, Pool, graph, graph_pool_handle, is_current_stream_capturing
from torch_npu.npu._graphed import graph_all
from torch_npu.npu._tasks import (
    graph_task_group_begin,
    graph_task_group_end,
    graph_task_update_begin,
    graph_task_update_end,
)

__all__ = [
    "NPUGraph",
    "graph",
    "graph_pool_handle",
    "graph_task_group_begin",
    "graph_task_group_end",
    "graph_task_update_begin",
    "graph_task_update_end",
    "is_current_stream_capturing",
    "make_graphed_callables",
]


def make_graphed_callables(
    callables: Any,
    sample_args: Any,
    num_warmup_iters: int = 3,
    allow_unused_input: bool = False,
    pool: Pool | None = None,
) -> Any:
    """Functions or modules whose forward and backward each replay a graph."""
    if isinstance(callables, tuple):
        return tuple(graph_all(callables, sample_args, num_warmup_iters, allow_unused_input, pool))
    return graph_all((callables,), (sample_args,), num_warmup_iters, allow_unused_input, pool)[0]
