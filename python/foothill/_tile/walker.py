"""Runs a kernel's statements. Python evaluates each, but for the loops and branches that have to wait for run time."""

from __future__ import annotations

import ast
import dataclasses
import functools
import inspect
import types
from collections.abc import Callable, Sequence
from typing import Any

from foothill._install.owners import here, is_plumbing
from foothill._tile import branches, control, hooks
from foothill._tile.builder import current
from foothill._tile.containers import Names, Unsettled, flatten, holds_run_time_values, unflatten
from foothill._tile.errors import KernelSyntaxError, ParserError, Place, PyptoError, mistake, warn
from foothill._tile.scalars import Scalar, is_symbolic
from foothill._tile.source import HOOKS, ITEM, Source, has_exit, source_of
from foothill._tile.values import Value

_RESULT = "the result"
_MOST_SPLITS = 5  # each doubles the code after it


@dataclasses.dataclass
class _Exit:
    statement: ast.stmt  # a return, a break or a continue
    value: Any = None


class _Frame:
    """One call. Its locals and a copy of its globals share a dict, which is where nested functions look too."""

    def __init__(self, function: types.FunctionType, source: Source, arguments: Names) -> None:
        self.source = source
        self.names: Names = {name: value for name, value in function.__globals__.items() if name not in source.locals}
        self.names |= captured(function) | arguments
        self.names[HOOKS] = types.SimpleNamespace(**vars(hooks), callee=functools.partial(callee, caller=self))
        self.rebound_by_helpers: dict[str, Place] = {}
        self._unsettled: Names = {}
        self._python_loops = self._splits = 0

    def _place(self, node: ast.stmt | ast.expr) -> Place:
        return self.source.file, node.lineno

    def evaluate(self, node: ast.stmt | ast.expr) -> Any:
        try:
            return eval(self.source.code(node), self.names)
        except NameError as error:
            if error.name in self._unsettled:
                problem = f"`{error.name}` {self._unsettled[error.name].reason}; give it one type and shape"
                raise mistake(TypeError, problem, self._place(node)) from None
            if error.name in self.source.locals and current().scope.loops:
                problem = f"`{error.name}` has no value here. To carry it from an earlier iteration, make it before the"
                raise mistake(NameError, f"{problem} loop, with pypto.tensor", self._place(node), ParserError) from None
            raise

    def run(self, statements: Sequence[ast.stmt]) -> _Exit | None:
        for at, statement in enumerate(statements):
            ended = None
            if isinstance(statement, ast.If):
                condition, rest = self.evaluate(statement.test), statements[at + 1 :]
                if not is_symbolic(condition):
                    return self.run([*(statement.body if condition else statement.orelse), *rest])
                # The rest goes into each side if one returns, or if it needs values that the two cannot share.
                if self.source.facts[statement].returns or not self._branch(statement, condition, (), rest)[0]:
                    return self._branch(statement, condition, rest, ())[1]
            elif isinstance(statement, (ast.For, ast.While)):
                ended = self._loop(statement)
            elif isinstance(statement, ast.Return):
                ended = _Exit(statement, statement.value and self.evaluate(statement.value))
            elif isinstance(statement, (ast.Break, ast.Continue)):
                ended = _Exit(statement)
            else:
                self.evaluate(statement)
                for name in self.source.facts[statement].assigned:
                    if isinstance(value := self.names.get(name), Value):
                        current().name(value, name)
            if ended:
                return ended
        return None

    def _locals(self) -> Names:
        held = {name: self.names[name] for name in sorted(self.source.locals & self.names.keys())}
        return self._unsettled | held

    def _restore(self, values: Names) -> None:
        for name in self.source.locals:
            self.names.pop(name, None)
        self._unsettled = {name: value for name, value in values.items() if isinstance(value, Unsettled)}
        self.names |= {name: value for name, value in values.items() if name not in self._unsettled}

    def _changeable(self, statements: Sequence[ast.stmt]) -> Names:
        """The names that these statements assign, and the containers whose items they might."""
        names = {name for statement in statements for name in self.source.facts[statement].assigned}
        return {name: value for name, value in self._locals().items() if name in names or holds_run_time_values(value)}

    def _branch(
        self, statement: ast.If, condition: Scalar, rest: Sequence[ast.stmt], later: Sequence[ast.stmt]
    ) -> tuple[bool, _Exit | None]:
        """Each side ends with `rest`. False, with nothing recorded, if `later` needs what the sides disagree about."""
        before = self._locals()
        items, exits = flatten(before), []

        def side(body: Sequence[ast.stmt]) -> Names:
            self._restore(unflatten(items))
            self._splits += bool(rest)
            ended = self.run([*body, *rest])
            self._splits -= bool(rest)
            if ended and (self._python_loops or not isinstance(ended.statement, ast.Return)):
                problem = f"a loop cannot be left under `{condition}`, which is known only at run time"
                raise mistake(SyntaxError, problem, self._place(ended.statement), KernelSyntaxError)
            exits.extend([ended] if ended else [])
            return self._changeable([statement, *rest]) | ({_RESULT: ended.value} if ended else {})

        sides = [functools.partial(side, body) for body in (statement.body, statement.orelse)]
        may_split = later and self._splits < _MOST_SPLITS and not (self._python_loops and has_exit(later))
        needs = functools.partial(self.source.reads, later) if may_split else None
        if (after := branches.branch(condition, sides, self._place(statement), needs)) is None:
            self._restore(unflatten(items))
            return False, None
        result = after.pop(_RESULT, None)
        if isinstance(result, Unsettled):
            raise mistake(TypeError, f"{_RESULT} {result.reason}", self._place(statement))
        self._restore(before | after)
        return True, _Exit(exits[0].statement, result) if exits else None

    def _assign(self, target: ast.expr, value: object) -> None:
        self.names[ITEM] = value
        exec(self.source.code(target, as_target=True), self.names)

    def _holds(self, test: ast.expr) -> bool:
        if is_symbolic(condition := self.evaluate(test)):
            problem = f"`while` cannot test `{condition}`, which is known only at run time; use pypto.loop"
            raise mistake(TypeError, problem, self._place(test))
        return bool(condition)

    def _loop(self, statement: ast.For | ast.While) -> _Exit | None:
        if isinstance(statement, ast.While):
            items = iter(functools.partial(self._holds, statement.test), False)
        elif isinstance(items := self.evaluate(statement.iter), control.Range):
            self._run_time_loop(statement, items)
            return None
        self._python_loops += 1
        ended = None
        for item in items:
            if isinstance(statement, ast.For):
                self._assign(statement.target, item)
            if (ended := self.run(statement.body)) and not isinstance(ended.statement, ast.Continue):
                break
        self._python_loops -= 1
        return ended if ended and isinstance(ended.statement, ast.Return) else None

    def _run_time_loop(self, statement: ast.For, over: control.Range) -> None:
        before = self._locals()
        targets = [node.id for node in ast.walk(statement.target) if isinstance(node, ast.Name)]

        def body(item: object, names: Names) -> Names:
            self._restore(before | names)
            self._assign(statement.target, item)
            if ended := self.run(statement.body):
                raise control.left_early(self._place(ended.statement))
            return {name: value for name, value in self._changeable([statement]).items() if name not in targets}

        carried = {name: value for name, value in self._changeable([statement]).items() if name not in targets}
        after = over.record(targets[0] if targets else over.name, carried, body)
        self._restore(before | {name: self.names[name] for name in targets if name in self.names} | after)
        for name in self.source.facts[statement].updated:
            if isinstance(before.get(name), float) and isinstance(after.get(name), float):
                problem = f"`{name}` is a float, and a loop carries only tensors and integers, so every iteration"
                place = self.source.file, self.source.facts[statement].assigned[name]
                warn("tile-lost-value", f"{problem} starts from {before[name]}; keep it in a tensor", place)


