"""Turning on the race check and the record, and the few hooks in Python that they need."""

import atexit
import faulthandler
import functools
import os
import sys
import time
from collections.abc import Callable
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from foothill import _core
from foothill._recording import Recording


def _wrap(
    owner: Any, name: str, before: Callable[..., object] | None = None, after: Callable[[], object] | None = None
) -> None:
    original = getattr(owner, name)

    @functools.wraps(original)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if before:
            before(*args, **kwargs)
        result = original(*args, **kwargs)
        if after:
            after()
        return result

    setattr(owner, name, wrapper)


class Observer:
    def __init__(self, machine: _core.Machine, backend: Any) -> None:
        self._machine = machine
        self._backend = backend
        self._path: bytes | None = None

    def check(self) -> None:
        """Looks for races from now on."""
        if self._machine.checking:
            return
        self._machine.observe(sites=True, check=True)
        # tolist() reads memory without calling an operator.
        _wrap(torch.Tensor, "tolist", before=lambda tensor: self._backend.host_reads(tensor, "Tensor.tolist"))
        # Both replace the handler that lets a program go on after touching a protected page.
        _wrap(faulthandler, "enable", after=_core.claim_faults)
        _wrap(faulthandler, "disable", after=_core.claim_faults)

    def record(self, request: Recording) -> None:
        """Leaves a record of this process in the request's folder, however it ends."""
        self._machine.observe(sites=True, check=False)
        if request.check:
            self.check()
        register_optimizer_step_post_hook(self._end_step)

        def start() -> None:
            self._path = None
            if self._machine.launches() == 0:  # or this is a fork, and they are the parent's
                name = f"{time.monotonic_ns():020}-{os.getpid()}-{os.environ.get('RANK', '')}"
                self._path = os.fsencode(os.path.join(request.folder, name.replace(os.sep, "") + ".json"))
                self._machine.save_record_before_death(self._path, request.trace)

        def save(*_: object, **__: object) -> None:
            # A process that outlives `foothill run` finds the folder gone.
            if (
                self._path
                and not self._machine.save_record(self._path, request.trace)
                and os.path.isdir(request.folder)
            ):
                print(f"foothill: could not write this process's record in {request.folder}", file=sys.stderr)

        start()
        os.register_at_fork(after_in_child=start)
        atexit.register(save)
        for name in ("_exit", "execv", "execve"):
            _wrap(os, name, before=save)

    def _end_step(self, *_: object) -> None:
        if not torch.compiler.is_compiling():
            self._machine.end_step()
