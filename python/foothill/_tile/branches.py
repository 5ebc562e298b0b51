"""Run-time branches, and what the names hold after them."""

from collections.abc import Callable, Sequence
from typing import Any

from foothill._tile.builder import Builder, Setting, current
from foothill._tile.containers import Names, Shell, Unsettled, flatten, unflatten
from foothill._tile.errors import Place
from foothill._tile.scalars import Scalar, is_integer, of_atom, scalar
from foothill._tile.values import Value


def same(a: object, b: object) -> bool:
    if is_integer(a) and is_integer(b):
        return scalar(a).key == scalar(b).key
    if isinstance(a, (Value, Scalar)) or isinstance(b, (Value, Scalar)):
        return a is b
    if isinstance(a, Shell) and isinstance(b, Shell):
        return a.container is b.container
    return a is b or (type(a) is type(b) and (a == b) is True)


def bind(builder: Builder, name: str, value: Value, block: int | None = None) -> Value:
    (bound,) = builder.emit("bind", [value], title=name, block=block)
    bound.title, bound.pinned, bound.stands_for = name, value.pinned, (value,)
    return bound


def rebind(builder: Builder, bound: Value, value: Value, block: int | None = None) -> None:
    builder.emit("bind", [value], into=bound, block=block)
    bound.pinned |= value.pinned
    bound.stands_for += (value,)
    if bound.origin != value.origin:
        bound.origin = bound.register


def _join(builder: Builder, name: str, sides: Sequence[Any], blocks: Sequence[int]) -> Any:
    first, second = sides
    if same(first, second) or isinstance(second, Unsettled):
        return second
    if isinstance(first, Unsettled):
        return first
    if isinstance(first, Value) and isinstance(second, Value):
        if first.type == second.type:
            joined = bind(builder, name, first, blocks[0])
            rebind(builder, joined, second, blocks[1])
            return joined
        if first.unused or second.unused:
            return second if first.unused else first
    elif is_integer(first) and is_integer(second):
        atom = builder.variable(name, operands=sides)
        for side, block in zip(sides, blocks, strict=True):
            builder.emit("set", scalars=[side], variable=atom, block=block)
        return of_atom(atom)
    elif isinstance(first, Shell) and isinstance(second, Shell) and first.is_like(second):
        return first.copied()
    elif any(side is None for side in sides) and any(isinstance(side, Value) for side in sides):
        return second if first is None else first
    shown = [side.describe() if isinstance(side, Value) else repr(side) for side in sides]
    return Unsettled(f"is {shown[0]} on one side of a run-time branch and {shown[1]} on the other")


def _loses(joined: object, first: object, second: object) -> bool:
    """Whether it can do less than either side's value: a run-time integer cannot be a size."""
    return isinstance(joined, Unsettled) or (type(first) is type(second) is int and first != second)


def branch(
    condition: Scalar, sides: Sequence[Callable[[], Names]], place: Place, needs: Callable[[str], bool] | None = None
) -> Names | None:
    """Records both sides. Each gives what its names hold at its end, and the result is what they hold afterwards.

    Records nothing, and gives None, if the sides disagree about a name that the code after them `needs`.
    """
    builder = current()
    blocks = [builder.program.block(), builder.program.block()]
    ends, retyped, settings, start = [], [], [], builder.clock
    for side, block in zip(sides, blocks, strict=True):
        outer = builder.enter(block)
        ends.append(flatten(side()))
        retyped.append(builder.undo_retypes(start))
        settings.append(builder.scope.setting)
        builder.scope = outer
    first, second = ends
    joined = {name: _join(builder, name, (first[name], second[name]), blocks) for name in first if name in second}
    latest = retyped[0] | retyped[1]
    moved = {each: _join(builder, each.title, [side.get(each, each) for side in retyped], blocks) for each in latest}
    disputed = [name for name, value in joined.items() if _loses(value, first[name], second[name])]
    if needs and (any(map(needs, disputed)) or any(isinstance(value, Unsettled) for value in moved.values())):
        return None
    builder.emit("if", scalars=[condition], blocks=blocks, place=place)
    builder.scope.setting = _setting_after(builder.scope.setting, *settings)
    for target, value in moved.items():
        builder.retype(target, value if isinstance(value, Value) else latest[target])
    return unflatten(first | second | joined)


def _setting_after(outer: Setting, first: Setting, second: Setting) -> Setting:
    """A tile ends with its branch in the vendor's newer front end, but not in the older: it stays if none was set."""
    if first == second:  # the same lines ran on both sides
        return first
    if not outer.vector:
        outer = outer._replace(vector=first.vector, vector_place=first.vector_place)
    return outer if outer.cube else outer._replace(cube=first.cube, cube_place=first.cube_place)
