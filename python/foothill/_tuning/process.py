"""A program that ends, with all that it has started, when the block that started it does; or foothill itself."""

import contextlib
import itertools
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NoReturn

from foothill import _lineage

_TAIL_BYTES = 4000

_numbers = itertools.count(1 << 29)  # no descriptor has these, as the number of a run's tag does


class TrialFailed(Exception):
    """A real trial went wrong, in a way that the next need not."""


class Process:
    def __init__(self, words: Sequence[str], environment: Mapping[str, str], log: Path) -> None:
        self._log = log
        self._searched_bytes = 0
        tag = _lineage.new_tag(next(_numbers))
        reaper = [sys.executable, "-m", "foothill._tuning.reaper", str(tag)]
        self._reaper = subprocess.Popen(
            reaper, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, cwd="/", start_new_session=True
        )
        with log.open("ab") as output:
            try:
                self._child = subprocess.Popen(
                    words,
                    env={**os.environ, **environment},
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=subprocess.STDOUT,
                    start_new_session=True,
                    preexec_fn=lambda: _lineage.carry(tag),
                )
            except (OSError, ValueError) as error:
                self._reaper.communicate()
                raise TrialFailed(f"could not start {words[0]}: {getattr(error, 'strerror', error)}") from None

    def status(self) -> int | None:
        """The process stays unreaped, so that its group's id cannot pass to another before stop()."""
        ended = os.waitid(os.P_PID, self._child.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        return None if ended is None else ended.si_status if ended.si_code == os.CLD_EXITED else -ended.si_status

    def newly_logged(self, patterns: Sequence[str]) -> str | None:
        """The first of them in the lines that have been written since the last call."""
        if not patterns:
            return None
        with self._log.open("rb") as file:
            file.seek(self._searched_bytes)
            text = file.read()
        self._searched_bytes += text.rfind(b"\n") + 1
        return next((pattern for pattern in patterns if pattern.encode() in text), None)

    def stop(self) -> None:
        try:
            self._reaper.communicate()
        finally:  # also after a second Ctrl-C
            os.killpg(self._child.pid, signal.SIGKILL)
            self._child.wait()


def ending(status: int) -> str:
    return f"exited with status {status}" if status >= 0 else f"was ended by signal {-status}"


def tail(log: Path) -> str:
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - _TAIL_BYTES))
        return file.read().decode(errors="backslashreplace").strip()


@contextlib.contextmanager
def running(words: Sequence[str], environment: Mapping[str, str], log: Path) -> Iterator[Process]:
    with _signals_as_exits():
        process = Process(words, environment, log)
        try:
            yield process
        finally:
            process.stop()


@contextlib.contextmanager
def _signals_as_exits() -> Iterator[None]:
    """By default these would end Python at once, and leave the server behind."""

    def leave(number: int, _: object) -> NoReturn:
        raise SystemExit(128 + number)

    numbers = (signal.SIGTERM, signal.SIGHUP) if threading.current_thread() is threading.main_thread() else ()
    taken = [number for number in numbers if signal.getsignal(number) == signal.SIG_DFL]
    for number in taken:
        signal.signal(number, leave)
    try:
        yield
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)
