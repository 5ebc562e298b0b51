"""Reads the Ascend profiler's kernel_details.csv and op_summary, and TensorCast databases."""

import itertools
import operator
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from foothill._calibration import probes
from foothill._calibration.kernels import Kernel, Unusable, is_known, shapes_of
from foothill._io import reading, tables
from foothill._io.errors import InputError

MAX_FILES = 10_000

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
_MISSING = ("", "N/A", "NA", "NAN", "NONE", "NULL")
# Their time does not follow from their shapes and the chip's figures.
_OTHER_CORES = ("AI_CPU", "AICPU", "DSA_SQE", "DSA")


class Row(NamedTuple):
    path: str
    line: int
    kernel: Kernel
    microseconds: float | None
    problem: str | None  # why it is of no use, where the file alone shows that


def _text(cell: str) -> str:
    text = cell.strip().strip("\"'").strip()
    return "" if text.upper() in _MISSING else text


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
    core, source = table.find(*_CORES), table.find("Source")

    def describe(line: int, cells: list[str]) -> tuple[Kernel, str | None]:
        if source is not None and "foothill" in cells[source].lower():
            raise table.error(line, "foothill predicted these times itself, so they are no measurements")
        texts = ["" if column is None else _text(cells[column]) for column in tensors]
        given = tuple(
            (name, table.number(line, cells, at) if name == "length" and not layer else table.whole(line, cells, at))
            for name, at in sizes.items()
            if _text(cells[at])
        )
        name = _type_by_content(table, texts) if kind is None else _text(cells[kind])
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
        for name, text in (("Input Shapes", kernel.input_shapes), ("Output Shapes", kernel.output_shapes)):
            try:
                shapes_of(text)
            except ValueError:
                raise table.error(line, f"{name}: {text[:60]!r} is not a list of shapes") from None
            except Unusable as reason:
                return kernel, str(reason)
        if not kernel.type:
            return kernel, "no kernel type"
        elsewhere = core is not None and _text(cells[core]).upper() in _OTHER_CORES
        return kernel, "kernels outside the AI cores" if elsewhere else None

    return [column for column in (*tensors, *sizes.values(), kind, core, source) if column is not None], describe


def rows_of(path: str) -> Iterator[Row]:
    if not probes.is_probe(next(reading.text_in(path, tables.MAX_BYTES), "")):
        return _table_rows(path)
    timings = enumerate(probes.read(path).kernels, 1)
    return (Row(path, number, each.kernel, each.duration_us, None) for number, each in timings)


def _table_rows(path: str) -> Iterator[Row]:
    with tables.read(path, _MARKS) as table:
        duration = table.require(*_DURATIONS)
        columns, describe = _describer(table)
        identity = operator.itemgetter(*columns)
        known: dict[object, tuple[Kernel, str | None]] = {}  # a profile repeats a few kernels many times
        for line, cells in table:
            found = known.get(key := identity(cells))
            kernel, problem = found or known.setdefault(key, describe(line, cells))
            if cells[duration].strip().upper() in _MISSING:
                yield Row(path, line, kernel, None, "no duration")
                continue
            microseconds = table.number(line, cells, duration)
            if not 0 <= microseconds < 1e12:
                raise table.error(line, f"{table.names[duration]}: {microseconds:g} is no duration")
            yield Row(path, line, kernel, microseconds, problem if microseconds >= 1e-3 else "no duration")


def is_profile(start: str) -> bool:
    """By the start of its text."""
    plain = tables.key.__wrapped__(start)
    return any(tables.key(name) in plain for name in _DURATIONS) and ("datatypes" in plain or "messagebytes" in plain)


def is_named_as_one(path: Path) -> bool:
    return path.name.lower().startswith(("kernel_details", "op_summary")) and path.suffix.lower() == ".csv"


def repeated(files: Sequence[Path]) -> set[Path]:
    """Each op_summary that belongs to the same profile as a kernel_details.csv, and so has the same kernels."""
    homes = {file.parent for file in files if file.name.lower().startswith("kernel_details")}
    roots = {home.parent for home in homes if home.name == "ASCEND_PROFILER_OUTPUT"}
    return {
        file
        for file in files
        if file.name.lower().startswith("op_summary")
        and (file.parent in homes or any(up.name.startswith("PROF_") and up.parent in roots for up in file.parents))
    }


def files_under(path: str) -> list[str]:
    """The path itself; or in a profiler's folder its kernel tables; or in a database's, every CSV file."""
    if not os.path.isdir(path):
        return [path]
    found = sorted(itertools.islice(Path(path).rglob("*.[cC][sS][vV]"), MAX_FILES + 1))
    if not 0 < len(found) <= MAX_FILES:
        raise InputError(f"{path}: there must be from 1 to {MAX_FILES:,} CSV files under this folder")
    return sorted(map(str, set(filter(is_named_as_one, found)) - repeated(found) or found))
