"""Measured runs as a calibration keeps them, so that it can be fitted again when more is added to it."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from foothill import _chips
from foothill._calibration import store
from foothill._io.errors import InputError
from foothill._io.reading import Json
from foothill._llm.config import model_from
from foothill._serving.fits import Evidence, KeptRun
from foothill._serving.fitting import Observation
from foothill._serving.runs import COLUMNS, Setup
from foothill._serving.settings import Settings
from foothill._serving.simulator import Simulator
from foothill._serving.workload import Load, Trace, make_requests

_COLUMNS = ("inputs", "outputs", "seconds", "prefix_ids", "prefix_starts")


def _kept(observation: Observation) -> KeptRun:
    setup = observation.setup
    load = setup.load
    requests: Json | None = None
    if load.workload is not None:
        trace = setup.requests.trace
        columns = {name: getattr(trace, name) for name in _COLUMNS}
        requests = {name: each.tolist() for name, each in columns.items() if each is not None}
        requests["prefix_unit"] = trace.prefix_unit
    return KeptRun(
        settings=setup.settings.document(),
        load=load.document(),
        requests=json.dumps(requests) if requests else None,
        measured={name: value for name, value in observation.measured.items() if value is not None},
    )


def evidence_of(observations: Sequence[Observation]) -> Evidence:
    simulator = observations[0].setup.simulator
    return Evidence(
        model=simulator.model.name,
        config=json.dumps(simulator.model.config),
        device=_chips.describe(simulator.costs.chip),
        memory_bytes=simulator.memory_bytes,
        runs=list(map(_kept, observations)),
    )


def observations_of(evidence: Evidence, kernels: str | None, where: str) -> list[Observation]:
    """`kernels` is the calibration to price them with."""

    def observation(run: KeptRun) -> Observation:
        columns = json.loads(run.requests) if run.requests else None
        trace = columns and Trace(**columns | {name: np.array(columns[name]) for name in _COLUMNS if name in columns})
        requests = make_requests(Load.model_validate(run.load), trace)
        setup = Setup(simulator, Settings.model_validate(run.settings), requests if trace else requests.load)
        return Observation(setup, dict.fromkeys(COLUMNS) | run.measured)

    try:
        model = model_from(evidence.model, Path(where), json.loads(evidence.config))
        costs = store.cost_model(_chips.from_description(evidence.device), kernels, warn=False)
        simulator = Simulator(model, costs, memory_bytes=evidence.memory_bytes)
        return list(map(observation, evidence.runs))
    except (ValueError, TypeError, KeyError, AttributeError, OverflowError) as error:
        raise InputError(f"{where}: the runs that it keeps are damaged ({str(error).splitlines()[0]})") from None


def without_repeats(observations: Sequence[Observation]) -> list[Observation]:
    return list({_kept(each).model_dump_json(): each for each in observations}.values())
