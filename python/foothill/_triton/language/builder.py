"""The kernel that is being compiled."""

import contextlib
import contextvars
import math
from collections.abc import Iterator, Sequence
from typing import Any

from foothill import _triton_core

Place = tuple[str, int]
NONE = -1  # in place of an optional input
_MOST_ELEMENTS = 1 << 20
_MOST_AXES = 8


class Builder:
    def __init__(self, place: Place, has_small_floats: bool, is_debugged: bool) -> None:
        self.program = _triton_core.Program()
        self.place = place
        self.has_small_floats = has_small_floats
        self.is_debugged = is_debugged
        self.instructions: list[_triton_core.Instruction] = []
        self.lines: dict[Place, int] = {}
        self.names: dict[int, str] = {}  # of the first variable that held a value
        self.doubts: dict[Place, str] = {}  # what some releases of the vendor's compiler refuse
        self.refusals: dict[Place, str] = {}  # what they all do, and foothill can compute
        self.globals: dict[tuple[int, str], tuple[dict[str, Any], str, object]] = {}  # the constants that were read

    def value(self, item: str, shape: Sequence[int], is_pointer: bool) -> int:
        elements = math.prod(shape)
        if elements > _MOST_ELEMENTS:
            raise ValueError(f"numel ({elements}) exceeds triton maximum tensor numel ({_MOST_ELEMENTS})")
        if len(shape) > _MOST_AXES:
            raise NotImplementedError(f"a block of more than {_MOST_AXES} axes")
        return self.program.value(item, list(shape), is_pointer)

    def emit(self, op: str, inputs: Sequence[int], results: Sequence[int] = (), **details: Any) -> None:
        if self.place not in self.lines:
            self.lines[self.place] = self.program.line(*self.place)
        line = self.lines[self.place]
        self.instructions.append(_triton_core.Instruction(op, list(inputs), list(results), line, **details))

    @contextlib.contextmanager
    def into(self, instructions: list[_triton_core.Instruction]) -> Iterator[None]:
        outer, self.instructions = self.instructions, instructions
        try:
            yield
        finally:
            self.instructions = outer

    @contextlib.contextmanager
    def building(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)


_current: contextvars.ContextVar[Builder] = contextvars.ContextVar("builder")
current = _current.get