def captured(function: types.FunctionType) -> Names:
    found = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            found[name] = cell.cell_contents
        except ValueError:  # it is not assigned yet
            continue
    return found


def _inline(function: types.FunctionType, source: Source, caller: _Frame | None, /, *args: Any, **kwargs: Any) -> Any:
    bound = inspect.signature(function, follow_wrapped=False).bind(*args, **kwargs)
    bound.apply_defaults()
    frame = _Frame(function, source, bound.arguments)
    ended = frame.run(source.body)
    # As in the vendor's front end, rebinding a parameter rebinds the caller's variables that held the tensor.
    for parameter, given in bound.arguments.items():
        now = frame.names.get(parameter)
        if caller and isinstance(given, Value) and isinstance(now, Value) and now is not given:
            for name in [name for name in caller.source.locals if caller.names.get(name) is given]:
                caller.names[name], caller.rebound_by_helpers[name] = now, here()
    return ended.value if ended else None


def callee(function: Any, caller: _Frame | None = None) -> Any:
    """What to call in place of a function: the user's own run by the kernel's rules."""
    if isinstance(function, types.FunctionType):
        code = function.__code__
        source = None if is_plumbing(code.co_filename) else source_of(code, code.co_filename)
        return functools.partial(_inline, function, source, caller) if source and not source.unsupported else function
    if isinstance(function, types.MethodType):
        return functools.partial(callee(function.__func__, caller), function.__self__)
    if isinstance(function, functools.partial):
        return functools.partial(callee(function.func, caller), *function.args, **function.keywords)
    if isinstance(function, types.BuiltinFunctionType):
        return hooks.BUILTINS.get(function, function) if function.__name__ in ("min", "max") else function
    if callable(function) and isinstance(method := type(function).__call__, types.FunctionType):
        return functools.partial(callee(method, caller), function)
    return function


