"""Turning on the race check and the record, and the few hooks in Python that they need."""

import atexit
import functools
import os
import sys
import time
from collections.abc import Callable
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from foothill import _core
from foothill._hooks.roles import Roles
from foothill._install import decision, owners
from foothill._io import terminal
from foothill._processes import cells, facts
from foothill._processes.recording import Recording


def _wrap(owner: Any, name: str, before: Callable[..., object]) -> None:
    original = getattr(owner, name)

    @functools.wraps(original)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        before(*args, **kwargs)
        return original(*args, **kwargs)

    setattr(owner, name, wrapper)


class Observer:
    def __init__(self, machine: _core.Machine, backend: Any) -> None:
        self._machine = machine
        self._backend = backend
        self._has_hooks = False
        self._roles: Roles | None = None

    def check(self) -> None:
        """Looks for races from now on."""
        if self._machine.checking:
            return
        self._machine.observe(sites=True, check=True)
        # tolist() reads memory without calling an operator.
        _wrap(torch.Tensor, "tolist", before=lambda tensor: self._backend.host_reads(tensor, "Tensor.tolist"))

    def record_where_asked(self) -> None:
        """Leaves a record of this process and of each fork of it, however they end."""
        self._record(decision.STARTED)
        os.register_at_fork(after_in_child=lambda: self._record(time.monotonic_ns()))

    def _record(self, started: int) -> None:
        request = Recording.requested()
        if request is None or self._backend.in_bad_fork():
            return
        if not os.path.isdir(request.folder):
            return terminal.tell(f"process {os.getpid()} is not checked: the run that started it is over")
        from foothill._processes.birth import about_this_process

        self._machine.observe(sites=True, check=self._machine.checking)
        if request.check:
            self.check()
        stem, token = map(os.fsencode, (os.path.join(request.folder, f"{started:020}-{os.getpid()}"), request.token))
        self._machine.start_record(stem, about_this_process(started), token, request.trace)
        self._roles = Roles(self._machine, self._backend) if request.trace else None
        if not self._has_hooks:
            self._has_hooks = True
            register_optimizer_step_post_hook(self._end_step)
            atexit.register(self._end_record)
            for name in ("_exit", "execv", "execve"):
                _wrap(os, name, before=lambda *_, **__: self._end_record())

    def _end_record(self) -> None:
        try:
            if self._roles:
                self._roles.end(has_failed=self._machine.settings.is_sizing or hasattr(sys, "last_value"))
        finally:
            self._machine.end_record()
        if request := Recording.requested():
            cells.save(request.folder)
            for file in filter(None, map(owners.file_of, owners.users_modules())):
                facts.leave(facts.IMPORTED, file)

    def _end_step(self, optimizer: torch.optim.Optimizer, *_: object) -> None:
        if not torch.compiler.is_compiling() and (step := self._machine.end_step()) and self._roles:
            self._roles.end_step(optimizer, step)
