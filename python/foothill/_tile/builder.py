"""Appends instructions to a program, as the Python of a kernel runs."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import enum
import functools
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

from foothill import _tile_core
from foothill._install.owners import here
from foothill._tile import merges
from foothill._tile.errors import FeError, Place, from_core, mistake
from foothill._tile.expressions import Expressions
from foothill._tile.paths import Paths
from foothill._tile.scalars import Atom, Scalar, is_symbolic, of_atom, scalar
from foothill._tile.values import DYNAMIC, Size, Value, warn_if_lost

MOST_INSTRUCTIONS = 1_000_000
_KEEP_ELEMENTS = {"bind", "cast", "clone", "expand", "permute", "reshape", "reshape_inplace", "view", "view_dtype"}

Options = dict[str, int | Sequence[int]]  # as in src/tile/ir/options.h
Result = TypeVar("Result")


class Author(enum.IntEnum):
    """The device's rules bind only what the user wrote."""

    USER = 0
    COMPOSITE = 1
    MATMUL_EPILOGUE = 2


class CubeTile(NamedTuple):
    """The blocks that a matmul moves into L0 and L1."""

    m0: int = 0
    m1: int = 0
    k0: int = 0
    k1_left: int = 0
    k1_right: int = 0
    n0: int = 0
    n1: int = 0
    splits_k: bool = False


class Setting(NamedTuple):
    vector: tuple[int, ...] = ()
    cube: CubeTile | None = None
    conv: tuple[Any, ...] = ()  # only read back
    vector_place: Place = ("", 0)
    cube_place: Place = ("", 0)
    label: str = ""
    merging: tuple[merges.Entries, ...] = ((), (), merges.entries({-1: 1}))  # by option
    scope: int = -1


class BareView(NamedTuple):
    value: Value
    place: Place
    axis: int
    size: int
    offset: Scalar


@dataclasses.dataclass(eq=False)
class Loop:
    start: Scalar
    stop: Scalar
    step: Scalar
    index: Scalar
    entered_at: int
    repeats: bool
    # The variables that its tensors' offsets and sizes use, and its views without a valid shape.
    used: set[Atom] = dataclasses.field(default_factory=set)
    bare_views: list[BareView] = dataclasses.field(default_factory=list)


@dataclasses.dataclass
class Scope:
    block: int = 0
    setting: Setting = dataclasses.field(default_factory=Setting)
    loops: tuple[Loop, ...] = ()
    paths: Paths | None = None  # if plain Python drives the loop
    loads: dict[object, Scalar] = dataclasses.field(default_factory=dict)


class _State(threading.local):
    def __init__(self) -> None:
        self.builder: Builder | None = None
        self.outside = Scope()


_state = _State()


def active() -> Builder | None:
    return _state.builder


def current() -> Builder:
    if _state.builder is None:
        raise mistake(RuntimeError, "this works only inside a pypto.frontend.jit kernel, or `with pypto.function(...)`")
    return _state.builder


def scope() -> Scope:
    return _state.builder.scope if _state.builder else _state.outside


