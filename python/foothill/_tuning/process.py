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

from foothill._processes import lineage

POLL_SECONDS = 0.1
_TAIL_BYTES = 4000

_numbers = itertools.count(1 << 29)  # no descriptor has these, as the number of a run's tag does
_signals: list[int] = []  # one that came; Python drops its exception if that is raised inside a finalizer


class TrialFailed(Exception):
    """A real trial went wrong, in a way that the next need not."""


class Process:
    def __init__(self, words: Sequence[str], environment: Mapping[str, str], log: Path) -> None:
        self._log = log
        self._searched_bytes = 0
        tag = lineage.new_tag(next(_numbers))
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
                    preexec_fn=lambda: lineage.carry(tag),
                )
            except (OSError, ValueError) as error:
                self._reaper.communicate()
                raise TrialFailed(f"could not start {words[0]}: {getattr(error, 'strerror', error)}") from None
        assert self._reaper.stdin
        os.write(self._reaper.stdin.fileno(), b"%d" % self._child.pid)

    def status(self) -> int | None:
        """The process stays unreaped, so that its group's id cannot pass to another before stop()."""
        if _signals:
            _leave(_signals[0])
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


def _leave(number: int, _: object = None) -> NoReturn:
    _signals[:] = [number]
    raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(128 + number)


@contextlib.contextmanager
def _signals_as_exits() -> Iterator[None]:
    """So that the block's processes have ended when foothill does."""
    is_main = threading.current_thread() is threading.main_thread()
    before = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP) if is_main}
    taken = [number for number, handler in before.items() if handler in (signal.SIG_DFL, signal.default_int_handler)]
    for number in taken:
        signal.signal(number, _leave)
    try:
        yield
    finally:
        _signals.clear()
        for number in taken:
            signal.signal(number, before[number])
