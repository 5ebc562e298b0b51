"""A kernel's tensors, as its Python sees them."""

from __future__ import annotations

from typing import Protocol

from foothill._tile.errors import Place, warn
from foothill._tile.scalars import Scalar

DYNAMIC = -1

Size = Scalar | int
Described = tuple[int, str, list[int], bool]  # a register, its type, its static shape, and whether it is in NZ format


class Owner(Protocol):
    """The builder of a kernel."""

    clock: int


class Value:
    """A tensor of a kernel. Outside of one it has no register, and only describes a tensor."""

    owner: Owner | None = None
    register = -1
    origin = -1  # the register whose elements it has, but for their layout and type
    item = ""
    static: list[int]
    sizes: list[Size] | None = None  # with the dynamic ones, once they are known
    nz = False
    title = ""
    unused = False  # it is only declared
    pinned = False  # its memory has other names, so a new value is stored into it
    view_of: str | None = None  # a parameter
    made_at = read_at = 0  # on the builder's clock
    stands_for: tuple[Value, ...] = ()  # what it was bound to, until it is read

    @property
    def type(self) -> tuple[str, list[int]]:
        return self.item, self.static

    @property
    def described(self) -> Described:
        return self.register, self.item, self.static, self.nz

    def describe(self) -> str:
        return f"{self.item}{self.static}".replace(str(DYNAMIC), "?")

    @property
    def never_read(self) -> bool:
        return self.read_at <= self.made_at and not self.stands_for

    def note_read(self, clock: int) -> None:
        pending = [self]
        while pending:
            value = pending.pop()
            pending += value.stands_for
            value.read_at, value.unused, value.stands_for = clock, False, ()

    def take(self, owner: Owner, described: Described) -> None:
        self.owner, self.sizes, self.made_at = owner, None, owner.clock
        self.register, self.item, self.static, self.nz = described
        self.origin = self.register


def warn_if_lost(name: str, start: Value, end: Value, place: Place | None = None) -> None:
    """For a name whose type changes in a loop. Nothing is lost if each iteration only reshapes or casts it."""
    if end.origin != start.origin:
        problem = f"`{name}` enters the loop as {start.describe()} and leaves it as {end.describe()}"
        remedy = "every iteration starts from the first value. Keep its type and shape, or use another name"
        warn("tile-lost-value", f"{problem}, so it is not carried: {remedy}", place)
