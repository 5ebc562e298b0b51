"""Runs the user's program as a process of its own, so that it is exactly `python ARGS`."""

import contextlib
import ctypes
import functools
import os
import resource
import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence
from typing import IO

from foothill._processes import lineage

_FORWARDED = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2)
_PR_SET_PDEATHSIG = 1
_WITNESS_SECONDS = 0.1


class _Witness:
    """An idle process in our group. A signal that kills it too was sent to the whole group, as Ctrl-C is."""

    def __init__(self) -> None:
        def heed_signals() -> None:  # a background job starts with some of them ignored
            for number in _FORWARDED:
                signal.signal(number, signal.SIG_DFL)

        command = ["/bin/sh", "-c", "ulimit -c 0; read _; exit 0"]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, preexec_fn=heed_signals)

    def dismiss(self, patience: float = 0) -> int:
        """Returns the signal that killed it, or 0."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(patience)
        self._process.communicate()  # on a busy machine, it may only now take a signal that it was sent
        return -self._process.returncode


def signal_on_our_death(number: int) -> Callable[[], object]:
    """For a child to call before it starts its program."""
    return functools.partial(ctypes.CDLL(None).prctl, _PR_SET_PDEATHSIG, number)


def joining(tag: int) -> Callable[[], None]:
    """For a child to call before it starts its program: it is then one of the run's, and dies with this process."""
    die_with_us = signal_on_our_death(signal.SIGKILL)

    def prepare() -> None:
        die_with_us()
        lineage.carry(tag)

    return prepare


def run(command: Sequence[str], environment: Mapping[str, str], tag: int, stdout: IO[str] | None) -> int:
    """The exit status, negative for a signal. Each signal sent to this process reaches the program once."""
    witness = _Witness()
    child = subprocess.Popen(
        command,
        env=environment,
        stdout=stdout,
        close_fds=False,  # a shell may have opened some for the program
        preexec_fn=joining(tag),
    )

    def forward(number: int, _frame: object) -> None:
        nonlocal witness
        seen, witness = witness, _Witness()
        if seen.dismiss(_WITNESS_SECONDS) != number:
            child.send_signal(number)

    before = {number: signal.signal(number, forward) for number in _FORWARDED}
    try:
        return child.wait()
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        witness.dismiss()


def die_of(number: int) -> None:
    """Ends this process as the program ended, so that a shell or a scheduler sees the same."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if number != signal.SIGKILL:
        signal.signal(number, signal.SIG_DFL)
    os.kill(os.getpid(), number)
