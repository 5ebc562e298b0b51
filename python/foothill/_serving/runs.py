"""Runs that were measured on real servers, and their prediction."""

import contextlib
import dataclasses
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from foothill import _chips
from foothill._errors import InputError
from foothill._serving import metrics
from foothill._serving.constants import Constants
from foothill._serving.settings import Given, Settings, make_settings
from foothill._serving.simulator import Simulator
from foothill._serving.workload import Requests

# The columns of a table of runs, and what `vllm bench serve` calls them.
COLUMNS = {
    **{
        f"{name}_{column}_ms": f"{statistic}_{bench_name}_ms"
        for name, bench_name in (("ttft", "ttft"), ("tpot", "tpot"), ("itl", "itl"), ("e2e", "e2el"))
        for column, statistic in zip(("mean", "p50", "p90", "p99"), metrics.STATISTICS, strict=True)
    },
    "duration_s": "duration",
    "output_tok_s": "output_throughput",
    "total_tok_s": "total_token_throughput",
}
# Each is scored on the first of its columns that a run has.
SCORED: dict[str, tuple[str, ...]] = {
    "tpot": ("tpot_mean_ms", "tpot_p50_ms"),
    "throughput": ("output_tok_s", "total_tok_s"),
    "ttft": ("ttft_mean_ms", "ttft_p50_ms"),
}

Figures = dict[str, float | None]


@dataclasses.dataclass(frozen=True)
class Setup:
    simulator: Simulator
    settings: Settings
    requests: Requests

    def predict(self, constants: Constants | None = None) -> Figures:
        run = self.simulator.run(self.settings, self.requests, constants)
        figures = metrics.summarise(metrics.timings_of(run))
        if not figures["completed"]:
            raise InputError(
                f"no simulated request completes ({', '.join(metrics.refusals(run)) or 'window too short'})"
            )
        return in_columns(figures)


@dataclasses.dataclass(frozen=True)
class Run:
    file: str
    line: int
    id: str
    group: str
    measured: Figures
    setup: Setup | None
    reason: str | None = None  # why there is no setup


def setup_of(simulator: Simulator, values: Mapping[str, Any], requests: Requests) -> Setup:
    """The run took place, so the model did fit. Without a layout, it is taken to be the smallest that holds it."""
    settings = make_settings(values)
    has_layout = any(values.get(name) for name in ("tp", "dp", "ep", "pp"))
    layouts = [settings] if has_layout else [settings.replace(tp=1 << power) for power in range(6)]
    for each in (*layouts, settings.replace(memory_fraction=1)):
        with contextlib.suppress(InputError):
            pools = simulator.pools(simulator.complete(each, requests.longest))
            if all(pool.cache.blocks * pool.cache.block_tokens > requests.longest for pool in pools):
                return Setup(simulator, each, requests)
    return Setup(simulator, settings, requests)


def in_columns(figures: Mapping[str, Any]) -> Figures:
    return {column: figures.get(name) for column, name in COLUMNS.items()}


def ratios(predicted: Figures, measured: Figures, figures: Mapping[str, Sequence[str]] = SCORED) -> dict[str, float]:
    """Predicted over measured, for each of the figures that both have."""
    found: dict[str, float] = {}
    for name, columns in figures.items():
        for column in columns:
            if name not in found and (ours := predicted[column]) and (theirs := measured[column]):
                found[name] = ours / theirs
    return found


def _named_chip(hardware: str) -> str | None:
    found = re.search(r"910[ _-]?(B[1-4]|9\d{3})", hardware, re.IGNORECASE)
    return f"910{found[1]}" if found and _chips.built_in(f"910{found[1]}") else None


def _series(hardware: str) -> str | None:
    """Names such as "Atlas 800T A2" leave the variant of the chip open."""
    found = re.search(r"(?<![a-z0-9])(?:(A2|(?:ascend)?910 ?B)|A3|(?:ascend)?910 ?C)", hardware, re.IGNORECASE)
    return None if found is None else "A2" if found[1] else "A3"


@dataclasses.dataclass
class Context:
    """What the user says of the runs, for whatever their files leave open."""

    device: str | None = None
    model: str | None = None
    models: str | None = None
    given: Given = dataclasses.field(default_factory=Given)
    calibration: str | None = None
    _simulators: dict[object, Simulator] = dataclasses.field(default_factory=dict, init=False)

    def simulator(self, file: str, model: str, hardware: str = "", memory_gib: float | None = None) -> Simulator:
        key = self._locate(file, model), self._device(hardware, memory_gib), memory_gib
        if key not in self._simulators:
            self._simulators[key] = Simulator.load(key[0], key[1], self.calibration, warn=False)
            self._simulators[key].memory_bytes = memory_gib and memory_gib * (1 << 30)
        return self._simulators[key]

    def _locate(self, file: str, name: str) -> str:
        if model := self.model or (not self.models and self.given.model):
            return model
        if not name:
            raise InputError("the run names no model; give --model")
        here = Path(file).resolve().parent
        folders = [Path(self.models)] if self.models else [here / "models", here.parent / "models"]
        short = name.rstrip("/").rpartition("/")[2].lower()
        for folder in filter(Path.is_dir, folders):
            for entry in sorted(folder.iterdir()):
                if entry.name.lower() == short:
                    return str(entry)
        if os.path.exists(name) or ("/" in name and not self.models):
            return name
        raise InputError(f"found no model {name!r}; give --models DIR with a folder of that name, or --model")

    def _device(self, hardware: str, memory_gib: float | None) -> str | None:
        if not hardware or (self.device and _chips.is_file(self.device)):
            return self.device
        if named := _named_chip(hardware):
            return named
        series = _series(hardware)
        if self.device and series == _chips.resolve(self.device).series:
            return self.device
        if series is None:
            raise InputError(f"unknown hardware {hardware!r}; describe it in a TOML file, and give that as --device")
        return "910B4" if series == "A2" and memory_gib == 32 else series
