"""One timing of a kernel, from whichever file."""

import collections
import itertools
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from foothill._calibration import kernels
from foothill._calibration.kernels import Kernel, Unusable
from foothill._calibration.readers import cells, exchanges
from foothill._io.reading import Json

MISSING = ("", "N/A", "NA", "NAN", "NONE", "NULL")
LEVEL_0 = "level 0 has no shapes; profile again with _ExperimentalConfig(profiler_level=ProfilerLevel.Level1)"
# Their time does not follow from their shapes and the chip's figures.
_OTHER_CORES = ("AI_CPU", "AICPU", "DSA_SQE", "DSA")
_LOOK_AHEAD = 1000  # rows; more than a layer has


class Row(NamedTuple):
    path: str
    line: int
    kernel: Kernel
    microseconds: float | None
    problem: str | None  # why it is of no use, where the file alone shows that


def text_of(cell: str) -> str:
    text = cell.strip().strip("\"'").strip()
    return "" if text.upper() in MISSING else text


def problem_of(kernel: Kernel, core: str) -> str | None:
    """Raises ValueError, with what to tell the user, where a cell is no list of shapes."""
    for name, text in (("Input Shapes", kernel.input_shapes), ("Output Shapes", kernel.output_shapes)):
        try:
            cells.shapes_of(text)
        except ValueError:
            raise ValueError(f"{name}: {text[:60]!r} is not a list of shapes") from None
        except Unusable as reason:
            return str(reason)
    if not kernel.type:
        return "no kernel type" if kernel.input_shapes else LEVEL_0
    return "kernels outside the AI cores" if core.upper() in _OTHER_CORES else None


def timed(path: str, line: int, kernel: Kernel, microseconds: float | None, problem: str | None) -> Row:
    return Row(path, line, kernel, microseconds, problem if microseconds and microseconds >= 1e-3 else "no duration")


def with_filled_rows(rows: Iterator[Row]) -> Iterator[Row]:
    """Experts work on a buffer with room for every rank's tokens. Only the dispatch shows how many there are."""
    head = list(itertools.islice(rows, _LOOK_AHEAD))
    filled = dict(found for row in reversed(head) if (found := _dispatched(row)))
    for row in itertools.chain(head, rows):
        if found := _dispatched(row):
            filled[found[0]] = found[1]
        elif filled and kernels.skips_padding(row.kernel.type):
            count = filled.get(row.kernel.input_shapes.partition(",")[0])
            row = row._replace(kernel=row.kernel._replace(sizes=(("filled_rows", count),))) if count else row
        yield row


def _dispatched(row: Row) -> tuple[str, int] | None:
    """The length of a dispatch's buffer, as its cell has it, and the number of choices of an expert."""
    if row.problem or kernels.reader_of(row.kernel.type) is not exchanges.dispatch:
        return None
    choices = cells.shapes_of(row.kernel.input_shapes)[1:2]
    return row.kernel.output_shapes.partition(",")[0], sum(math.prod(shape) for shape in choices)


def unknown_kernels(times: Iterable[tuple[Kernel, float]]) -> Json:
    """Each type that foothill does not know, with its share of the time. Collectives are left out, as they wait."""
    totals: dict[str, float] = collections.defaultdict(float)
    for kernel, microseconds in times:
        if not exchanges.is_collective(kernel.type):
            totals[kernel.type] += microseconds
    whole, longest_first = sum(totals.values()), sorted(totals.items(), key=lambda item: -item[1])
    return {name: {"time_share": each / whole} for name, each in longest_first if not kernels.reader_of(name)}
