"""Under --cache-hits, decides the comparisons of skipped values as the user said."""

import collections
import functools
import math
import sys
import traceback
from collections.abc import Callable
from typing import Any

import torch

from foothill._install.cache_hits import Hits
from foothill._install.comparisons import deciding_line
from foothill._processes import facts

_NUMBER = 1  # as the backend numbers what was read; the other kind is the flag of a comparison


class _Change(float):
    """Below every threshold if it is 0, else above, whatever is added to it. Of two, the later counts."""

    turn: int

    @classmethod
    def of(cls, value: float, turn: int) -> "_Change":
        made = cls(value)
        made.turn = turn
        return made

    def _with(self, other: object) -> Any:
        if isinstance(other, torch.Tensor):
            return NotImplemented
        return other if isinstance(other, _Change) and other.turn > self.turn else self

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = _with

    def __abs__(self) -> "_Change":
        return self

    def __array_function__(self, *_: object) -> "_Change":
        """TeaCache rescales by a polynomial of NumPy's."""
        return self

    __array_ufunc__ = None  # so that NumPy's scalars leave their arithmetic to it


def _steered(original: Callable[..., Any], backend: Any, hits: Hits, steps: collections.Counter[object]) -> Any:
    @functools.wraps(original)
    def read(tensor: torch.Tensor) -> Any:
        value = original(tensor)
        if torch.compiler.is_compiling() or not (kind := backend.take_skipped_scalar()):
            return value
        stack = tuple((frame.f_code.co_filename, line) for frame, line in traceback.walk_stack(sys._getframe()))
        if isinstance(value, float) != (kind == _NUMBER) or not (found := deciding_line(stack, kind == _NUMBER)):
            return value
        facts.leave(facts.STEERED, *found)
        steps[stack] += 1
        if kind != _NUMBER:
            return value if steps[stack] in hits else not value
        change = 0.0 if steps[stack] in hits else math.inf
        return change if original.__name__ == "__float__" else _Change.of(change, steps.total())

    return read


def install(backend: Any, hits: Hits) -> None:
    """Each call path counts its own steps, so that the two passes of guidance are steered alike."""
    steps: collections.Counter[object] = collections.Counter()
    for name in ("item", "__float__", "__bool__"):
        setattr(torch.Tensor, name, _steered(getattr(torch.Tensor, name), backend, hits, steps))
