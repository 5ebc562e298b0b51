"""Finds a function's source, and prepares it to be run statement by statement."""

from __future__ import annotations
import __future__

import ast
import dataclasses
import functools
import inspect
import linecache
import re
from collections.abc import Sequence
from types import CodeType
from typing import Any, TypeVar

HOOKS = "_tile_hooks_"  # the name under which rewritten expressions find hooks.py
ITEM = "_tile_item_"  # and a loop's target its value

_UNSUPPORTED: dict[type[ast.AST], str] = {
    ast.With: "`with`",
    ast.Try: "`try`",
    ast.Import: "`import`",
    ast.ImportFrom: "`import`",
    ast.Global: "`global`",
    ast.Nonlocal: "`nonlocal`",
    ast.ClassDef: "`class`",
    ast.Match: "`match`",
    ast.GeneratorExp: "a generator expression (write a list comprehension)",
    ast.Yield: "`yield`",
    ast.YieldFrom: "`yield`",
    ast.Await: "`await`",
}

Node = TypeVar("Node", bound=ast.AST)


@dataclasses.dataclass
class Facts:
    """Of a statement and all within it."""

    assigned: dict[str, int] = dataclasses.field(default_factory=dict)  # the first line for each name
    read: set[str] = dataclasses.field(default_factory=set)
    updated: set[str] = dataclasses.field(default_factory=set)  # those assigned from their own value
    returns: int = 0  # the line of a `return`


def _updated(statement: ast.stmt) -> str | None:
    """The name in `n += 1` or `n = n + 1`."""
    match statement:
        case ast.AugAssign(target=ast.Name(id=name)):
            return name
        case ast.Assign(targets=[ast.Name(id=name)], value=ast.BinOp(left=left, right=right)):
            return name if name in (getattr(left, "id", None), getattr(right, "id", None)) else None
    return None


class _Rewriter(ast.NodeTransformer):
    """Sends calls, and the operators that Python will not let a class define, through the hooks."""

    def __init__(self) -> None:
        self.facts: dict[ast.AST, Facts] = {}
        self.unsupported: tuple[str, int] | None = None
        self._open: list[Facts] = []

    def visit(self, node: Any) -> Any:
        kind = type(node)
        if kind is ast.Constant:
            return node
        if kind is ast.Name:
            if type(node.ctx) is not ast.Load:
                self._assign(node.id, node.lineno)
            elif node.id in ("super", "locals"):
                self._refuse(f"`{node.id}()`", node)
            else:
                for facts in self._open:
                    facts.read.add(node.id)
            return node
        if kind in _UNSUPPORTED:
            self._refuse(_UNSUPPORTED[kind], node)
        if not isinstance(node, ast.stmt):
            return super().visit(node)
        if isinstance(node, (ast.For, ast.While)) and node.orelse:
            self._refuse("`else` after a loop", node)
        self._open.append(Facts())
        if updated := _updated(node):
            for facts in self._open:
                facts.updated.add(updated)
        for facts in self._open if kind is ast.Return else ():
            facts.returns = facts.returns or node.lineno
        made = super().visit(node)
        self.facts[made] = self._open.pop()
        return made

    def _assign(self, name: str, line: int) -> None:
        for facts in self._open:
            facts.assigned.setdefault(name, line)

    def _refuse(self, what: str, node: ast.stmt | ast.expr) -> None:
        self.unsupported = self.unsupported or (what, node.lineno)

    def _hook(self, name: str, at: ast.expr, *arguments: ast.expr) -> ast.expr:
        hooks = ast.copy_location(ast.Name(HOOKS, ast.Load()), at)
        return ast.copy_location(
            ast.Call(ast.copy_location(ast.Attribute(hooks, name, ast.Load()), at), [*arguments], []), at
        )

    def _later(self, node: ast.expr) -> ast.expr:
        if any(isinstance(inner, ast.NamedExpr) for inner in ast.walk(node)):
            self._refuse("`:=` in a part that may be skipped", node)
        return ast.copy_location(ast.Lambda(ast.arguments([], [], None, [], [], None, []), self.visit(node)), node)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        if len(self._open) == 1:
            node.body = [self.visit(statement) for statement in node.body]
        else:  # it gets its own turn when it is called
            self._assign(node.name, node.lineno)
            for inner in ast.walk(node):
                if isinstance(inner, ast.Nonlocal):
                    self._refuse(_UNSUPPORTED[ast.Nonlocal], inner)
        return node

    def visit_If(self, node: ast.If | ast.While) -> ast.AST:
        self.generic_visit(node)
        node.test = self._hook("tested", node.test, node.test)
        return node

    visit_While = visit_If

    def visit_For(self, node: ast.For) -> ast.AST:
        self.generic_visit(node)
        unpacked = ast.copy_location(ast.Constant(isinstance(node.target, ast.Tuple)), node.iter)
        node.iter = self._hook("iterated", node.iter, node.iter, unpacked)
        return node

    def visit_comprehension(self, node: ast.comprehension) -> ast.AST:
        node.iter, node.ifs = self.visit(node.iter), [self.visit(test) for test in node.ifs]
        return node

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        plain = ast.Assign([self.visit(node.target)], self.visit(node.value)) if node.value else ast.Pass()
        return ast.copy_location(plain, node)

    def visit_Assert(self, node: ast.Assert) -> ast.AST:
        node.test, node.msg = (
            self._hook("asserted", node.test, self.visit(node.test)),
            node.msg and self.visit(node.msg),
        )
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        node.func = self._hook("callee", node.func, node.func)
        return node

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        return self._hook("both" if isinstance(node.op, ast.And) else "either", node, *map(self._later, node.values))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        self.generic_visit(node)
        return self._hook("negate", node, node.operand) if isinstance(node.op, ast.Not) else node

    def visit_IfExp(self, node: ast.IfExp) -> ast.AST:
        return self._hook("choose", node, self.visit(node.test), self._later(node.body), self._later(node.orelse))

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        if len(node.ops) == 1 and not isinstance(node.ops[0], (ast.In, ast.NotIn)):
            return self.generic_visit(node)
        names = ast.copy_location(ast.Constant(" ".join(type(op).__name__ for op in node.ops)), node)
        return self._hook("compare", node, names, *map(self._later, [node.left, *node.comparators]))


