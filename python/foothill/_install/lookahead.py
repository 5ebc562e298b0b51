"""Tells what the modules that are being imported are certain to import further down."""

import ast
import contextlib
import inspect
import traceback
from pathlib import Path


def packages() -> set[str]:
    """Of the imports at their top level. One under an `if` or a `try` does not count."""
    names: list[str] = []
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        if frame.f_code.co_name == "<module>":
            with contextlib.suppress(OSError, SyntaxError, ValueError):  # it has no source
                for statement in ast.parse(Path(frame.f_code.co_filename).read_bytes()).body:
                    if isinstance(statement, ast.Import):
                        names += [alias.name for alias in statement.names]
                    elif isinstance(statement, ast.ImportFrom) and not statement.level:
                        names.append(statement.module or "")
    return {name.partition(".")[0] for name in names}
