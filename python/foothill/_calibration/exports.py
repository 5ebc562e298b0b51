"""Reads the SQLite file that the profiler exports: ascend_pytorch_profiler*.db, or msprof_*.db."""

import contextlib
import functools
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from foothill import _core
from foothill._calibration import communication, rows
from foothill._calibration.kernels import Kernel
from foothill._calibration.readers.exchanges import collective_of
from foothill._io import reading
from foothill._io.errors import InputError

_MAGIC = b"SQLite format 3\0"


def _texts(*columns: str) -> str:
    """The tables hold each text by its number."""
    return ", ".join(
        f"ifnull((SELECT CAST(value AS TEXT) FROM STRING_IDS WHERE id = t.{each}), '')" for each in columns
    )


_CELLS = ("opType", "inputShapes", "inputDataTypes", "inputFormats", "outputShapes", "outputDataTypes", "taskType")
_KERNELS = f"""SELECT (TASK.endNs - TASK.startNs) / 1e3, {_texts(*_CELLS)}
    FROM TASK JOIN COMPUTE_TASK_INFO t USING (globalTaskId) ORDER BY TASK.startNs"""
_COLLECTIVES = f"""SELECT {_texts("opName", "groupName")}, ifnull(endNs / 1e9, 0), ifnull((endNs - startNs) / 1e3, 0),
    ifnull(count + 0, 0), ifnull((SELECT CAST(name AS TEXT) FROM ENUM_HCCL_DATA_TYPE WHERE id = t.dataType), '')
    FROM COMMUNICATION_OP t ORDER BY startNs"""
_GROUPS = "SELECT CAST(value AS TEXT) FROM META_DATA WHERE name = 'parallel_group_info' AND value NOT NULL"
_CALLS = f"""SELECT {_texts("name")}, count(*), avg(endNs - startNs) / 1e3 FROM CANN_API t
    WHERE endNs - startNs > 0 GROUP BY name"""


def is_export(path: str | Path) -> bool:
    with contextlib.suppress(OSError), open(path, "rb") as file:
        return file.read(len(_MAGIC)) == _MAGIC
    return False


def _select(path: str, table: str, query: str) -> Iterator[Any]:
    """Nothing, where the profile has no such table."""
    try:
        # As immutable, it is neither locked nor given a journal.
        uri = f"{Path(path).absolute().as_uri()}?mode=ro&immutable=1"
        with contextlib.closing(sqlite3.connect(uri, uri=True)) as connection:
            tables = [name for (name,) in connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
            if "STRING_IDS" not in tables:
                raise InputError(
                    f"{path}: this database is no profile; give ascend_pytorch_profiler*.db or msprof_*.db"
                )
            if table in tables:
                yield from connection.execute(query)
    except (sqlite3.Error, UnicodeDecodeError) as error:
        raise InputError(f"{path}: the profile cannot be read ({error}); export it again") from None


def kernel_rows(path: str) -> Iterator[rows.Row]:
    @functools.cache  # a profile repeats a few kernels many times
    def describe(*cells: str) -> tuple[Kernel, str | None]:
        *texts, core = map(rows.text_of, cells)
        kernel = Kernel._make([*texts, (), False])
        return kernel, rows.problem_of(kernel, core)

    for number, (microseconds, *cells) in enumerate(_select(path, "COMPUTE_TASK_INFO", _KERNELS), 1):
        try:
            kernel, problem = describe(*cells)
        except ValueError as error:
            raise InputError(f"{path}: kernel {number}: {error}") from None
        yield rows.timed(path, number, kernel, microseconds if 0 <= (microseconds or 0) < 1e12 else None, problem)


def collective_calls(path: str) -> Iterator[communication.Call]:
    groups: dict[str, list[int]] = {}
    for (text,) in _select(path, "META_DATA", _GROUPS):
        groups |= communication.groups_in({"parallel_group_info": reading.parse_json(text, path)}, path)
    found = _select(path, "COMMUNICATION_OP", _COLLECTIVES)
    for number, (name, group, end, microseconds, count, dtype) in enumerate(found, 1):
        bits = next((bits for bits in (128, 64, 32, 16, 8) if str(bits) in dtype), 0)
        # One count does not give the size of those that send each rank its own.
        is_told = collective_of(name) != _core.Collective.all_to_all and "batch" not in name.lower()
        size = count * bits / 8 if is_told and 0 < count < 1 << 40 else 0
        yield communication.Call(path, number, f"{name}@{group}", end, microseconds, groups.get(group, []), size)


def host_calls(path: str) -> Iterator[tuple[str, int, float]]:
    """Each of CANN's functions, how often it was called, and its mean microseconds."""
    return _select(path, "CANN_API", _CALLS)
