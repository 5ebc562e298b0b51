"""Run-time conditions under plain Python, which can follow only one side: a loop's body runs once for each path."""

import dataclasses
from collections.abc import Callable
from typing import Any, TypeVar

from foothill._tile.errors import mistake

MOST_PATHS = 1024

Result = TypeVar("Result")


@dataclasses.dataclass
class _Fork:
    blocks: list[int]
    steps_before: int
    side: int = 0


class Paths:
    """What a path shares with the one before is already in the program, so it is only replayed."""

    def __init__(self) -> None:
        self._forks: list[_Fork] = []
        self._steps: list[Any] = []
        self._count = 1
        self._restart()

    def _restart(self) -> None:
        self._passed = self._replayed = 0
        self.decided: dict[object, bool] = {}

    def once(self, step: Callable[..., Result], *arguments: object) -> Result:
        if self._passed == len(self._forks):
            self._steps.append(result := step(*arguments))
            return result
        if self._replayed >= self._forks[self._passed].steps_before:
            raise mistake(RuntimeError, "this loop's body runs once for each path, and did something else this time")
        self._replayed += 1
        result = self._steps[self._replayed - 1]
        return result

    def fork(self, branch: Callable[[], list[int]]) -> tuple[bool, int]:
        """Whether the condition holds on this path, and the block in which the path goes on."""
        if self._passed == len(self._forks):
            self._forks.append(_Fork(branch(), len(self._steps)))
        fork = self._forks[self._passed]
        self._passed += 1
        return fork.side == 0, fork.blocks[fork.side]

    def advance(self) -> bool:
        """False after the last path."""
        while self._forks and self._forks[-1].side == 1:
            self._forks.pop()
        if not self._forks:
            return False
        self._count += 1
        if self._count > MOST_PATHS:
            raise mistake(RuntimeError, f"the conditions in this loop make more than {MOST_PATHS} paths")
        self._forks[-1].side = 1
        del self._steps[self._forks[-1].steps_before :]
        self._restart()
        return True
