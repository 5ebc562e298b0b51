"""A step's kernels as the vendor's table of operators, and as a Chrome trace."""

import collections
from collections.abc import Iterator, Mapping, Sequence

from foothill._calibration import store
from foothill._calibration.summary import rests_on
from foothill._io import chrome_trace, terminal
from foothill._io.errors import InputError
from foothill._io.outputs import Destinations
from foothill._io.reading import Json
from foothill._io.units import span
from foothill._llm.kernels import COMMUNICATION, Kernel, total
from tensor_cast import _table

BOUNDS = ("memory_bound", "communication_bound", "compute_bound_mma", "compute_bound_gp")
TRACE_FLAG = "--chrome-trace"
TRACE_FORMAT = 1
MOST_SPANS = 200_000  # past that, a trace has one span for all the calls of a kernel

# The kernels as each performance model prices them, in one order.
Priced = Mapping[str, Sequence[Kernel]]


def _components(kernel: Kernel) -> tuple[float, ...]:
    price = kernel.price
    return (
        (0, price.seconds, 0, 0)
        if kernel.part == COMMUNICATION
        else (price.memory, price.link, price.cube, price.vector)
    )


def _bound(kernel: Kernel) -> str:
    return max(zip(BOUNDS, _components(kernel), strict=True), key=lambda each: each[1])[0]


def seconds_by_bound(kernels: Sequence[Kernel]) -> dict[str, float]:
    return {bound: total(each for each in kernels if _bound(each) == bound).seconds for bound in BOUNDS}


def table(priced: Priced, by_shapes: bool = False, with_bounds: bool = False) -> str:
    first = next(iter(priced.values()))
    groups = collections.defaultdict(list)
    for index, kernel in enumerate(first):
        key = kernel.op, *[_bound(kernel)] * with_bounds, *[kernel.shapes] * by_shapes
        groups[key].append(index)
    rows = []
    for names, places in sorted(groups.items(), key=lambda group: -total(first[at] for at in group[1]).seconds):
        row, calls = list(names), sum(first[at].calls for at in places)
        for kernels in priced.values():
            members = [kernels[at] for at in places]
            seconds = total(members).seconds
            row += [_table.time_text(seconds), _table.time_text(seconds / calls)]
            parts = zip(*([each.calls * part for part in _components(each)] for each in members), strict=True)
            row += _table.shares(list(map(sum, parts))) if with_bounds else []
        rows.append([*row, str(calls)])
    totals = {model: total(kernels).seconds for model, kernels in priced.items()}
    return _table.laid_out(_table.header(list(priced), by_shapes, with_bounds), rows, totals)


def doubts(priced: Priced) -> Iterator[str]:
    for model, kernels in priced.items():
        price = total(kernels)
        yield f"the {model} time is predicted, in the range {span([price.low, price.high])}"
        yield rests_on(store.basis(price))


def _events(priced: Priced) -> Iterator[Json]:
    for process, (model, kernels) in enumerate(priced.items()):
        yield chrome_trace.process_name(process, f"{model} (PID: {process})")
        yield chrome_trace.thread_name(process, 0, "Stream 0")
        now, is_long = 0.0, sum(kernel.calls for kernel in kernels) > MOST_SPANS
        for kernel in kernels:
            together = kernel.calls if is_long else 1
            details = {"part": kernel.part, "simulation_shapes": kernel.shapes, "calls": together}
            for _ in range(kernel.calls // together):
                start, now = now, now + together * kernel.price.seconds * 1e6
                yield chrome_trace.span(process, 0, kernel.op, model, start, now, details)


def trace_file(path: str | None) -> Destinations:
    return Destinations.checked({TRACE_FLAG: path})


def write_trace(file: Destinations, priced: Priced) -> None:
    """Like calls stand together in it, and not in the order of the layers."""
    if problems := file.write({TRACE_FLAG: lambda: chrome_trace.text_of(_events(priced), TRACE_FORMAT)}):
        raise InputError("; ".join(problems))
    for path in file.paths.values():
        terminal.show(f"Chrome trace written to: {path}")
