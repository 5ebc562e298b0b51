"""Runs trials on a Ray cluster. Its nodes need foothill, and none of the user's files."""

import contextlib
import dataclasses
import logging
import os
import socket
import tempfile
import urllib.parse
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from foothill import _chips, _core
from foothill._calibration import store
from foothill._io.errors import InputError
from foothill._llm.config import read_model
from foothill._serving.fits import Fit
from foothill._serving.settings import Settings
from foothill._serving.simulator import Simulator
from foothill._tuning.goal import Goal
from foothill._tuning.trial import Judge, Trial
from foothill._tuning.workers import Workers

_CONNECT_SECONDS = 10


@dataclasses.dataclass(frozen=True)
class _Parcel:
    """A judge in a form that travels."""

    name: str
    model_name: str
    model_config: bytes
    chip: dict[str, Any]
    kernel_calibration: bytes | None
    fits: Sequence[Fit]
    goal: Goal

    @classmethod
    def of(cls, judge: Judge, calibration: str | None) -> "_Parcel":
        simulator, kernels = judge.simulator, Path(calibration or os.devnull, store.KERNELS)
        return cls(
            uuid.uuid4().hex,
            simulator.model.name,
            simulator.model.path.read_bytes(),
            _chips.describe(simulator.costs.chip),
            kernels.read_bytes() if kernels.exists() else None,
            simulator.fits,
            judge.goal,
        )

    def unpack(self) -> Judge:
        chip = _chips.from_description(self.chip)
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "config.json").write_bytes(self.model_config)
            model, calibration = dataclasses.replace(read_model(folder), name=self.model_name), None
            if self.kernel_calibration is not None:
                Path(folder, store.KERNELS).write_bytes(self.kernel_calibration)
                calibration = store.load(folder)
        costs = calibration.cost_model(chip) if calibration else _core.CostModel(chip)
        return Judge(Simulator(model, costs, self.fits), self.goal)


_unpacked: dict[str, Judge] = {}  # in a worker, the latest


def _work(parcel: _Parcel, index: int, settings: Settings) -> tuple[int, Trial]:
    if parcel.name not in _unpacked:
        _unpacked.clear()
        _unpacked[parcel.name] = parcel.unpack()
    return index, _unpacked[parcel.name].trial(settings)


def _check_reachable(address: str) -> None:
    """Ray itself would keep trying for minutes."""
    if address != "auto":
        try:
            parts = urllib.parse.urlsplit(address if "://" in address else f"//{address}")
            if not (parts.hostname and parts.port):
                raise ValueError("write HOST:PORT, ray://HOST:PORT or auto")
            socket.create_connection((parts.hostname, parts.port), _CONNECT_SECONDS).close()
        except (OSError, ValueError) as error:
            raise InputError(f"--ray {address}: {error}") from None


@contextlib.contextmanager
def on_ray(judge: Judge, calibration: str | None, address: str) -> Iterator[Workers]:
    _check_reachable(address)
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        import ray
    except ImportError:
        raise InputError("--ray needs Ray: pip install 'foothill[ray]'") from None

    def run(batch: Sequence[Settings]) -> Iterator[tuple[int, Trial]]:
        pending = [task.remote(parcel, *each) for each in enumerate(batch)]
        while pending:
            done, pending = ray.wait(pending)
            yield from ray.get(done)

    with contextlib.ExitStack() as stack:
        try:
            if not ray.is_initialized():
                ray.init(address=address, logging_level=logging.ERROR, log_to_driver=False)
                stack.callback(ray.shutdown)
            parcel: Any = ray.put(_Parcel.of(judge, calibration))
            task: Any = ray.remote(_work).options(scheduling_strategy="SPREAD")
            yield run
        except (ConnectionError, ray.exceptions.RayError) as error:
            reason = str(error).strip().splitlines()[-1]
            raise InputError(f"--ray {address}: {reason}; every node needs this release of foothill") from None