class Source:
    def __init__(self, code: CodeType, tree: ast.FunctionDef) -> None:
        rewriter = _Rewriter()
        rewriter.visit(tree)
        self.file = code.co_filename
        self.body = tree.body
        self.facts = rewriter.facts
        self.whole = rewriter.facts[tree]
        self.unsupported = rewriter.unsupported
        self.locals = frozenset(code.co_varnames + code.co_cellvars)
        self._name = code.co_name
        self._compiled: dict[ast.AST, CodeType] = {}

    def reads(self, statements: Sequence[ast.stmt], name: str) -> bool:
        """Whether they may use the value that a name has before them. It may be that of an item, as in `a[0]`."""
        name = re.split(r"[.\[]", name)[0]
        for statement in statements:
            facts = self.facts[statement]
            if name in facts.read or name in facts.updated:
                return True
            if isinstance(statement, ast.Assign) and name in facts.assigned:
                break
        return False

    def code(self, node: ast.stmt | ast.expr, as_target: bool = False) -> CodeType:
        """Runs a statement, evaluates an expression, or assigns ITEM to one."""
        if node not in self._compiled:
            tree: ast.Module | ast.Expression
            if isinstance(node, ast.stmt):
                tree = ast.Module([node], [])
            elif as_target:
                item = ast.copy_location(ast.Name(ITEM, ast.Load()), node)
                tree = ast.Module([ast.copy_location(ast.Assign([node], item), node)], [])
            else:
                tree = ast.Expression(node)
            mode = "exec" if isinstance(tree, ast.Module) else "eval"
            code = compile(tree, self.file, mode, __future__.annotations.compiler_flag, dont_inherit=True)
            self._compiled[node] = code.replace(co_name=self._name)
        return self._compiled[node]


def has_exit(statements: Sequence[ast.stmt]) -> bool:
    return any(
        isinstance(node, (ast.Break, ast.Continue, ast.Return)) for each in statements for node in ast.walk(each)
    )


def _indentation(line: str) -> int:
    return len(line) - len(line.lstrip())


def _parse(lines: list[str], code: CodeType) -> ast.FunctionDef | None:
    """Parses no more of the file than the function: up to the first outdented line at which it is complete."""
    first = code.co_firstlineno - 1
    last = max((line for _, _, line in code.co_lines() if line), default=first + 1)
    depth = _indentation(lines[first])
    padding = "\n" * (first - 1) + "if 1:\n" if depth else "\n" * first
    for end in range(last, len(lines) + 1):
        if end < len(lines) and (lines[end].strip()[:1] in ("", "#") or _indentation(lines[end]) > depth):
            continue
        try:
            found = ast.parse(padding + "".join(lines[first:end])).body[0]
        except (SyntaxError, IndexError):
            continue
        found = found.body[0] if isinstance(found, ast.If) else found
        return found if isinstance(found, ast.FunctionDef) and found.name == code.co_name else None
    return None


@functools.lru_cache(maxsize=4096)
def source_of(code: CodeType, file: str) -> Source | None:
    """None if there is none to be had. Code objects of different files can be equal, hence `file`."""
    linecache.checkcache(file)
    lines = linecache.getlines(file)
    if code.co_name == "<lambda>" or code.co_flags & inspect.CO_COROUTINE or len(lines) < code.co_firstlineno:
        return None
    tree = _parse(lines, code)
    return Source(code, tree) if tree else None
