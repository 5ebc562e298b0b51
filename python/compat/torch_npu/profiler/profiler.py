import json
import os
import socket
import time
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import torch
from torch.autograd.profiler_util import EventList
from torch.profiler import ProfilerAction

from foothill._device import machine, pitfalls
from torch_npu._unsupported import unsupported
from torch_npu.npu.mstx import Range, listeners
from torch_npu.profiler import output
from torch_npu.profiler.options import _ExperimentalConfig

analyse = unsupported("profiler.profiler.analyse", "it parses the raw output of a real device")

_RECORDING = (ProfilerAction.RECORD, ProfilerAction.RECORD_AND_SAVE)


def schedule(
    wait: int, active: int, warmup: int = 0, repeat: int = 0, skip_first: int = 0, skip_first_wait: int = 0
) -> Callable[[int], ProfilerAction]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of a missing warm-up, which predicted times do not need
        plan: Callable[[int], ProfilerAction] = torch.profiler.schedule(
            wait=wait,
            warmup=warmup,
            active=active,
            repeat=repeat,
            skip_first=skip_first,
            skip_first_wait=skip_first_wait,
        )
    return plan


def tensorboard_trace_handler(
    dir_name: str | None = None, worker_name: str | None = None, analyse_flag: bool = True, async_mode: bool = False
) -> Callable[["profile"], None]:
    def save(finished: profile) -> None:
        worker = worker_name or f"{socket.gethostname()}_{os.getpid()}"
        root = dir_name or os.environ.get("ASCEND_WORK_PATH", ".")
        folder = Path(root, f"{worker}_{time.time_ns()}_ascend_pt", "ASCEND_PROFILER_OUTPUT")
        folder.mkdir(parents=True)
        finished.export_chrome_trace(folder / "trace_view.json")
        output.write_kernel_details(folder / "kernel_details.csv", finished._kernels, machine.settings.chip)
        if finished.metadata:
            output.write_metadata(folder.parent / "profiler_metadata.json", finished.metadata)

    return save


class profile:
    """Shapes are always recorded. The other flags ask for host-side detail that has no predicted time."""

    def __init__(
        self,
        *,
        activities: Iterable[object] | None = None,
        schedule: Callable[[int], ProfilerAction] | None = None,
        on_trace_ready: Callable[["profile"], object] | None = None,
        record_shapes: bool = False,
        profile_memory: bool = False,
        with_stack: bool = False,
        with_flops: bool = False,
        with_modules: bool = False,
        experimental_config: object = None,
        execution_trace_observer: object = None,
        custom_trace_id_callback: Callable[[], str] | None = None,
        use_cuda: bool | None = None,
        **others: object,
    ) -> None:
        for name in others:
            pitfalls.refuse("cuda-only", f"profile({name}=...)", TypeError, remedy=f"remove {name}")
        if execution_trace_observer is not None:
            raise NotImplementedError("foothill does not support a profile with an execution_trace_observer")
        self._schedule = schedule or (lambda step: ProfilerAction.RECORD)
        self._on_trace_ready = on_trace_ready
        self._action = ProfilerAction.NONE
        self._kernels: list[dict[str, Any]] = []
        self._config = experimental_config if isinstance(experimental_config, _ExperimentalConfig) else None
        self._ranges: list[Range] = []
        self._first_launch = 0
        self._unsaved = False
        self.step_num = 0
        self.metadata: dict[str, Any] = {}

    def __getattr__(self, name: str) -> Callable[..., EventList]:
        if name not in ("key_averages", "events"):
            raise AttributeError(f"'profile' object has no attribute {name!r}")
        remedy = "pass on_trace_ready=torch.profiler.tensorboard_trace_handler(folder), and read its kernel_details.csv"
        pitfalls.lacks("profile", name, remedy)

        def none(*_: object, **__: object) -> EventList:
            events = EventList()
            events._build_tree()
            return events

        return none

    def __enter__(self) -> "profile":
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def start(self) -> None:
        self._action = self._schedule(self.step_num)
        machine.take_tape(self._action in _RECORDING)
        self._first_launch = machine.launches()
        listeners[:] = [self._keep] if self._action in _RECORDING else []

    def _keep(self, ended: Range) -> None:
        if self._config is not None and self._config._shows(ended.domain):
            self._ranges.append(ended)

    def step(self) -> None:
        self._collect(save=self._action == ProfilerAction.RECORD_AND_SAVE)
        self.step_num += 1
        self.start()

    def stop(self) -> None:
        self._collect(save=True)
        self._action = ProfilerAction.NONE

    def add_metadata(self, key: str, value: str) -> None:
        self.metadata[key] = value

    def add_metadata_json(self, key: str, value: str) -> None:
        self.metadata[key] = json.loads(value)

    export_stacks = unsupported("profiler.profile.export_stacks", "use `foothill run --html FILE`")
    export_memory_timeline = unsupported("profiler.profile.export_memory_timeline", "use `foothill run --html FILE`")

    def export_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        output.write_trace(Path(path), self._kernels, self._ranges, machine.settings.chip)

    def _collect(self, save: bool) -> None:
        listeners.clear()
        tape = json.loads(machine.take_tape(False))
        if tape["dropped"]:
            warnings.warn(
                f"the profile of step {self.step_num} lacks its last {tape['dropped']:,} launches", stacklevel=3
            )
        if self._action in _RECORDING and (tape["entries"] or not self._kernels):
            if not self._unsaved:
                self._kernels = []
                self._ranges = [each for each in self._ranges if each.launches.stop >= self._first_launch]
            numbered = enumerate(tape["entries"], self._first_launch)
            self._kernels += [{**entry, "step": self.step_num, "number": number} for number, entry in numbered]
            self._unsaved = True
        if save and self._unsaved:
            self._unsaved = False
            if self._on_trace_ready is not None:
                self._on_trace_ready(self)
