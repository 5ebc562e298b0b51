"""Runs trials on a Ray cluster. Its nodes need foothill, and none of the user's files."""

import contextlib
import dataclasses
import importlib.metadata
import importlib.util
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
from foothill._io import secrets
from foothill._io.errors import InputError
from foothill._llm.config import model_from
from foothill._serving.fits import Fit
from foothill._serving.settings import Given, Settings
from foothill._serving.simulator import Simulator
from foothill._tuning.goal import Goal
from foothill._tuning.trial import Judge, Trial
from foothill._tuning.workers import Workers

_CONNECT_SECONDS = 10


def _without_secrets(given: Given) -> Given:
    return dataclasses.replace(
        given,
        other_arguments=secrets.in_words(given.other_arguments),
        exports=secrets.in_data(given.exports),
        config=secrets.in_data(given.config),
        prefill=given.prefill and _without_secrets(given.prefill),
    )


@dataclasses.dataclass(frozen=True)
class _Parcel:
    """A judge in a form that travels."""

    name: str
    model_name: str
    model_config: dict[str, Any]
    given: Given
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
            simulator.model.config,
            _without_secrets(simulator.given),
            _chips.describe(simulator.costs.chip),
            kernels.read_bytes() if kernels.exists() else None,
            simulator.fits,
            judge.goal,
        )

    def unpack(self) -> Judge:
        chip = _chips.from_description(self.chip)
        model, calibration = model_from(self.model_name, Path("config.json"), self.model_config), None
        if self.kernel_calibration is not None:
            with tempfile.TemporaryDirectory() as folder:
                Path(folder, store.KERNELS).write_bytes(self.kernel_calibration)
                calibration = store.load(folder)
        costs = calibration.cost_model(chip) if calibration else _core.CostModel(chip)
        return Judge(Simulator(model, costs, self.fits, given=self.given), self.goal)


_unpacked: dict[str, Judge] = {}  # in a worker, the latest


def _work(parcel: _Parcel, index: int, settings: Settings) -> tuple[int, Trial]:
    if parcel.name not in _unpacked:
        _unpacked.clear()
        _unpacked[parcel.name] = parcel.unpack()
    return index, _unpacked[parcel.name].trial(settings)


def _refusal(address: str, problem: object) -> InputError:
    return InputError(secrets.in_text(f"--ray {address}: {problem}"))


def _check_reachable(address: str) -> None:
    """Ray itself would keep trying for minutes."""
    if address != "auto":
        try:
            parts = urllib.parse.urlsplit(address if "://" in address else f"//{address}")
            if not (parts.hostname and parts.port):
                raise ValueError("write HOST:PORT, ray://HOST:PORT or auto")
            socket.create_connection((parts.hostname, parts.port), _CONNECT_SECONDS).close()
        except (OSError, ValueError) as error:
            raise _refusal(address, error) from None


def _connect(ray: Any, address: str) -> None:
    if address.startswith("ray://") and importlib.util.find_spec("grpc") is None:
        raise _refusal(address, "such an address needs Ray's client: pip install 'foothill[ray]'")
    try:
        ray.init(address=address, logging_level=logging.ERROR, log_to_driver=False)
    except Exception as error:  # Ray has no class for these, and gRPC has its own
        advice = "; use the cluster's releases of Ray and Python here" * ("mismatch" in str(error).lower())
        raise _refusal(address, " ".join(str(error).split())[:600] + advice or type(error).__name__) from None


def _check_releases(ray: Any, address: str) -> None:
    """Another release would give other answers, or fail to unpack a trial."""

    def release() -> str | None:  # nested, so that it travels whole to a node without foothill
        return next((each.version for each in importlib.metadata.distributions(name="foothill")), None)

    nodes = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
    on_node = ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy
    task = ray.remote(release)
    asked = [task.options(num_cpus=0, scheduling_strategy=on_node(node["NodeID"], False)).remote() for node in nodes]
    for node, theirs in zip(nodes, ray.get(asked), strict=True):
        if theirs != release():
            has = f"foothill {theirs}" if theirs else "no foothill"
            raise _refusal(address, f"the node {node['NodeManagerAddress']} has {has}; install {release()} there")


@contextlib.contextmanager
def on_ray(judge: Judge, calibration: str | None, address: str) -> Iterator[Workers]:
    _check_reachable(address)
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        import ray.util.scheduling_strategies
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
                stack.callback(ray.shutdown)
                _connect(ray, address)
            _check_releases(ray, address)
            parcel: Any = ray.put(_Parcel.of(judge, calibration))
            task: Any = ray.remote(_work).options(scheduling_strategy="SPREAD")
            yield run
        except (ConnectionError, ray.exceptions.RayError) as error:
            raise _refusal(address, (str(error).strip() or type(error).__name__).splitlines()[-1]) from None
