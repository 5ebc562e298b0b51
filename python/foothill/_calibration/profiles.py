"""The timings in any file. Tables are read here: kernel_details.csv, op_summary, and TensorCast databases."""

import itertools
import operator
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from foothill._calibration import communication, exports, folders, launches, probes, rows
from foothill._calibration.folders import MAX_FILES
from foothill._calibration.kernels import Kernel, is_known
from foothill._calibration.readers import tiles
from foothill._calibration.rows import Row, text_of
from foothill._io import reading, tables
from foothill._io.errors import InputError

_DURATIONS = ("Average Duration(us)", "Profiling Average Duration(us)", "Duration(us)", "Task Duration(us)")
_TENSORS = ("Input Shapes", "Input Data Types", "Input Formats", "Output Shapes", "Output Data Types")
_CORES = ("Accelerator Core", "Task Type")
_MARKS = (*_DURATIONS[::-1], *_TENSORS, *_CORES, "Type", "OP Type", "message_bytes", "num_devices")
_SIZES = {
    "batch": ("Batch",),
    "length": ("Seq Len", "Runtime avg_seq_len"),
    "heads": ("Num Heads",),
    "key_heads": ("Num KV Heads", "Runtime num_key_value_heads"),
    "head_size": ("Head Size",),
    "sparse_mode": ("Runtime sparse_mode",),
    "tokens": ("Num Tokens",),
    "hidden": ("Hidden Size",),
    "expert_size": ("Intermediate Size",),
    "experts": ("Num Experts",),
    "top_k": ("TopK",),
    "ep": ("EP Size",),
    "local_experts": ("Local Experts",),
    "message_bytes": ("message_bytes",),
    "ranks": ("num_devices",),
}


def _type_by_content(table: tables.Table, tensors: Sequence[str]) -> str:
    """For a database's file, whose name is the type of its kernels; people rename the benchmarks' files."""
    if table.find("Num Experts") is not None:
        return "GroupedMatmul"
    if table.find("Num Heads") is not None:
        return "FusedInferAttentionScore"
    if table.find("Quant Type") is not None:
        return "QuantBatchMatmulV3" if tensors[1].upper().startswith("INT8") else "MatMulV2"
    return Path(table.path).stem


def _describer(table: tables.Table) -> tuple[list[int], Callable[[int, list[str]], tuple[Kernel, str | None]]]:
    """The columns that tell kernels apart, and what makes a kernel of a row."""
    sizes = {name: column for name, names in _SIZES.items() if (column := table.find(*names)) is not None}
    layer = any(table.find(name) is not None for name in ("Quant Type", "Num Heads", "Num Experts"))
    # A benchmark's "Op Type" is its author's label.
    kind = None if layer else table.find("Type", "OP Type")
    is_database = table.find(*_DURATIONS[:2], "message_bytes") is not None or is_known(Path(table.path).stem)
    if table.find("Input Shapes") is None and table.find(*_CORES) is not None and "message_bytes" not in sizes:
        raise table.error(table.header_line, f"there is no column 'Input Shapes': {rows.LEVEL_0}")
    if kind is None and not layer and (table.find("Name", "Op Name", "Task ID") is not None or not is_database):
        table.require("Type", "OP Type")
    if "message_bytes" in sizes or "ranks" in sizes:
        table.require("message_bytes"), table.require("num_devices")
    else:
        table.require("Input Shapes"), table.require("Input Data Types"), table.require("Output Shapes")
    for first, others in (
        ("experts", "tokens hidden expert_size top_k"),
        ("heads", "batch length key_heads head_size"),
    ):
        for name in others.split() if first in sizes else ():
            table.require(*_SIZES[name])
    tensors = [table.find(name) for name in _TENSORS]
    core, source, title = table.find(*_CORES), table.find("Source"), table.find("Name", "Op Name")

    def describe(line: int, cells: list[str]) -> tuple[Kernel, str | None]:
        if source is not None and "foothill" in cells[source].lower():
            raise table.error(line, "foothill predicted these times itself, so they are no measurements")
        texts = ["" if column is None else text_of(cells[column]) for column in tensors]
        given = tuple(
            (name, table.number(line, cells, at) if name == "length" and not layer else table.whole(line, cells, at))
            for name, at in sizes.items()
            if text_of(cells[at])
        )
        name = _type_by_content(table, texts) if kind is None else text_of(cells[kind])
        name = name if title is None else tiles.type_of(name, text_of(cells[title]))
        kernel = Kernel(
            name.rstrip("_") + "_" if "message_bytes" in sizes else name,  # as the profiler, and unlike a probe
            texts[0],
            texts[1],
            texts[2],
            texts[3],
            texts[4],
            given,
            layer,
        )
        try:
            return kernel, rows.problem_of(kernel, "" if core is None else text_of(cells[core]))
        except ValueError as error:
            raise table.error(line, str(error)) from None

    columns = (*tensors, *sizes.values(), kind, core, source, title)
    return [column for column in columns if column is not None], describe


def rows_of(path: str) -> Iterator[Row]:
    """Of its kernels, in the file's order."""
    if exports.is_export(path):
        return rows.with_filled_rows(exports.kernel_rows(path))
    start = _start_of(path)
    if probes.is_probe(start):
        timings = enumerate(probes.read(path).kernels, 1)
        return (Row(path, number, each.kernel, each.duration_us, None) for number, each in timings)
    if communication.is_communication(start) or launches.is_table_of_calls(start):
        return iter(())
    return rows.with_filled_rows(_table_rows(path))


def rows_in(files: Sequence[str]) -> Iterator[Row]:
    """Each file's kernels, and then the collectives of all the files."""
    calls: list[communication.Call] = []
    for path in files:
        yield from rows_of(path)
        if exports.is_export(path):
            calls += exports.collective_calls(path)
        elif communication.is_communication(_start_of(path)):
            calls += communication.calls_in(path)
    yield from communication.rows_of(calls)


def _start_of(path: str) -> str:
    return next(reading.text_in(path, tables.MAX_BYTES), "")


def _table_rows(path: str) -> Iterator[Row]:
    with tables.read(path, _MARKS) as table:
        duration = table.require(*_DURATIONS)
        columns, describe = _describer(table)
        identity = operator.itemgetter(*columns)
        known: dict[object, tuple[Kernel, str | None]] = {}  # a profile repeats a few kernels many times
        for line, cells in table:
            found = known.get(key := identity(cells))
            kernel, problem = found or known.setdefault(key, describe(line, cells))
            is_missing = cells[duration].strip().upper() in rows.MISSING
            microseconds = None if is_missing else table.number(line, cells, duration)
            if not 0 <= (microseconds or 0) < 1e12:
                raise table.error(line, f"{table.names[duration]}: {microseconds:g} is no duration")
            yield rows.timed(path, line, kernel, microseconds, problem)


def is_profile(start: str) -> bool:
    """By the start of its text."""
    plain = tables.key.__wrapped__(start)
    return any(tables.key(name) in plain for name in _DURATIONS) and ("datatypes" in plain or "messagebytes" in plain)


def files_under(path: str) -> list[str]:
    """The path itself; or in a profiler's folder its kernel tables; or in a database's, every CSV file."""
    if not os.path.isdir(path):
        return [path]
    found = sorted(itertools.islice(Path(path).rglob("*.[cC][sS][vV]"), MAX_FILES + 1))
    if not 0 < len(found) <= MAX_FILES:
        raise InputError(f"{path}: there must be from 1 to {MAX_FILES:,} CSV files under this folder")
    own = set(filter(folders.is_kernel_table, found))
    return sorted(map(str, own - folders.repeated(found) or found))
