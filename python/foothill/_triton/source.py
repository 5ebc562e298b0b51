"""A jit function's text, and where it stands."""

import ast
import dataclasses
import functools
import inspect
import textwrap
from types import FunctionType
from typing import Any

from foothill._triton.language.builder import Place


@dataclasses.dataclass(frozen=True)
class Source:
    function: FunctionType
    text: str
    tree: ast.FunctionDef
    lines_before: int

    def place(self, node: Any) -> Place:
        return self.function.__code__.co_filename, self.lines_before + node.lineno

    def node_at(self, place: Place) -> ast.AST:
        return next(
            (node for node in ast.walk(self.tree) if isinstance(node, ast.stmt) and self.place(node) == place),
            self.tree,
        )

    @property
    def is_tritons(self) -> bool:
        return self.function.__module__.partition(".")[0] == "triton"


@functools.lru_cache(maxsize=4096)
def _parsed(function: FunctionType, text: str) -> Source:
    try:
        lines, first = inspect.getsourcelines(function)
        first += ast.parse(textwrap.dedent("".join(lines))).body[0].lineno - 1
    except (OSError, SyntaxError):  # the file has gone, or has been written anew
        first = function.__code__.co_firstlineno + 1
    tree = ast.parse(text).body[0]
    assert isinstance(tree, ast.FunctionDef)
    return Source(function, text, tree, first - tree.lineno)


def source_of(jitted: Any) -> Source:
    """Tests and code generators change `src`, and that is what counts."""
    return _parsed(jitted.fn, jitted.src)
