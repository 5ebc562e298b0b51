"""Where a program times itself by the host's clock."""

import ast
from collections.abc import Iterator

from foothill._io.reading import Json
from foothill._port.syntax import dotted
from foothill._report.places import place_at

TELLTALE = r"\b(date)?time(it)?\b"

_CLOCKS = (
    *(f"time.{name}{unit}" for name in ("time", "perf_counter", "monotonic", "process_time") for unit in ("", "_ns")),
    *(f"timeit.{name}" for name in ("default_timer", "timeit", "repeat", "Timer")),
)
_DATES = "datetime.datetime.now"  # which mostly names a file or a line of a log


def in_python(file: str, nodes: list[ast.AST]) -> Iterator[Json]:
    names: dict[str, str] = {}
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            module = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            names |= {alias.asname or alias.name: module + alias.name for alias in node.names}
    subtracted = {node.left for node in nodes if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Sub)}
    for call in sorted((node for node in nodes if isinstance(node, ast.Call)), key=lambda node: node.lineno):
        first, dot, rest = dotted(call.func).partition(".")
        clock = names.get(first, first) + dot + rest
        if clock in _CLOCKS or (clock == _DATES and call in subtracted):
            yield {**place_at(file, call.lineno), "clock": clock}
