"""A runtime's events as a table, and as a Chrome trace."""

import collections
import dataclasses
from collections.abc import Sequence
from typing import Any

from foothill._io import chrome_trace
from foothill._ops import calls
from tensor_cast import _table
from tensor_cast.performance_model.base import PerformanceModel
from tensor_cast.performance_model.bound_analyzer import BoundAnalyzer
from tensor_cast.performance_model.op_invoke_info import OpInvokeInfo


@dataclasses.dataclass
class RuntimeEvent:
    op_invoke_info: OpInvokeInfo
    perf_results: dict[str, PerformanceModel.Result] = dataclasses.field(default_factory=dict)
    stream_id: int = 0


def total_seconds(events: Sequence[RuntimeEvent], model: str) -> float:
    return sum(event.perf_results[model].execution_time_s for event in events)


def _bound_shares(events: Sequence[RuntimeEvent], model: str) -> list[str]:
    components = (BoundAnalyzer.components(event.perf_results[model]).values() for event in events)
    return _table.shares([sum(column) for column in zip(*components, strict=True)])


def table(events: Sequence[RuntimeEvent], models: Sequence[str], by_shapes: bool, with_bounds: bool) -> str:
    if not events:
        return "No events recorded."
    groups = collections.defaultdict(list)
    for event in events:
        key = [str(event.op_invoke_info.func)]
        key += [BoundAnalyzer.dominant(event.perf_results[models[0]])] if with_bounds else []
        key += [", ".join(map(str, event.op_invoke_info._input_shapes()))] if by_shapes else []
        groups[tuple(key)].append(event)

    rows = []
    for names, members in sorted(groups.items(), key=lambda group: -total_seconds(group[1], models[0])):
        row = list(names)
        for model in models:
            total = total_seconds(members, model)
            row += [_table.time_text(total), _table.time_text(total / len(members))]
            row += _bound_shares(members, model) if with_bounds else []
        rows.append([*row, str(len(members))])
    totals = {model: total_seconds(events, model) for model in models}
    return _table.laid_out(_table.header(models, by_shapes, with_bounds), rows, totals)


def _described(value: Any) -> str:
    return ", ".join(f"{calls.dtype_name(tensor.dtype)}{list(tensor.shape)}" for tensor in calls.tensors_in(value))


TRACE_FORMAT = 1


def trace(events: Sequence[RuntimeEvent], models: Sequence[str]) -> list[dict[str, Any]]:
    found: list[dict[str, Any]] = []
    for pid, model in enumerate(models):
        found.append(chrome_trace.process_name(pid, f"{model} (PID: {pid})"))
        found.append(chrome_trace.thread_name(pid, 0, "Stream 0"))
        now = 0.0
        for event in events:
            info, result = event.op_invoke_info, event.perf_results[model]
            args = {"Inputs": _described(info._inputs()), "Output": _described(info.out)}
            args["simulation_shapes"] = str(info._input_shapes())
            args |= {str(key): str(value) for key, value in result.statistics.items()}
            length = result.execution_time_s * 1e6
            found.append(chrome_trace.span(pid, event.stream_id, str(info.func), model, now, now + length, args))
            now += length
    return found
