"""Finds, in a program's source, where a number that was read from a tensor is compared with a threshold."""

import ast
import functools
import linecache
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from foothill._install import owners

Line = tuple[str, int]

_RANKING = (ast.Lt, ast.LtE, ast.Gt, ast.GtE)
_READS = {"item", "tolist", "cpu", "numpy", "to", "float"}
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef)


class _Statement(NamedTuple):
    node: ast.stmt
    scope: ast.AST
    value: ast.expr  # that it assigns, returns or tests
    targets: list[ast.expr]


def _statements_in(node: ast.AST, scope: ast.AST) -> Iterator[_Statement]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.If | ast.While):
            yield _Statement(child, scope, child.test, [])
        elif isinstance(child, ast.Assign):
            yield _Statement(child, scope, child.value, child.targets)
        elif isinstance(child, ast.AugAssign | ast.AnnAssign | ast.Return) and child.value:
            yield _Statement(child, scope, child.value, [] if isinstance(child, ast.Return) else [child.target])
        if not isinstance(child, ast.expr):
            yield from _statements_in(child, child if isinstance(child, _SCOPES) else scope)


@functools.cache
def _statements(file: str) -> list[_Statement]:
    try:
        module = ast.parse("".join(linecache.getlines(file)))
    except (SyntaxError, ValueError):  # it has changed since it ran
        return []
    return list(_statements_in(module, module))


def _on_line(file: str, line: int) -> list[_Statement]:
    return [each for each in _statements(file) if each.value.lineno <= line <= (each.value.end_lineno or line)]


def _parts(node: ast.AST) -> Iterator[ast.AST]:
    """Those on whose values its own may depend."""
    yield node
    if not (isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id == "len"):
        for child in ast.iter_child_nodes(node):
            yield from _parts(child)


def _key(node: ast.AST, scope: ast.AST) -> object:
    """A variable belongs to its function; an attribute or an item is known by its spelling."""
    if isinstance(node, ast.Name):
        return scope, node.id
    return ast.unparse(node) if isinstance(node, ast.Attribute | ast.Subscript) else node


def _assigned(statement: _Statement) -> Iterator[object]:
    for target in statement.targets:
        yield from (_key(each, statement.scope) for each in getattr(target, "elts", [target]))
    for part in _parts(statement.value):
        if isinstance(part, ast.NamedExpr):
            yield _key(part.target, statement.scope)


def _is_source(node: ast.AST, line: int, is_read: bool) -> bool:
    if not (isinstance(node, ast.Call) and node.lineno <= line <= (node.end_lineno or line)):
        return False
    return not is_read or getattr(node.func, "attr", getattr(node.func, "id", None)) in _READS


@functools.cache
def _follow(file: str, line: int, is_read: bool) -> tuple[int | None, bool]:
    """The line that compares what a call on this one gives, and whether that is returned."""
    statements, here = _statements(file), _on_line(file, line)
    held: set[object] = {part for each in here for part in _parts(each.value) if _is_source(part, line, is_read)}
    scopes = {each.scope for each in here}

    def uses(node: ast.AST, scope: ast.AST) -> bool:
        return any(_key(part, scope) in held for part in _parts(node))

    count = 0
    while count < (count := len(held)):
        near = statements if any(isinstance(key, str) for key in held) else [s for s in statements if s.scope in scopes]
        using = [each for each in near if uses(each.value, each.scope)]
        held.update(key for each in using for key in _assigned(each))
    if not held:
        return None, False
    lines = (
        part.lineno
        for each in using
        for part in _parts(each.value)
        if isinstance(part, ast.Compare) and isinstance(part.ops[0], _RANKING) and uses(part, each.scope)
    )
    is_returned = any(isinstance(each.node, ast.Return) and each.scope in scopes for each in using)
    return min(lines, key=lambda found: (found < line, found), default=None), is_returned


def deciding_line(stack: Iterable[Line], is_number: bool) -> Line | None:
    """`stack` is that of the read, innermost first. What is no number is the result of a comparison already."""
    for depth, (file, line) in enumerate(each for each in stack if not owners.is_plumbing(each[0])):
        if not is_number:
            return (file, line) if _on_line(file, line) or not _statements(file) else None
        found, is_returned = _follow(file, line, depth == 0)
        if found or not is_returned:
            return (file, found) if found else None
    return None
