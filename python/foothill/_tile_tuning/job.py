"""Runs the script in this process, where its kernels can be compiled again once it has ended."""

import contextlib
import dataclasses
import os
import runpy
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator

from foothill import _switch
from foothill._calibration import store
from foothill._install import environment
from foothill._install.owners import is_plumbing
from foothill._io import secrets
from foothill._io.errors import InputError
from foothill._io.reading import Json

FORMAT = 1


class ScriptFailed(Exception):
    def __init__(self, status: int, problem: str) -> None:
        super().__init__(problem)
        self.status = status


@dataclasses.dataclass(frozen=True)
class Job:
    script: str
    arguments: list[str]
    kernel: str | None
    trials: int
    seed: int
    device: str | None
    calibration: str | None
    keeps_standard_output: bool  # for a document


@contextlib.contextmanager
def _diverted_output() -> Iterator[None]:
    """To standard error, also from the processes that the script starts."""
    kept = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(kept, 1)
        os.close(kept)


@contextlib.contextmanager
def _stoppable() -> Iterator[Callable[[], bool]]:
    """The first Ctrl-C lets the trial end."""
    stopped = threading.Event()

    def stop(*_: object) -> None:
        stopped.set()
        signal.signal(signal.SIGINT, signal.default_int_handler)

    before = signal.signal(signal.SIGINT, stop)
    try:
        yield stopped.is_set
    finally:
        signal.signal(signal.SIGINT, before)


def _run(job: Job) -> None:
    sys.argv = [job.script, *job.arguments]
    sys.path.insert(0, os.path.dirname(os.path.realpath(job.script)))
    try:
        runpy.run_path(os.path.abspath(job.script), run_name="__main__")
    except SystemExit as ending:
        if isinstance(ending.code, int) and ending.code:
            raise ScriptFailed(ending.code, f"{job.script} ended with status {ending.code}") from None
        if ending.code:
            raise ScriptFailed(1, f"{job.script} failed ({ending.code})") from None
    except Exception as error:
        frames = error.__traceback__
        while frames and is_plumbing(frames.tb_frame.f_code.co_filename):
            frames = frames.tb_next
        traceback.print_exception(type(error), error, frames)
        problem = f"{job.script} failed"
        if type(error).__name__ == "PassError" and "_tile_shapes(" in str(error):
            problem = "a search starts from tiles that fit; use the one that the error proposes. As it is, " + problem
        raise ScriptFailed(1, problem) from None


def tune_script(job: Job) -> Json:
    if not os.path.isfile(job.script):
        raise InputError(f"{job.script}: no such script")
    chip = store.cost_model(job.device, job.calibration, warn=False).chip
    if environment.skips_values():
        raise InputError(f"candidates are checked on the script's values, so unset {environment.NO_VALUES}")
    os.environ.update(store.environment(job.device, job.calibration))
    os.environ.setdefault("TILE_FWK_DEVICE_ID", "0")
    _switch.force()
    environment.machine_settings()
    _switch.load()
    from foothill._tile import overrides
    from foothill._tile_tuning import launches, tuning

    recorder = overrides.tuner = launches.Recorder()
    with contextlib.ExitStack() as stack:
        stack.callback(os.chdir, os.getcwd())
        if job.keeps_standard_output:
            stack.enter_context(_diverted_output())
        try:
            _run(job)
        finally:
            overrides.tuner = None
        is_stopped = stack.enter_context(_stoppable())
        found = tuning.tune(recorder, job.kernel, job.trials, job.seed, is_stopped)
    about = {"command": secrets.in_words([job.script, *job.arguments]), "device": chip.name, "seed": job.seed}
    return {"format": FORMAT, "kind": "tune-kernel", **about, "interrupted": is_stopped(), **found}
