"""Reads measured kernels and operator calls, as work for the cost model."""

import collections
import contextlib
import csv
import io
import json
import os
import runpy
import statistics
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from foothill import _core
from foothill._calibration import kernels, profiles
from foothill._io.errors import InputError

_DEVICE_BOUND = 0.8  # of a loop's time, the least that its kernels take if they decide it


class Case(NamedTuple):
    source: str
    family: str
    name: str
    chip: str
    works: tuple[_core.Work, ...]  # none, if it cannot be predicted
    seconds: float
    kernel: kernels.Kernel | None = None
    rounds: int = 1  # of the works, for one measured time


def _family(kernel: kernels.Kernel, works: Sequence[_core.Work]) -> str:
    name = kernel.type.lower()
    if kernel.layer and works:
        return works[0].kind + (f", {works[0].dtype}" if works[0].kind == "expert MLP" else "")
    if "hcom" in name:
        return kernel.type.strip("_")
    families = {"dis": "expert dispatch", "attention": "attention", "indexer": "attention", "matmul": "matmul"}
    return next((family for part, family in families.items() if part in name), "vector")


def of_kernels(source: str, chip: str, path: str) -> Iterator[Case]:
    """Equal kernels of a file are one case. A profile's collectives are left out, as they include waiting."""
    for file in profiles.files_under(path):
        times = collections.defaultdict(list)
        for row in profiles.rows_of(file):
            if row.microseconds and ("hcom" not in row.kernel.type or row.kernel.sizes):
                times[row.kernel, row.problem].append(row.microseconds / 1e6)
        for (kernel, problem), each in times.items():
            works: tuple[_core.Work, ...] = ()
            with contextlib.suppress(kernels.Unusable):
                works = () if problem else tuple(kernels.read(kernel).works)
            name = f"{kernel.type} {kernel.input_shapes or dict(kernel.sizes)}"
            yield Case(source, _family(kernel, works), name, chip, works, statistics.median(each), kernel)


def of_calls(source: str, chip: str, path: Path, replayer: Path) -> Iterator[Case]:
    """Runs the data's own `replayer` on the virtual NPU. A loop that the host decides is no case of the kernels."""
    if os.environ.setdefault("FOOTHILL_DEVICE", chip) != chip:
        raise InputError(f"{path}: it is of {chip}, and one process replays calls on one chip")
    os.environ["FOOTHILL_NO_VALUES"] = "1"
    import torch

    from foothill._device import machine

    launched: dict[str, tuple[list[_core.Work], float]] = {}

    @contextlib.contextmanager
    def record(name: str) -> Iterator[None]:
        start, end = (torch.Event("npu", enable_timing=True) for _ in range(2))
        _core.take_works(machine)
        start.record()
        yield
        end.record()
        end.synchronize()
        launched[name] = _core.take_works(machine), start.elapsed_time(end) / 1e3

    with (
        mock.patch("torch.profiler.record_function", record),
        mock.patch.object(sys, "argv", [str(replayer), str(path)]),
        contextlib.redirect_stdout(io.StringIO()),
    ):
        loop_rounds = runpy.run_path(str(replayer))["ROUNDS"]
    costs = _core.CostModel(machine.settings.chip)
    for case in map(json.loads, path.read_text().splitlines()):
        works, elapsed = launched.get(case["id"], ([], 0))
        is_loop = case["measure"] == "wall"
        if not is_loop or sum(costs.call_seconds(works)) >= _DEVICE_BOUND * elapsed:
            seconds = case["measured_us"] / 1e6
            yield Case(
                source, case["family"], case["id"], chip, tuple(works), seconds, rounds=loop_rounds if is_loop else 1
            )


def read(data: Sequence[str]) -> list[Case]:
    """Each is CHIP=PATH for a profile or a database, or an index with the columns file, kind, source and device."""
    cases: list[Case] = []
    for item in data:
        if "=" in item:
            chip, path = item.split("=", 1)
            cases += of_kernels(Path(path).stem, chip, path)
            continue
        folder = Path(item).parent
        for entry in csv.DictReader(Path(item).read_text().splitlines()):
            source, chip, file = entry["source"], entry["device"], folder / entry["file"]
            if entry["kind"] == "kernels":
                cases += of_kernels(source, chip, str(file))
            elif entry["kind"] == "calls":
                cases += of_calls(source, chip, file, folder / "programs/calls.py")
    return cases
