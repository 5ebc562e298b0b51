"""Turns a jit function's statements into instructions. Helpers are inlined."""

import ast
import collections
import dataclasses
import inspect
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import triton.language as tl

from foothill._triton import carried
from foothill._triton.errors import Mistake
from foothill._triton.expressions import Expressions
from foothill._triton.language import hints, operators, table, tensors
from foothill._triton.language.builder import current
from foothill._triton.language.operators import plain
from foothill._triton.language.tensors import Tensor, ids, tensor
from foothill._triton.source import Source, source_of
from foothill._triton_core import Block, Instruction

_RETURNED = "the returned value"


@dataclasses.dataclass
class _Arm:
    instructions: list[Instruction]
    scope: dict[str, Any]

    @property
    def has_returned(self) -> bool:
        return _RETURNED in self.scope


def _returns(node: ast.AST) -> bool:
    return any(isinstance(each, ast.Return) for each in ast.walk(node))


def _assigned_in(loop: ast.For | ast.While) -> list[str]:
    nodes = [each for statement in loop.body for each in ast.walk(statement)]
    counters = {id(each.target) for each in nodes if isinstance(each, ast.For)}
    targets = [
        each.value if isinstance(each, ast.Subscript) else each
        for each in nodes
        if isinstance(getattr(each, "ctx", None), ast.Store)
    ]
    return sorted({each.id for each in targets if isinstance(each, ast.Name) and id(each) not in counters})


def _condition(value: Any) -> Tensor:
    if isinstance(value, Tensor) and value.numel != 1:
        raise TypeError(f"a condition must be one value, not {value}; use tl.where")
    return tensors.reshaped(tensor(value, tl.int1), ())


def _bounds(arg1: Any, arg2: Any = None, step: Any = None, *hints: Any, **named_hints: Any) -> tuple[Any, Any, Any]:
    return (
        (0, arg1, 1)
        if arg2 is None and step is None
        else (0, arg1, step)
        if arg2 is None
        else (arg1, arg2, 1 if step is None else step)
    )


