"""Runs requests against a model, a chip and the settings of a server."""

import dataclasses
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from foothill import _chips, _core, _serving_core
from foothill._calibration import store
from foothill._io.errors import InputError
from foothill._llm.config import Model, read_model
from foothill._llm.deployment import deploy, scheme
from foothill._llm.vision import image_cost
from foothill._serving import drafts, engines, rules
from foothill._serving.constants import BUILT_IN, Constants
from foothill._serving.fits import Fit, Subject, nearest_fit, read_fits
from foothill._serving.memory import Cache, cache_of
from foothill._serving.pools import pool_of
from foothill._serving.settings import Given, Settings, make_settings
from foothill._serving.workload import Load, Requests

_Started = tuple[Settings, list[Cache], list[_serving_core.Pool], list[str]]


@dataclasses.dataclass(frozen=True)
class Simulated:
    settings: Settings  # with the engine's defaults filled in
    requests: Requests
    max_positions: int  # of the model
    caches: list[Cache]
    pools: list[_serving_core.Pool]
    outcome: _serving_core.Outcome
    refusals: list[str]  # why the real engine would not start, although the simulated one has


@dataclasses.dataclass
class Simulator:
    """A model on a kind of chip. It remembers prices from run to run, so each thread needs its own."""

    model: Model
    costs: _core.CostModel
    fits: Sequence[Fit] = ()
    memory_bytes: float | None = None  # where a card differs from the chip's specification
    given: Given = dataclasses.field(default_factory=Given)  # the command or file that the settings came from
    on_progress: Callable[[float], None] | None = None  # is told the share of a run that is done, and may raise
    part_quant: Mapping[str, str] | None = None  # schemes that replace those of the settings
    _priced: dict[object, tuple[_core.Deployment, _serving_core.PriceTable]] = dataclasses.field(
        default_factory=dict, init=False
    )
    _started: dict[object, _Started] = dataclasses.field(default_factory=dict, init=False)

    @classmethod
    def load(
        cls, model: str, device: str | None, calibration: str | None, warn: bool = True, given: Given | None = None
    ) -> "Simulator":
        given = given or Given()
        costs, fits = store.cost_model(device, calibration, warn), read_fits(store.chosen(calibration))
        return cls(read_model(model, given.served), costs, fits, given=given)

    @functools.cached_property
    def device(self) -> str:
        return _chips.label(self.costs.chip)

    def fresh(self) -> "Simulator":
        return dataclasses.replace(self)

    def subject(self, settings: Settings) -> Subject:
        return Subject.of(settings, self.model.name, self.device, scheme(self.model, settings.quant))

    def constants(self, settings: Settings) -> Constants:
        subject = self.subject(settings)
        fit = nearest_fit(self.fits, subject)
        return fit.constants if fit else BUILT_IN[subject.family]

    def as_measured(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Values of settings. If they name no version, it is the one that was calibrated."""
        plain = make_settings({"engine": values.get("engine")})
        subject, families = self.subject(plain), [each.family for each in engines.releases_of(plain.engine)]
        fits = [fit for fit in self.fits if fit.subject.family in families]
        fit = max(reversed(fits), key=lambda fit: fit.subject.model == subject.model, default=None)
        return {"engine_version": fit.engine_version, **values} if fit else dict(values)

    def complete(self, settings: Settings, longest_request: int) -> Settings:
        if settings.draft_tokens and settings.acceptance is None:
            subject = self.subject(settings)
            fit = nearest_fit(
                [fit for fit in self.fits if fit.acceptance and fit.subject.model == subject.model], subject
            )
            settings = settings.replace(acceptance=fit and fit.acceptance)
        return engines.with_defaults(settings, self.model, longest_request)

    def run(self, settings: Settings, requests: Requests, constants: Constants | None = None) -> Simulated:
        tokens, encoder_seconds = self.images(settings, requests.load)
        requests = requests.lengthened(tokens) if tokens else requests
        asked = settings, requests.longest, constants
        if asked not in self._started:  # a search runs one server at many loads
            self._started = {asked: self.start(*asked)}
        settings, caches, pools, refusals = self._started[asked]
        requests = requests if settings.streams else requests.unanswered()
        pools[0].overheads.encoder_seconds = encoder_seconds
        outcome = _serving_core.simulate(requests.for_core(), pools, progress=self.on_progress)
        return Simulated(settings, requests, self.model.architecture.max_positions, caches, pools, outcome, refusals)

    def start(self, settings: Settings, longest_request: int, constants: Constants | None = None) -> _Started:
        settings = self.complete(settings, longest_request)
        caches = self.caches(settings)
        return settings, caches, self.pools(settings, constants, caches), self.refusals(settings, caches)

    def images(self, settings: Settings, load: Load) -> tuple[int, float]:
        """The tokens that the images of a request add to its prompt, and the seconds that their encoding takes."""
        if not load.images:
            return 0, 0
        if settings.pools[0].text_only:
            raise InputError("--images: the server is set to take only text")
        tokens, seconds = image_cost(self.model, self.priced(settings.pools[0])[0], *load.pixels)
        return load.images * tokens, load.images * seconds

    def refusals(self, settings: Settings, caches: Sequence[Cache] = ()) -> list[str]:
        """`settings` must be complete. Without their caches, the size of those is not judged."""
        longest = [cache.longest for cache in caches]
        return list(rules.refusals(settings, self.model, self.costs.chip, self.given, longest))

    def caches(self, settings: Settings) -> list[Cache]:
        """Of each pool. `settings` must be complete. Raises InputError if the model does not fit."""
        card_bytes = self.memory_bytes or self.costs.chip.memory_bytes
        return [
            cache_of(each, self.model, self.priced(each)[0], card_bytes, self.given.side(each is not settings).exports)
            for each in settings.pools
        ]

    def pools(
        self, settings: Settings, constants: Constants | None = None, caches: Sequence[Cache] = ()
    ) -> list[_serving_core.Pool]:
        constants = constants or self.constants(settings)
        pools = [
            pool_of(each, constants, *self.priced(each), cache)
            for each, cache in zip(settings.pools, caches or self.caches(settings), strict=True)
        ]
        if settings.kv_transfer == "push":
            pools[0].transfer_share = 1 / self.model.architecture.layers
        return pools

    def priced(self, settings: Settings) -> tuple[_core.Deployment, _serving_core.PriceTable]:
        layout = {
            name: getattr(settings, name)
            for name in ("tp", "dp", "ep", "pp", "dcp", "pcp", "quant", "kv_quant", "index_quant", "sampling")
        }
        layout |= {"drafts": drafts.head_passes(settings) > 0, "towers": not settings.text_only}
        layout["ep"] = self.expert_groups(settings)
        layout["dispatches"] = False if settings.ep == 1 else True if settings.engine == "mindie" else None
        key = tuple(layout.values())
        if key not in self._priced:
            deployment = deploy(self.model, self.costs, part_quant=self.part_quant, **layout)
            self._priced[key] = deployment, _serving_core.PriceTable(deployment)
        return self._priced[key]

    def expert_groups(self, settings: Settings) -> int:
        """Without expert parallelism the engines slice each expert over all ranks, and the arithmetic is the same."""
        experts = self.model.architecture.experts
        is_sliced = experts and settings.dp > 1 and settings.ep == 1
        return math.gcd(experts, settings.tp * settings.dp) if is_sliced else settings.ep
