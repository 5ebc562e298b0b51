"""Run-time loops, and the values that they carry."""

import dataclasses
import dis
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

from foothill._install.owners import is_plumbing
from foothill._tile.branches import bind, rebind, same
from foothill._tile.builder import Builder, Loop, Options, current
from foothill._tile.containers import Names, Shell, flatten, unflatten
from foothill._tile.errors import KernelSyntaxError, Place, PyptoError, mistake, warn
from foothill._tile.paths import Paths
from foothill._tile.scalars import Atom, Scalar, is_integer, is_symbolic, of_atom
from foothill._tile.values import Value, warn_if_lost


@dataclasses.dataclass(frozen=True)
class _Stretch:
    """One run-time loop. An unrolled range has one for each factor."""

    start: Scalar
    stop: Scalar
    step: Scalar
    factor: int

    def at_most(self, count: int) -> bool:
        left = self.stop - self.start - count * self.step
        return left.is_concrete() and self.step.is_concrete() and left.concrete() * self.step.concrete() <= 0


@dataclasses.dataclass(frozen=True)
class Range:
    start: Scalar
    stop: Scalar
    step: Scalar
    factors: list[int]  # descending, down to 1
    grouped: bool  # the body runs once for each group, and is told its size
    name: str
    submit_first: bool
    parallel: bool
    place: Place

    def _stretches(self) -> Iterator[_Stretch]:
        start = self.start
        for factor in self.factors[:-1] if self.grouped else ():
            step = factor * self.step
            stop = start + ((self.stop - start) // step).max(0) * step
            if not (stretch := _Stretch(start, stop, step, factor)).at_most(0):
                yield stretch
            start = stop
        last = _Stretch(start, self.stop, self.step, 1)
        if not last.at_most(0) or same(start, self.start):
            yield last

    def _open(self, builder: Builder, stretch: _Stretch, name: str) -> tuple[Loop, int]:
        index = of_atom(builder.variable(name))
        loop = Loop(self.start, self.stop, stretch.step, index, builder.clock, not stretch.at_most(1))
        return loop, builder.program.block()

    def _close(self, builder: Builder, stretch: _Stretch, loop: Loop, block: int) -> None:
        _check_tail(builder, loop)
        unrolls = [1] if self.grouped else list(self.factors)
        options: Options = {"submits_first": self.submit_first, "is_parallel": self.parallel, "unrolls": unrolls}
        bounds = [stretch.start, stretch.stop, stretch.step]
        builder.emit("loop", (), bounds, options, variable=loop.index.atom, blocks=[block], place=self.place)

    def __iter__(self) -> Iterator[Any]:
        """For plain Python, which can carry a value only by storing it in a tensor."""
        builder, caller = current(), sys._getframe(1)
        start = builder.clock
        for stretch in self._stretches():
            loop, block = self._open(builder, stretch, self.name or "index")
            paths = Paths()
            while True:
                builder.undo_retypes(start)
                outer = builder.enter(block, loop, paths)
                before = dict(caller.f_locals)
                yield (loop.index, stretch.factor) if self.grouped else loop.index
                if loop.repeats:
                    _check_not_carried(builder, caller, before, self.place)
                if builder.scope.loops[-1] is not loop:
                    raise left_early(self.place)
                builder.scope = outer
                if not paths.advance():
                    break
            self._close(builder, stretch, loop, block)

    def record(self, name: str, given: Names, body: Callable[[Any, Names], Names]) -> Names:
        """The body gets the names that it may change as an iteration starts, and gives them as it ends."""
        builder = current()
        after = names = flatten(given)
        start = builder.clock
        # Integers and the items of containers count as constants, until the body turns out to change them.
        moving = {key for key, value in given.items() if isinstance(value, Value) or is_symbolic(value)}
        for stretch in self._stretches():
            while True:
                builder.undo_retypes(start)
                loop, block = self._open(builder, stretch, name)
                carried = _carriers(builder, names, moving) if loop.repeats or stretch.at_most(0) else {}
                outer = builder.enter(block, loop)
                size = stretch.step.concrete() if stretch.step.is_concrete() else stretch.step
                ends = flatten(body((loop.index, size) if self.grouped else loop.index, unflatten(names | carried)))
                changed = {key for key in names.keys() & ends.keys() - moving if _moves(names[key], ends[key])}
                if not changed or not loop.repeats:
                    break
                moving |= changed
                # The container that was replaced keeps its items.
                names |= {
                    key: names[key].copied()
                    for key, end in ends.items()
                    if isinstance(names.get(key), Shell) and not same(names[key], end)
                }
                builder.scope = outer
            after = _carry(builder, carried, ends, self.place)
            # The next stretch, too, starts from what this one could not carry.
            names = names | {key: after[key] for key in names.keys() & after.keys() if _follows(names[key], after[key])}
            builder.scope = outer
            self._close(builder, stretch, loop, block)
        return unflatten(after)


def _is_read_first(frame: types.FrameType, name: str) -> bool:
    """In the body of the loop at which the frame stands."""
    body = (each for each in dis.get_instructions(frame.f_code) if each.offset > frame.f_lasti)
    uses = (each.opname for each in body if each.argval == name and each.opname.endswith(("FAST", "DEREF", "NAME")))
    return next(uses, "").startswith("LOAD")


def _check_not_carried(builder: Builder, frame: types.FrameType, before: Names, place: Place) -> None:
    """Plain Python runs a loop's body once. A name that it reads and then rebinds would never advance."""
    after = {} if is_plumbing(frame.f_code.co_filename) else frame.f_locals
    for name, start in before.items():
        end = after.get(name, start)
        if not (isinstance(start, Value) or is_integer(start)) or same(start, end) or not _is_read_first(frame, name):
            continue
        if (
            isinstance(start, Value)
            and isinstance(end, Value)
            and start.origin == end.origin
            and start.type != end.type
        ):
            continue
        problem, remedy = f"this loop cannot carry `{name}`", f"store into a tensor with `{name}[:] = ...`"
        if builder.traced:
            warn("tile-lost-value", f"{problem}, so every iteration starts from its first value; {remedy}", place)
            continue
        reason = "its function runs as plain Python: its source is not in a file, or uses what a kernel may not"
        raise mistake(SyntaxError, f"{problem}, as {reason}. Change that, or {remedy}", place, KernelSyntaxError)


def left_early(place: Place) -> PyptoError:
    problem = "a pypto.loop takes no break, continue or return; put the rest under an `if`"
    return mistake(SyntaxError, problem, place, KernelSyntaxError)


def _moves(start: object, end: object) -> bool:
    alike = (isinstance(start, Value) and isinstance(end, Value)) or (is_integer(start) and is_integer(end))
    return alike and not same(start, end)


def _follows(start: object, end: object) -> bool:
    if isinstance(start, Value) and isinstance(end, Value):
        return start.type == end.type
    return is_integer(start) and is_integer(end)


def _carriers(builder: Builder, names: Names, moving: set[str]) -> Names:
    return {
        name: bind(builder, name, value) if isinstance(value, Value) else builder.snapshot(name, value)
        for name, value in names.items()
        if name in moving
    }


def _carry(builder: Builder, carried: Names, ends: Names, place: Place) -> Names:
    """Ends an iteration. All carriers change at once, so whatever refers to one is copied first."""
    after = dict(ends)
    for name, end in ends.items():
        if end is carried.get(name):
            continue
        if isinstance(end, Value) and any(end is carrier for carrier in carried.values()):
            after[name] = bind(builder, name, end)
        elif is_symbolic(end) and any(
            isinstance(each, Scalar) and each.atom in end.sources for each in carried.values()
        ):
            after[name] = builder.snapshot(name, end)
    for name, carrier in carried.items():
        end = after.setdefault(name, carrier)
        if end is carrier:
            continue
        if isinstance(carrier, Scalar) and is_integer(end):
            builder.emit("set", scalars=[end], variable=carrier.atom, place=place)
        elif isinstance(carrier, Value) and isinstance(end, Value) and carrier.type == end.type:
            rebind(builder, carrier, end)
        else:
            if isinstance(carrier, Value) and isinstance(end, Value) and carrier.read_at:
                warn_if_lost(name, carrier, end, place)
            continue
        after[name] = carrier
    return after


def _covered_length(loop: Loop) -> tuple[Scalar, int] | None:
    """The length that a loop covers in blocks, and their size."""
    if not loop.step.is_concrete():
        return None
    count = loop.stop - loop.start
    if loop.step.concrete() > 1:
        return count, loop.step.concrete()
    atom = count.atom
    if atom is None or atom.form != "/" or not atom.operands[1].is_concrete():
        return None
    total, block = atom.operands[0], atom.operands[1].concrete()
    rounds_up = block > 1 and total.terms.get((), 0) >= block - 1
    return (total - (block - 1), block) if rounds_up else None


def _check_tail(builder: Builder, loop: Loop) -> None:
    """Where a length comes from data and the body never uses it, the last block takes in what lies beyond it."""
    if not loop.bare_views or (covered := _covered_length(loop)) is None:
        return
    length, block = covered
    loads: set[Atom] = {atom for atom in length.sources if atom.form == "load"}
    for _, place, axis, size, offset in loop.bare_views:
        own = loads - offset.sources - loop.start.sources
        if own and not own & loop.used and size == block and loop.index.atom in offset.sources:
            used = [set(outer.used) for outer in builder.scope.loops]
            builder.emit("tail", scalars=[length], options={"count": block, "axis": axis}, place=place)
            for outer, before in zip(builder.scope.loops, used, strict=True):
                outer.used = before
            return


def at_bound(index: Scalar, function: str, test: Callable[[Loop], Scalar]) -> Scalar:
    """Applies the test of `is_loop_begin` or `is_loop_end` to the loop that it means."""
    builder = current()
    loops = builder.scope.loops
    if not loops:
        raise mistake(RuntimeError, f"{function} works only inside a pypto.loop")
    own = next((loop for loop in loops if loop.index.atom is index.atom), loops[-1])
    if builder.traced or same(test(own), test(loops[-1])):
        return test(own)
    problem = f"{function} compares with the bounds of the innermost loop, but `{index}` is the index of an outer one"
    warn("tile-surprise", problem)
    return test(loops[-1])