class Walker(Expressions):
    def __init__(self, source: Source, scope: dict[str, Any], is_kernel: bool) -> None:
        super().__init__(source, scope)
        self._is_kernel = is_kernel
        self._loops = 0
        self._pending: collections.deque[ast.stmt] = collections.deque()

    def run(self) -> Any:
        try:
            self._walk(self.source.tree.body)
        except Mistake:
            raise
        except Exception as error:
            raise Mistake(error, current().place, self.source, self.node) from error
        return self.scope.get(_RETURNED)

    def inline(self, jitted: Any, /, *args: Any, **kwargs: Any) -> Any:
        source = source_of(jitted)
        bound = inspect.signature(source.function).bind(*args, **kwargs)
        bound.apply_defaults()
        return Walker(source, {name: plain(value) for name, value in bound.arguments.items()}, False).run()

    def _walk(self, statements: Iterable[ast.stmt]) -> None:
        outer, self._pending = self._pending, collections.deque(statements)
        while self._pending and _RETURNED not in self.scope:
            self.visit(self._pending.popleft())
        self._pending = outer

    def _bind(self, target: ast.expr, value: Any) -> None:
        if isinstance(target, ast.Tuple | ast.List):
            if not isinstance(value, tuple) or len(value) != len(target.elts):
                raise ValueError(f"cannot unpack this into {len(target.elts)} variables")
            for part, item in zip(target.elts, value, strict=True):
                self._bind(part, item)
        elif isinstance(target, ast.Name):
            self.scope[target.id] = value = carried.assigned(value)
            if isinstance(value, Tensor) and not self.source.is_tritons:
                current().names.setdefault(value.id, target.id)
        elif isinstance(target, ast.Subscript) and isinstance(items := self.visit(target.value), tuple):
            changed = list(items)
            changed[self.visit(target.slice)] = carried.assigned(value)
            self._bind(target.value, tuple(changed))
        else:
            raise SyntaxError(
                "only a variable can be assigned to; use tl.where or insert_slice to change part of a block"
            )

    def _Assign(self, node: ast.Assign) -> None:
        value = self.visit(node.value)
        for target in node.targets:
            self._bind(target, value)

    def _AugAssign(self, node: ast.AugAssign) -> None:
        self._bind(node.target, operators.on_two(node.op, self.visit(node.target), self.visit(node.value)))

    def _AnnAssign(self, node: ast.AnnAssign) -> None:
        if node.value is not None and "constexpr" in ast.unparse(node.annotation):
            self.scope[ast.unparse(node.target)] = self.visit(node.value)
        elif node.value is not None:
            self._bind(node.target, self.visit(node.value))

    def _Expr(self, node: ast.Expr) -> None:
        self.visit(node.value)

    def _Pass(self, node: ast.Pass) -> None:
        pass

    def _Assert(self, node: ast.Assert) -> None:
        hints.device_assert(self.visit(node.test), self.visit(node.msg) if node.msg else "")

    def _With(self, node: ast.With) -> None:
        """The vendor's `scope` only chooses a core."""
        for item in node.items:
            manager = self.visit(item.context_expr.func) if isinstance(item.context_expr, ast.Call) else None
            if not table.is_tritons(manager) or getattr(manager, "__name__", "") != "scope":
                raise NotImplementedError(f"`with {ast.unparse(item.context_expr)}`")
        self._pending.extendleft(reversed(node.body))

    def _Return(self, node: ast.Return) -> None:
        if self._loops:
            raise SyntaxError("Cannot have `return` statements inside `while` or `for` statements in triton")
        self.scope[_RETURNED] = node.value and self.visit(node.value)
        if self._is_kernel:
            current().emit("exit", [])

    def _arm(self, walk: Callable[[], object]) -> _Arm:
        outer, arm = self.scope, _Arm([], dict(self.scope))
        self.scope = arm.scope
        with current().into(arm.instructions):
            walk()
        arm.scope, self.scope = self.scope, outer
        return arm

    def _branch(self, condition: Tensor, arms: Sequence[_Arm], names: Iterable[str]) -> dict[str, Any]:
        yields: list[list[Tensor]] = [[], []]
        results: list[Tensor] = []

        def join(name: str, *values: Any) -> Tensor:
            for arm, taken, value in zip(arms, yields, values, strict=True):
                with current().into(arm.instructions):
                    taken.append(tensor(value))
            if not carried.is_alike(yields[0][-1], yields[1][-1]):
                raise carried.mismatch(name, yields[0][-1], yields[1][-1])
            results.append(Tensor.new(yields[0][-1].dtype, yields[0][-1].shape))
            return results[-1]

        first, second = (arm.scope for arm in arms)
        merged = {name: carried.paired(name, first.get(name), second.get(name), partial(join, name)) for name in names}
        blocks = [Block(arm.instructions, [], ids(*taken)) for arm, taken in zip(arms, yields, strict=True)]
        current().emit("branch", [condition.id], ids(*results), blocks=blocks)
        return merged

    def choose(self, condition: Tensor, node: ast.IfExp) -> Any:
        flag = _condition(condition)

        def arm_of(value: ast.expr) -> _Arm:
            return self._arm(lambda: self.scope.update({"the value": self.visit(value)}))

        return self._branch(flag, [arm_of(node.body), arm_of(node.orelse)], ["the value"])["the value"]

    def _If(self, node: ast.If) -> None:
        condition = self.visit(node.test)
        if not isinstance(condition, Tensor):
            self._pending.extendleft(reversed(node.body if condition else node.orelse))
            return
        flag = _condition(condition)
        # A helper cannot leave early, so each arm goes on to its end.
        takes_rest = _returns(node) and not self._is_kernel
        rest = list(self._pending) if takes_rest else []
        arms = [self._arm(partial(self._walk, [*body, *rest])) for body in (node.body, node.orelse)]
        going_on = [arm for arm in arms if not arm.has_returned]
        if takes_rest:
            self.scope.update(self._branch(flag, arms, [_RETURNED]))
        elif len(going_on) == 1:
            self._branch(flag, [arm if arm.has_returned else _Arm([], {}) for arm in arms], [])
            current().instructions.extend(going_on[0].instructions)
            self.scope = going_on[0].scope
        else:
            self.scope.update(self._branch(flag, arms, [name for name in arms[0].scope if name in arms[1].scope]))

    def _loop(self, node: ast.For | ast.While, op: str, bounds: Sequence[Tensor], **details: Any) -> None:
        if node.orelse:
            raise SyntaxError("a loop cannot have `else`")
        before = dict(self.scope)
        counter = node.target.id if isinstance(node, ast.For) and isinstance(node.target, ast.Name) else None
        names = [name for name in _assigned_in(node) if name in before and name != counter]

        def renewed() -> dict[str, Any]:
            return {name: carried.mapped(before[name], lambda old: Tensor.new(old.dtype, old.shape)) for name in names}

        def flat(scope: dict[str, Any]) -> list[Tensor]:
            return [each for name in names for each in carried.tensors_in(scope[name])]

        inside = renewed()
        self.scope.update(inside)
        arguments = flat(inside)
        for name in names:
            current().names.update((each.id, name) for each in carried.tensors_in(inside[name]))
        blocks = []
        if isinstance(node, ast.While):
            test = self._arm(lambda: self.scope.update({"": _condition(self.visit(node.test))}))
            blocks.append(Block(test.instructions, [], ids(test.scope[""])))
        elif counter is not None:
            arguments.append(Tensor.new(bounds[0].dtype))
            self.scope[counter] = arguments[-1]
        self._loops += 1
        body = self._arm(lambda: self._walk(node.body))
        self._loops -= 1
        for name in names:

            def vet(first: Any, second: Any, name: str = name) -> None:
                if not (isinstance(first, Tensor) and isinstance(second, Tensor) and carried.is_alike(first, second)):
                    raise carried.mismatch(f"the loop-carried variable {name}", first, second)

            carried.paired(name, inside[name], body.scope[name], vet)
        after = renewed()
        blocks.insert(0, Block(body.instructions, ids(*arguments), ids(*flat(body.scope))))
        current().emit(op, ids(*flat(before), *bounds), ids(*flat(after)), blocks=blocks, **details)
        self.scope = before | after | ({counter: bounds[0]} if counter else {})

    def _While(self, node: ast.While) -> None:
        self._loop(node, "repeat", [])

    def _For(self, node: ast.For) -> None:
        iterator = self.visit(node.iter.func) if isinstance(node.iter, ast.Call) else None
        name = getattr(iterator, "__name__", None) if iterator is range or table.is_tritons(iterator) else None
        if (
            not isinstance(node.iter, ast.Call)
            or not isinstance(node.target, ast.Name)
            or name not in ("range", "static_range", "parallel")
        ):
            raise SyntaxError("Only `range` and `static_range` iterators are currently supported")
        args, kwargs = self.arguments(node.iter)
        start, stop, step = _bounds(*args, **kwargs)
        if name == "static_range":
            annotation = ast.Name("constexpr")
            for value in reversed(range(*table.integers((start, stop, step), "each bound of static_range"))):
                counting = ast.AnnAssign(node.target, annotation, ast.copy_location(ast.Constant(value), node), 1)
                self._pending.extendleft(reversed([ast.copy_location(counting, node), *node.body]))
            return
        bounds = [tensors.reshaped(tensor(bound), ()) for bound in (start, stop, step)]
        if not all(bound.dtype.is_int() for bound in bounds):
            raise TypeError(f"For loop bounds and step must all be ints, are ({', '.join(map(str, bounds))})")
        dtype = max(
            (bound.dtype for bound in bounds), key=lambda each: (each.primitive_bitwidth, each.is_int_unsigned())
        )
        descends = isinstance(step, int) and step < 0
        steps = [tensor(bounds[0], dtype), tensor(bounds[1], dtype), tensor(step, tl.int64)]
        self._loop(node, "loop", steps, is_reversed=descends)
