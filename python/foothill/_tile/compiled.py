"""A compiled kernel, and what it has to tell: warnings, swimlanes, and its part of a run's report."""

import atexit
import contextlib
import dataclasses
import datetime
import itertools
import json
import os
import socket
import time
from pathlib import Path
from typing import Any

from foothill import _tile_core
from foothill._device import machine
from foothill._io import writing
from foothill._io.errors import InputError
from foothill._io.units import counted, duration
from foothill._processes.recording import Recording
from foothill._tile.builder import Builder
from foothill._tile.errors import PassError, from_core, remark, warn
from foothill._tile.remedies import remedy

FORMAT = 1
_MOST_REPORTED_TASKS = 20_000
_SWIMLANE = "merged_swimlane.json"

_numbers = itertools.count()


@dataclasses.dataclass(frozen=True)
class Runtime:
    """As RuntimeOptions in src/tile/schedule/options.h."""

    affinity: bool
    fairness: bool
    most_schedulers: int
    same_cluster: bool
    early: int
    stitched_roots: int
    workspace_bytes: int
    parallelism: int


def _bubbles(name: str, summary: dict[str, Any]) -> str:
    extrapolated = summary["simulated_tasks"] < summary["tasks"]
    lines = [
        f"{name}: predicted {duration(summary['predicted_seconds'])}, limited by {summary['limit']}",
        f"{counted(summary['tasks'], 'task')} in {counted(summary['device_tasks'], 'device task')}"
        + (f", extrapolated from the first {summary['simulated_tasks']}" if extrapolated else ""),
        f"critical path {duration(summary['critical_path_seconds'])}, start-up {duration(summary['startup_seconds'])}",
        f"cube cores {summary['cube_use']:.0%} busy, vector cores {summary['vector_use']:.0%} busy",
        "",
        f"{'tasks':>8}{'dependencies':>14}{'busy, us':>14}  line",
        *(
            f"{tasks:8}{dependencies:14}{1e6 * busy:14.2f}  {file}:{line}"
            for file, line, tasks, dependencies, busy in map(dict.values, summary["lines"])
        ),
        "",
        f"{'core':8}{'tasks':>10}{'busy, us':>14}{'waits for tasks':>18}{'waits for dispatch':>21}",
    ]
    for core in summary["cores"]:
        busy, tasks, dispatch = (1e6 * core[f"{key}_seconds"] for key in ("busy", "task_wait", "dispatch_wait"))
        lines.append(f"{core['name']:8}{core['tasks']:10}{busy:14.2f}{tasks:18.2f}{dispatch:21.2f}")
    return "\n".join(lines) + "\n"


class Compiled:
    latest_compile_seconds = 0.0

    def __init__(self, builder: Builder, name: str, runtime: Runtime) -> None:
        self.name = name
        self._place = builder.place
        self._folder = f"output_{datetime.datetime.now():%Y%m%d_%H%M%S_%f}_{os.getpid()}_{socket.gethostname()}"
        self._record: Path | None = None
        self._remedy: tuple[float, dict[str, Any] | None] = 0, None  # and the time that it was sought for
        for view, moved_at, place in builder.moved_views:
            if view.read_at <= moved_at:
                problem = f"this replaces a view of `{view.view_of}`, which is a value of its own and is never read"
                warn("tile-lost-value", f"{problem}; store into the tensor itself, at offsets", place)
        try:
            settings = machine.settings
            self.kernel = _tile_core.Kernel(builder.program, settings.costs, not settings.skips_values, **vars(runtime))
        except _tile_core.Mistake as failure:
            raise from_core(failure, PassError) from None
        Compiled.latest_compile_seconds = time.perf_counter() - builder.started
        self.report()

    def summary(self, replay: _tile_core.Replay) -> dict[str, Any]:
        found = self.kernel.summary(replay)
        keys = ("name", "tasks", "busy_seconds", "task_wait_seconds", "dispatch_wait_seconds")
        cores = [dict(zip(keys, core, strict=True)) for core in found.pop("cores")]
        keys = ("file", "line", "tasks", "dependencies", "busy_seconds")
        found["lines"] = [dict(zip(keys, line, strict=True)) for line in sorted(found["lines"])]
        found["unused_keys"] = sorted(found["unused_keys"])
        bubbles = sum(core["task_wait_seconds"] + core["dispatch_wait_seconds"] for core in cores)
        file, line = self._place
        about = {"format": FORMAT, "kernel": self.name, "file": file, "line": line}
        counts = {"launches": self.kernel.launches(), "simulations": self.kernel.simulations()}
        return about | counts | found | {"bubble_seconds": bubbles, "cores": cores}

    def latest(self, tasks: int) -> dict[str, Any]:
        replay = self.kernel.replay(False)
        keys = ("core", "start_seconds", "seconds", "name", "waits_for")
        listed = [dict(zip(keys, task, strict=True)) for task in self.kernel.tasks(replay, tasks)]
        return self.summary(replay) | ({"first_tasks": listed} if tasks else {})

    def report(self, folders: tuple[str, ...] = (), phases: bool = False) -> None:
        """Passes on the kernel's news, and sees that each of these folders of its output shows the latest schedule."""
        warnings, rescheduled = self.kernel.take_news()
        stale = [each for each in folders if rescheduled or not os.path.exists(f"{self._output()}/{each}/{_SWIMLANE}")]
        if stale:
            replay = self.kernel.replay(False)
            summary, swimlane = self.summary(replay), self.kernel.swimlane(replay, phases)
            for folder in stale:
                self.write(Path(folder, _SWIMLANE), swimlane)
                self.write(Path(folder, "schedule_summary.json"), json.dumps(summary, indent=2) + "\n")
                self.write(Path(folder, "bubble_analysis.log"), _bubbles(self.name, summary))
        if rescheduled and self._record is None and (recording := Recording.requested()):
            self._record = Path(recording.folder, "tile", f"{os.getpid()}-{next(_numbers)}.json")
            self._save_record()  # a worker process never gets to its exit handlers
            atexit.register(self._save_record)
        for kind, file, line, message in warnings:
            warn(kind, message, (file, line)) if kind else remark(message, (file, line))

    def _output(self) -> str:
        return f"{os.environ.get('TILE_FWK_OUTPUT_DIR') or 'output'}/{self._folder}"

    def write(self, name: Path, text: str) -> None:
        """The values are right even if this fails, so that is only a warning."""
        path = self._output() / name
        try:
            writing.make_folder(str(path.parent))
            writing.write_text(str(path), text)
        except InputError as error:
            remark(f"could not write {name.name}: {error}; set TILE_FWK_OUTPUT_DIR to another folder", self._place)

    def _save_record(self) -> None:
        assert self._record is not None
        replay = self.kernel.replay(True)
        summary = self.summary(replay)
        if self._remedy[0] != summary["predicted_seconds"]:
            self._remedy = summary["predicted_seconds"], remedy(self.kernel, summary)
        summary["remedy"] = self._remedy[1]
        summary["cores"] = [core["name"] for core in summary["cores"]]
        summary["lanes"] = [task[:4] for task in self.kernel.tasks(replay, _MOST_REPORTED_TASKS)]
        with contextlib.suppress(OSError, InputError):  # a process that outlives the run finds the folder gone
            self._record.parent.mkdir(exist_ok=True)
            writing.write_text(str(self._record), json.dumps(summary))