def _at_its_line(error: Exception, otherwise: Place) -> PyptoError:
    place, traceback = otherwise, error.__traceback__
    while traceback:
        file = traceback.tb_frame.f_code.co_filename
        place = place if is_plumbing(file) else (file, traceback.tb_lineno)
        traceback = traceback.tb_next
    message = str(error)
    if isinstance(error, TypeError) and message.endswith("must be Tensor, not Tensor"):
        message = "torch's functions do not take a kernel's tensors; use pypto's"
    return mistake(type(error), message, place, ParserError)


def run_kernel(function: Callable[..., object], arguments: inspect.BoundArguments) -> None:
    """Records the kernel in the current builder."""
    builder = current()
    source = None
    if isinstance(function, types.FunctionType) and not hasattr(function, "__wrapped__"):
        source = source_of(function.__code__, function.__code__.co_filename)
    if source and source.unsupported:
        what, line = source.unsupported
        raise mistake(SyntaxError, f"{what} is not allowed in a kernel", (source.file, line), KernelSyntaxError)
    if source and source.whole.returns:
        problem = "a kernel cannot `return`; take the output as a parameter, and write `out[:] = ...`"
        raise mistake(SyntaxError, problem, (source.file, source.whole.returns), KernelSyntaxError)
    try:
        if source and isinstance(function, types.FunctionType):
            frame = _Frame(function, source, arguments.arguments)
            frame.run(source.body)
        else:
            callee(function)(*arguments.args, **arguments.kwargs)
            return
    except PyptoError as error:
        raise error.with_traceback(None) from None  # its text has the user's line, and the rest is ours
    except Exception as error:
        raise _at_its_line(error, builder.place) from error
    _warn_of_rebinding(frame, arguments.arguments)


def _warn_of_rebinding(frame: _Frame, arguments: Names) -> None:
    """An input may be rebound: it is read, and so is its new value."""
    stored, source = current().stored, frame.source
    for name, value in arguments.items():
        line, last = source.whole.assigned.get(name), frame.names.get(name)
        place = (source.file, line) if line else frame.rebound_by_helpers.get(name)
        if not place or not isinstance(value, Value) or value.register in stored:
            continue
        if not value.read_at or not stored or (isinstance(last, Value) and last.never_read):
            problem = f"`{name}` is rebound here but never stored, so the caller's tensor stays as it was"
            warn("tile-lost-value", f"{problem}; write `{name}[:] = ...`", place)
