"""Evaluates a kernel's expressions. A name is looked up only when it is reached, as dead code may name anything."""

import ast
import functools
import os
from collections.abc import Callable
from types import ModuleType
from typing import Any

import triton
import triton.language as tl

from foothill._triton.language import blocks, hints, maths, memory, operators, reductions, table  # noqa: F401
from foothill._triton.language.builder import current
from foothill._triton.language.operators import plain
from foothill._triton.language.tensors import Tensor
from foothill._triton.source import Source

_VENDORS = ("triton.language.extra.cann", "triton.language.extra.ascend", "triton.extension")
_METHODS = {"logical_and": operators.logical_and, "logical_or": operators.logical_or}


def jitted_in(value: Any) -> Any:
    """The jit function under any autotuner or heuristics; None for anything else."""
    while isinstance(value, triton.KernelInterface) and not isinstance(value, triton.JITFunction):
        value = value.fn
    return value if isinstance(value, triton.JITFunction) else None


class Expressions:
    def __init__(self, source: Source, scope: dict[str, Any]) -> None:
        self.source = source
        self.scope = scope
        self.node: ast.AST = source.tree

    def inline(self, jitted: Any, /, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError

    def choose(self, condition: Tensor, node: ast.IfExp) -> Any:
        raise NotImplementedError

    def visit(self, node: ast.AST) -> Any:
        """If it raises, `self.node` and the builder's place are those of the fault."""
        builder = current()
        outer = self.node, builder.place
        self.node = node
        if not self.source.is_tritons:
            builder.place = self.source.place(node)
        handler = getattr(self, f"_{type(node).__name__}", None)
        if handler is None:
            raise SyntaxError(f"unsupported AST node type: {type(node).__name__}")
        result = handler(node)
        self.node, builder.place = outer
        return result

    def _Constant(self, node: ast.Constant) -> Any:
        return node.value

    def _Name(self, node: ast.Name) -> Any:
        name, function = node.id, self.source.function
        if name in self.scope:
            return self.scope[name]
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        if name in cells:
            return plain(cells[name].cell_contents)
        names = function.__globals__
        if name not in names:
            if name not in operators.PYTHONS:
                raise NameError(f"{name} is not defined")
            return operators.PYTHONS[name]
        value = names[name]
        if isinstance(value, int | float | str | tl.constexpr):
            annotation = names.get("__annotations__", {}).get(name)
            is_declared = isinstance(value, tl.constexpr) or "constexpr" in str(annotation)
            if not is_declared and os.environ.get("TRITON_ALLOW_NON_CONSTEXPR_GLOBALS") != "1":
                problem = f"Cannot access global variable {name} from a kernel; make it tl.constexpr({value!r})"
                current().refusals[current().place] = problem
            current().globals[id(names), name] = names, name, value
        return plain(value)

    def _items(self, nodes: list[ast.expr]) -> tuple[Any, ...]:
        found: list[Any] = []
        for node in nodes:
            found += self.visit(node.value) if isinstance(node, ast.Starred) else [self.visit(node)]
        return tuple(found)

    def _Tuple(self, node: ast.Tuple | ast.List) -> tuple[Any, ...]:
        return self._items(node.elts)

    _List = _Tuple

    def _ListComp(self, node: ast.ListComp) -> tuple[Any, ...]:
        (generator,) = node.generators
        found, outer = [], dict(self.scope)
        for item in self.visit(generator.iter):
            self.scope[ast.unparse(generator.target)] = item
            if all(map(self.visit, generator.ifs)):
                found.append(self.visit(node.elt))
        self.scope = outer
        return tuple(found)

    def _Slice(self, node: ast.Slice) -> slice:
        return slice(*(part and self.visit(part) for part in (node.lower, node.upper, node.step)))

    def _Subscript(self, node: ast.Subscript) -> Any:
        value, index = self.visit(node.value), self.visit(node.slice)
        return blocks.subscript(value, index) if isinstance(value, Tensor) else plain(value[index])

    def _JoinedStr(self, node: ast.JoinedStr) -> str:
        return "".join(str(self.visit(part)) for part in node.values)

    def _FormattedValue(self, node: ast.FormattedValue) -> Any:
        return self.visit(node.value)

    def _BinOp(self, node: ast.BinOp) -> Any:
        return operators.on_two(node.op, self.visit(node.left), self.visit(node.right))

    def _UnaryOp(self, node: ast.UnaryOp) -> Any:
        return operators.on_one(node.op, self.visit(node.operand))

    def _Compare(self, node: ast.Compare) -> Any:
        if len(node.ops) > 1:
            raise SyntaxError("simultaneous multiple comparison is not supported; write (a < b) & (b < c)")
        return operators.on_two(node.ops[0], self.visit(node.left), self.visit(node.comparators[0]))

    def _BoolOp(self, node: ast.BoolOp) -> Any:
        if len(node.values) > 2 and not self.source.is_tritons:
            current().doubts[current().place] = (
                "Triton-Ascend 3.2 refuses chained boolean operators; write (a and b) and c"
            )
        is_and = isinstance(node.op, ast.And)
        unknown = []
        for operand in node.values:
            value = self.visit(operand)
            if isinstance(value, Tensor):
                unknown.append(value)
            elif bool(value) != is_and:
                return value
        if not unknown:
            return value
        join = operators.logical_and if is_and else operators.logical_or
        return functools.reduce(join, unknown if len(unknown) > 1 else [*unknown, *unknown])

    def _IfExp(self, node: ast.IfExp) -> Any:
        condition = self.visit(node.test)
        if isinstance(condition, Tensor):
            return self.choose(condition, node)
        return self.visit(node.body if condition else node.orelse)

    def _Attribute(self, node: ast.Attribute) -> Any:
        value, name = self.visit(node.value), node.attr
        if isinstance(value, Tensor) and name == "T":
            return blocks.trans(value)
        if isinstance(value, Tensor | memory.BlockPointer) and not hasattr(value, name):
            method = _METHODS.get(name) or table.BUILTINS.get(name)
            if method is None and jitted_in(getattr(tl, name, None)):
                method = functools.partial(self.inline, getattr(tl, name))
            if method is None:
                raise AttributeError(f"a tensor has no attribute {name}")
            return functools.partial(self._apply, method, value)
        if name == "value" and not hasattr(value, name):  # of a tl.constexpr
            return value
        if isinstance(value, int | float) and not hasattr(value, name):
            hint = "an integer argument that equals 1 is a constant, unless do_not_specialize names it"
            raise AttributeError(f"the constant {value} has no attribute {name}; {hint}")
        if isinstance(value, ModuleType) and value.__name__.startswith(_VENDORS) and not hasattr(value, name):
            raise NotImplementedError(f"{value.__name__}.{name}")
        return plain(getattr(value, name))

    def _apply(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """A builtin sees a jit function as one that it can call."""

        def callable_of(value: Any) -> Any:
            return functools.partial(self.inline, value) if isinstance(value, triton.JITFunction) else value

        return function(*map(callable_of, args), **{name: callable_of(value) for name, value in kwargs.items()})

    def arguments(self, node: ast.Call) -> tuple[tuple[Any, ...], dict[str, Any]]:
        if any(keyword.arg is None for keyword in node.keywords):
            raise SyntaxError("a call cannot take **keywords")
        return self._items(node.args), {str(keyword.arg): self.visit(keyword.value) for keyword in node.keywords}

    def _Call(self, node: ast.Call) -> Any:
        function = self.visit(node.func)
        args, kwargs = self.arguments(node)
        module = function.__module__ if table.is_tritons(function) else ""
        if module.startswith(("triton.language.extra.cuda", "triton.language.extra.hip")):
            current().doubts[current().place] = f"{module} is a GPU's; use triton.language.extra.cann.libdevice"
        if meaning := table.meaning_of(function):
            return self._apply(meaning, *args, **kwargs)
        if jitted := jitted_in(function):
            return self.inline(jitted, *args, **kwargs)
        if getattr(function, "__triton_builtin__", False) or module.endswith(".libdevice"):
            raise NotImplementedError(f"{function.__module__}.{function.__name__}")
        if function is tl.constexpr:
            return args[0]
        if module.endswith(".standard"):  # in Triton 3.2 its plain helpers take nothing else
            args = tuple(map(tl.constexpr, args))
        return plain(function(*args, **kwargs))
