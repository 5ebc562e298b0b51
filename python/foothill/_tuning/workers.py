"""Runs trials on this machine's cores. The simulator releases the GIL, so threads suffice."""

import concurrent.futures
import contextlib
import dataclasses
import threading
from collections.abc import Callable, Iterator, Sequence

from foothill._install import limits
from foothill._serving.settings import Settings
from foothill._tuning.trial import Judge, Trial

# Yields each trial as it ends, with its index.
Workers = Callable[[Sequence[Settings]], Iterator[tuple[int, Trial]]]


@contextlib.contextmanager
def on_threads(judge: Judge, jobs: int | None) -> Iterator[Workers]:
    own, is_over = threading.local(), threading.Event()

    def stop_if_over(_share: float) -> None:
        if is_over.is_set():  # Ctrl-C reaches only the main thread
            raise concurrent.futures.CancelledError

    def begin() -> None:
        own.judge = dataclasses.replace(judge, simulator=judge.simulator.fresh())
        own.judge.simulator.on_progress = stop_if_over

    def work(index: int, settings: Settings) -> tuple[int, Trial]:
        return index, own.judge.trial(settings)

    def run(batch: Sequence[Settings]) -> Iterator[tuple[int, Trial]]:
        futures = [pool.submit(work, *each) for each in enumerate(batch)]
        return (future.result() for future in concurrent.futures.as_completed(futures))

    pool = concurrent.futures.ThreadPoolExecutor(jobs or limits.cores(), initializer=begin)
    try:
        yield run
    finally:
        is_over.set()
        pool.shutdown(cancel_futures=True)
