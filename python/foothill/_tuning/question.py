"""What the user has asked `tune`, read and checked."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from foothill import _chips
from foothill._calibration import store
from foothill._io import reading
from foothill._io.errors import InputError
from foothill._llm.vision import image_tokens_of
from foothill._serving.constants import BUILT_IN
from foothill._serving.memory import BUFFER_VARIABLE
from foothill._serving.options import split
from foothill._serving.readers.traces import trace_of
from foothill._serving.settings import MOST_CARDS, Given
from foothill._serving.simulator import Simulator
from foothill._serving.start import REMOVED_OPTIONS
from foothill._serving.workload import make_load
from foothill._tuning.goal import PREFILL_TURNS, Bounds, Goal, dial_for
from foothill._tuning.layouts import Layouts, startable, with_decode_graphs, with_room_for
from foothill._tuning.space import Space
from foothill._tuning.vendor_config import VendorConfig
from foothill._tuning.vllm_recipe import with_options

_MOST_CARDS_UNASKED = 128


@dataclasses.dataclass(frozen=True)
class Question:
    model: str  # as a command would name it
    simulator: Simulator
    calibration: str | None
    given: Given
    goal: Goal
    cards: int | None
    wants_fewest_cards: bool
    space: Layouts | Space
    vendor: VendorConfig | None
    notes: list[str]

    def identity(self) -> list[Any]:
        """All that a trial's result depends on, besides its settings."""
        simulator, kernels = self.simulator, self.calibration and Path(self.calibration, store.KERNELS)
        return [
            version("foothill"),
            simulator.model.name,
            simulator.model.config,
            kernels.read_bytes() if kernels and kernels.exists() else None,
            _chips.describe(simulator.costs.chip),
            [fit.identity() for fit in simulator.fits],
            {family: constants.model_dump() for family, constants in BUILT_IN.items()},
            self.goal.identity(),
            [side.exports.get(BUFFER_VARIABLE) for side in (self.given, self.given.prefill) if side],
        ]


def _mended(given: Given) -> Given:
    """Without what the answer writes anew, so that the engine's rules do not hold it against a server."""
    others = with_options(given.other_arguments, dict.fromkeys(REMOVED_OPTIONS))
    prefill = given.prefill and _mended(given.prefill)
    return dataclasses.replace(given, other_arguments=others, config=None, prefill=prefill)


def read_question(
    model: str | None,
    options: Mapping[str, Any],
    *,
    device: str | None,
    calibration: str | None,
    cards: int | None,
    fewest_cards: bool,
    bounds: Mapping[str, Any],
    vary: Mapping[str, Sequence[Any]],
    may_split: bool,
    config: str | Sequence[str] | None,
    benchmark: str | None = None,
    resume: str | None = None,
) -> Question:
    if cards is not None and not 1 <= cards <= MOST_CARDS:
        raise InputError(f"--cards {cards}: must be from 1 to {MOST_CARDS:,}")
    given, load_values = split(options)
    bounds = {name: value for name, value in bounds.items() if value is not None}
    vendor, dial = None, None
    if config:
        vendor = VendorConfig(config, given.values.get("engine"), benchmark, resume)
        given, bounds = vendor.base(given, model), vendor.bounds() | bounds
        load_values, dial = vendor.load(load_values)
    elif config is not None or benchmark:
        raise InputError("--config must name a file, and --benchmark is about that")
    if vendor and vendor.fields and (vary or fewest_cards):
        raise InputError(f"{vendor.path}: its target fields are the search, so leave out --vary and --fewest-cards")

    load = make_load(load_values)
    trace = trace_of(load)
    is_only_the_load = not (cards or vary or fewest_cards) and (dial or dial_for(load, trace)) and not trace
    has_fields = vendor is not None and bool(vendor.fields or is_only_the_load)
    if resume is not None and not has_fields:
        raise InputError("only the target fields of a config.toml can start from earlier trials")
    fewest_cards = fewest_cards or (cards is None and not has_fields)
    dial = None if fewest_cards else dial or dial_for(load, trace)
    if dial is not None and dial.name == "concurrency" and (count := load.requests or len(trace or ())):
        dial = dataclasses.replace(dial, lowest=min(dial.lowest, count), highest=min(dial.highest, count))
    if fewest_cards and dial_for(load, trace) and not (trace and trace.rate):
        raise InputError(
            "give --cards N; or, to find how few cards will do, a load: --rate, --concurrency or a trace with times"
        )
    goal = Goal(reading.validate(Bounds, bounds, ""), load, trace, dial)
    if given.values.get("role") == "prefill":
        if goal.bounds.tpot_ms and vendor is None:
            raise InputError("--tpot-ms: a prefill pool alone decodes nothing; bound it with --ttft-ms")
        goal = dataclasses.replace(goal, turns=PREFILL_TURNS)

    model = given.model_or(model)
    simulator = Simulator.load(model, device, calibration, given=given)
    if Path(model).is_file():  # an engine takes the folder
        model = str(Path(model).parent)
    given = dataclasses.replace(given, values=simulator.as_measured(given.values))
    image_tokens = load.images * image_tokens_of(simulator.model, *load.pixels) if load.images else 0
    given = with_room_for(given, goal.longest_request() + image_tokens, simulator)
    simulator.given = _mended(given)
    space: Layouts | Space
    if vendor is not None and has_fields:
        space = vendor.space(model, given, simulator, cards).checked(functools.partial(startable, simulator))
    else:
        given = with_decode_graphs(given, simulator)
        space, cards = Layouts(simulator, given, vary, may_split), cards or _MOST_CARDS_UNASKED
    return Question(
        given.model or model,
        simulator,
        store.chosen(calibration),
        given,
        goal,
        cards,
        fewest_cards,
        space,
        vendor,
        [*given.notes, *(vendor.notes if vendor else ())],
    )
