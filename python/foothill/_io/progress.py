"""Signs of life from long work, on standard error: a bar on a terminal, and in a log a line now and then."""

import contextlib
import contextvars
import dataclasses
import sys
import threading
import time
from collections.abc import Iterator

from foothill._io import terminal

_QUIET_SECONDS = 2.0  # quicker work shows nothing
_LOG_SECONDS = 20.0


@dataclasses.dataclass
class _Work:
    title: str
    share: float | None = None
    started: float = dataclasses.field(default_factory=time.monotonic)
    is_over: threading.Event = dataclasses.field(default_factory=threading.Event)

    def text(self) -> str:
        share = "" if self.share is None else f"{self.share:.0%}, "
        return f"{self.title} ({share}{time.monotonic() - self.started:.0f} s so far)"


_shown: contextvars.ContextVar[_Work | None] = contextvars.ContextVar("work", default=None)


def _log(work: _Work) -> None:
    while not work.is_over.wait(_LOG_SECONDS):
        terminal.tell(work.text())


def _draw(work: _Work) -> None:
    if work.is_over.wait(_QUIET_SECONDS):
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    columns = BarColumn(20), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(work.text(), total=None)
        while not work.is_over.wait(0.2):
            bar.update(task, description=work.text(), total=None if work.share is None else 1, completed=work.share)


@contextlib.contextmanager
def shown(title: str) -> Iterator[None]:
    work = _Work(title)
    thread = threading.Thread(target=_draw if sys.stderr and sys.stderr.isatty() else _log, args=(work,), daemon=True)
    token = _shown.set(work)
    thread.start()
    try:
        yield
    finally:
        _shown.reset(token)
        work.is_over.set()
        thread.join()


def report(share: float, title: str | None = None) -> None:
    """How much is done of the work that this thread shows, if it shows any."""
    if work := _shown.get():
        work.share, work.title = share, title or work.title