class Builder:
    def __init__(self, name: str, place: Place, value_type: type[Value], traced: bool) -> None:
        self.program = _tile_core.Program(name)
        self.place = place
        self.started = time.perf_counter()
        self.traced = traced  # plain Python runs it all
        self.scope = Scope(setting=_state.outside.setting)
        self.clock = 0
        self.stored: set[int] = set()  # registers
        self.moved_views: list[tuple[Value, int, Place]] = []
        self._value_type = value_type
        self._expressions = Expressions(self.program, self)
        self._parameters = 0
        self._idle_blocks: set[int] = set()  # they hold nothing but empty loops and branches
        self._retyped: list[tuple[int, Value, Value]] = []  # when, which, and a copy from before
        self.line = functools.cache(lambda place: self.program.line(*place))
        self._setting = functools.cache(self._add_setting)
        self.line(place)

    @contextlib.contextmanager
    def building(self) -> Iterator[None]:
        if _state.builder is not None:
            raise mistake(RuntimeError, "a kernel is already being recorded; pypto.function cannot nest")
        _state.builder = self
        try:
            yield
        finally:
            _state.builder = None
        if self.scope.loops:
            raise mistake(SyntaxError, "a pypto.loop was left early; it takes no break or return", self.place)

    def enter(self, block: int, loop: Loop | None = None, paths: Paths | None = None) -> Scope:
        """Returns the scope to go back to."""
        outer = self.scope
        self._idle_blocks.add(block)
        self.scope = Scope(block, outer.setting, (*outer.loops, loop) if loop else outer.loops, paths)
        outer.loads.clear()
        return outer

    def _once(self, step: Callable[..., Result], *arguments: Any) -> Result:
        return self.scope.paths.once(step, *arguments) if self.scope.paths else step(*arguments)

    def _add_setting(self, setting: Setting) -> int:
        given = list(map(merges.for_core, merges.OPTIONS, setting.merging))
        lines = self.line(setting.vector_place), self.line(setting.cube_place)
        blocks = _tile_core.CubeTile(**setting.cube._asdict()) if setting.cube else None
        return self.program.setting(setting.vector, blocks, *lines, setting.label, given, setting.scope)

    # Scalars.

    def variable(self, name: str, form: str = "variable", operands: Sequence[Size] = ()) -> Atom:
        return Atom(form, name, tuple(map(scalar, operands)), self._once(self.program.variable), self)

    def snapshot(self, name: str, value: Size) -> Scalar:
        """A variable that is set to the value here."""
        atom = self.variable(name, operands=[value])
        self.emit("set", scalars=[value], variable=atom)
        return of_atom(atom)

    def name_sizes(self, axes: Sequence[object], parameter: Value) -> None:
        """Gives the named ones among these axes the parameter's sizes."""
        for axis, size in zip(axes, self.sizes_of(parameter), strict=False):
            if isinstance(axis, Scalar) and axis.atom:
                self._expressions.named.setdefault(axis.atom, scalar(size))

    def load(self, source: Value, index: Sequence[Size]) -> Scalar:
        key = (self.register_of(source), *(scalar(each).key for each in index))
        if key not in self.scope.loads:
            atom = self.variable(f"{source.title or 'tensor'}{list(index)}", "load", index)
            self.emit("load", [source], index, variable=atom)
            self.scope.loads[key] = of_atom(atom)
        return self.scope.loads[key]

    def extent(self, source: Value, axis: int, name: str) -> Scalar:
        key = (self.register_of(source), axis)
        if key not in self.scope.loads:
            atom = self.variable(f"{source.title or 'tensor'}.{name}[{axis}]")
            self.emit("extent", [source], options={"axis": axis}, variable=atom)
            self.scope.loads[key] = of_atom(atom)
        return self.scope.loads[key]

    def decide(self, condition: Scalar) -> bool:
        paths = self.scope.paths
        if paths is None:
            raise mistake(
                TypeError,
                f"`{condition}` is known only at run time, so Python cannot test it here. "
                + (
                    "Put the `if` inside a pypto.loop"
                    if self.traced
                    else "Use an `if` of the kernel, or of a helper that has only the Python that a kernel may"
                ),
            )

        def branch() -> list[int]:
            blocks = [self.program.block(), self.program.block()]
            self.scope.paths = None
            self.emit("if", scalars=[condition], blocks=blocks)
            self.scope.paths = paths
            return blocks

        if condition.key not in paths.decided:
            paths.decided[condition.key], self.scope.block = paths.fork(branch)
        return paths.decided[condition.key]

    # Tensors.

    def add_parameters(self, values: Sequence[Value]) -> None:
        """They must have their names and types."""
        for value in values:
            try:
                value.take(self, self.program.parameter(value.title, value.item, value.static, value.nz))
            except ValueError as failure:
                raise mistake(ValueError, f"`{value.title}`: {failure}") from None
            value.pinned, value.unused, value.view_of = True, False, value.title
        self._parameters = len(values)
        for value in values:
            value.sizes = self.sizes_of(value)

    def sizes_of(self, value: Value) -> list[Size]:
        if value.sizes is not None:
            return list(value.sizes)
        return [
            self.extent(value, axis, "shape") if size == DYNAMIC else size for axis, size in enumerate(value.static)
        ]

    def declare(self, value: Value, sizes: Sequence[Size]) -> None:
        """Gives the value a register, with no contents."""
        dynamic = any(map(is_symbolic, sizes))
        (made,) = self.emit("tensor", scalars=sizes if dynamic else (), item=value.item, shape=sizes, title=value.title)
        value.take(self, (made.register, made.item, made.static, False))
        value.sizes, value.unused, value.pinned = list(sizes), True, False

    def register_of(self, value: Value) -> int:
        if value.owner is not self:
            if value.owner is not None or DYNAMIC in value.static:
                raise mistake(ValueError, f"`{value.title or value.describe()}` is no tensor of this kernel")
            # It was made before the kernel, so it outlives every loop.
            inner, self.scope = self.scope, Scope()
            self.declare(value, value.static or [1])
            self.scope = inner
        return value.register

    def name(self, value: Value, title: str) -> None:
        if not value.title and value.owner is self:
            value.title = title
            self.program.rename(value.register, title)

    def emit(
        self,
        op: str,
        inputs: Sequence[Value] = (),
        scalars: Sequence[Size] = (),
        options: Options | None = None,
        *,
        item: str = "DT_FP32",
        shape: Sequence[Size] = (),
        title: str = "",
        number: float = 0,
        variable: Atom | None = None,
        blocks: Sequence[int] = (),
        into: Value | None = None,
        author: Author = Author.USER,
        block: int | None = None,
        place: Place | None = None,
    ) -> list[Value]:
        """`item`, `shape` and `title` are what the result is declared as. It goes `into` a register, or a new one."""
        self.clock += 1
        if self.clock > MOST_INSTRUCTIONS:
            raise mistake(RuntimeError, f"the kernel has over {MOST_INSTRUCTIONS} operations; use pypto.loop")
        registers = [self.register_of(value) for value in inputs]
        for value in inputs if op != "bind" else ():
            value.note_read(self.clock)
        if not blocks and variable is None:
            for loop in self.scope.loops:
                loop.used.update(*(each.sources for each in scalars if isinstance(each, Scalar)))
        block, place = self.scope.block if block is None else block, place or here()
        lowered = [self._expressions.lower(each) for each in scalars]
        if not blocks or not self._idle_blocks.issuperset(blocks):
            self._idle_blocks.discard(block)
            for each in scalars if op != "set" else ():
                self._expressions.warn_if_valueless(each, place)
        try:
            described = self._once(
                self.program.emit,
                block,
                op,
                registers,
                lowered,
                options or {},
                number,
                variable.variable if variable else -1,
                blocks,
                () if into is None else [into.register],
                (self.line(place), self._setting(self.scope.setting), author),
                item,
                [DYNAMIC if is_symbolic(size) else int(size) for size in shape],
                title,
            )
        except (_tile_core.Mistake, ValueError) as failure:
            raise from_core(failure, FeError) from None
        results = [object.__new__(self._value_type) for _ in described]
        for result, each in zip(results, described, strict=True):
            result.take(self, each)
            if op in _KEEP_ELEMENTS:
                result.origin = inputs[0].origin
        return results

    def store(
        self, op: str, inputs: Sequence[Value], scalars: Sequence[Size] = (), options: Options | None = None
    ) -> None:
        """An operator that changes its first input."""
        self.emit(op, inputs, scalars, options)
        self.stored.add(inputs[0].register)
        self.scope.loads.clear()

    def replace(self, target: Value, value: Value) -> None:
        """From here on the target holds the value, whichever way control comes round to it."""
        self.register_of(target)
        self.scope.loads.clear()
        if target.view_of:
            self.moved_views.append((target, self.clock + 1, here()))
        if target.unused:
            self.program.retype(target.register, self.register_of(value))
            target.item, target.static, target.nz = value.item, value.static, value.nz
        # A parameter that is reshaped in place stays the parameter, so that stores reach the caller.
        op = "bind" if value.pinned and value.origin < self._parameters <= value.register else "clone"
        if target.type == value.type:
            self.emit(op, [value], into=target)
            target.origin = target.register
        else:
            if any(loop.repeats and target.made_at <= loop.entered_at < target.read_at for loop in self.scope.loops):
                warn_if_lost(target.title, target, value)
            self.retype(target, *self.emit(op, [value], title=target.title))
        target.sizes, target.unused = None, False

    def retype(self, target: Value, value: Value) -> None:
        """A register has one type, so the target moves to the value's."""
        self._retyped.append((self.clock, target, copy.copy(target)))
        target.take(self, value.described)

    def undo_retypes(self, clock: int) -> dict[Value, Value]:
        """Code that is recorded next may run instead of that since `clock`. Gives what each tensor had become."""
        became: dict[Value, Value] = {}
        while self._retyped and self._retyped[-1][0] > clock:
            _, target, before = self._retyped.pop()
            if before.made_at <= clock:
                became[target] = copy.copy(target)
                vars(target).update(vars(before), read_at=target.read_at)
        return became


Scalar.decide = staticmethod(lambda condition: current().decide(condition))
