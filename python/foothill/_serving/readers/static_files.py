"""Fits MindIE's constants to the folder of static files that the vendor's profiler collects."""

import collections
import dataclasses
import statistics
from pathlib import Path
from typing import Any

from foothill import _core
from foothill._io import reading, tables
from foothill._io.errors import InputError
from foothill._serving.constants import BUILT_IN
from foothill._serving.engines import release_of
from foothill._serving.fits import Fit, Subject
from foothill._serving.readers.context import Context
from foothill._serving.readers.recognition import OPERATOR_TABLES
from foothill._serving.settings import Settings, make_settings

MAX_BYTES = 64 << 20
_TIMES = ("host_setup_time", "host_execute_time", "kernel_execute_time")


@dataclasses.dataclass
class _Step:
    """The operators of one batch size and length, summed."""

    calls: float = 0
    host_seconds: float = 0
    kernel_seconds: float = 0
    names: str = ""

    @property
    def is_whole(self) -> bool:
        return "attention" in self.names and ("linear" in self.names or "matmul" in self.names)


def _read_steps(path: Path) -> dict[tuple[int, int], _Step]:
    steps: dict[tuple[int, int], _Step] = collections.defaultdict(_Step)
    if not path.exists():
        return steps
    with tables.read(path, ["op_name", *_TIMES], MAX_BYTES) as table:
        batch, name, count, *times = map(table.require, ("batch_size", "op_name", "call_count", *_TIMES))
        length = table.find("max_seq_len")
        for line, cells in table:
            calls, setup, launch, kernel = (table.number(line, cells, column) for column in (count, *times))
            key = table.whole(line, cells, batch), 0 if length is None else table.whole(line, cells, length)
            if not all(0 <= value < 1 << 24 for value in (calls, setup, launch, kernel, *key)):
                raise table.error(line, "a count or a time is out of range")
            step = steps[key]
            step.calls += calls
            step.host_seconds += calls * (setup + launch) / 1e6
            step.kernel_seconds += calls * kernel / 1e6
            step.names += cells[name].lower()
    return steps


def _read_record(path: Path) -> dict[str, Any]:
    record = reading.read_json(path, 1 << 20) if path.exists() else {}
    if not isinstance(record, dict):
        raise InputError(f"{path}: must hold a JSON object")
    return record


def _settings(folder: str, context: Context) -> Settings:
    profiled = {
        "tp": _read_record(Path(folder, "mindie_config.json")).get("world_size"),
        "quant": _read_record(Path(folder, "model_config.json")).get("quantize") or None,
    }
    if "dp" in context.given.values:
        del profiled["tp"]
    return make_settings(profiled | context.given.values | {"engine": "mindie"}, folder)


def fit_folder(folder: str, context: Context) -> tuple[Fit, list[str]]:
    """The fit, and notes on what could not be fitted."""
    steps = {phase: _read_steps(Path(folder, name)) for phase, name in OPERATOR_TABLES.items()}
    every = [step for table in steps.values() for step in table.values()]
    calls = sum(step.calls for step in every)
    if not calls:
        raise InputError(f"{folder}: there is no operator in {' or '.join(OPERATOR_TABLES.values())}")
    changes = {"launch_seconds": sum(step.host_seconds for step in every) / calls}
    settings = _settings(folder, context)
    family = release_of(settings).family
    built_in = BUILT_IN[family]
    if context.model is None:
        note = f"{folder}: only the host's time was fitted; with --model, the device's is too."
        return Fit(
            subject=Subject(family),
            engine_version=settings.engine_version,
            runs=0,
            constants=built_in.model_copy(update=changes),
        ), [note]

    simulator = context.simulator(folder, "")
    deployment, _ = simulator.priced(settings)
    # A profile may be of a model cut down to a few layers.
    path, all_layers = Path(folder, "model_config.json"), deployment.architecture.layers
    layers = _read_record(path).get("num_hidden_layers", all_layers)
    if not isinstance(layers, int) or not 0 < layers <= all_layers:
        raise InputError(f"{path}: num_hidden_layers must be from 1 to the {all_layers} of {simulator.model.name}")
    depth = all_layers / layers
    notes = []
    for phase, table in steps.items():
        ratios = []
        for (batch, length), step in table.items():
            if step.is_whole and batch and length:
                span = _core.Span(batch, 1, length) if phase == "decode" else _core.Span(batch, length, 0)
                head = deployment.head_seconds(batch)
                body = deployment.step_seconds([span], batch) - head
                ratios.append(step.kernel_seconds / (body / depth + head))
        if ratios:
            changes |= dict.fromkeys((f"{phase}_scale", f"{phase}_attention_scale"), statistics.median(ratios))
        else:
            notes.append(
                f"{Path(folder, OPERATOR_TABLES[phase])}: no step has both attention and matmuls, so none was fitted."
            )
    if whole := [step.calls for step in steps["decode"].values() if step.is_whole]:
        # The engine fuses other kernels than the cost model counts.
        changes["launch_seconds"] *= statistics.median(whole) * depth / deployment.launches_per_step()
    constants = built_in.model_copy(update=changes)
    return Fit(
        subject=simulator.subject(settings), engine_version=settings.engine_version, runs=0, constants=constants
    ), notes
