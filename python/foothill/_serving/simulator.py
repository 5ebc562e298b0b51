"""Turns settings into the core's pools, and runs requests against them."""

import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from foothill import _core, _serving_core
from foothill._calibration import store
from foothill._io.errors import InputError
from foothill._io.units import size
from foothill._llm.config import Model, read_model
from foothill._llm.deployment import deploy, scheme
from foothill._serving import engines, rules
from foothill._serving.constants import BUILT_IN, Constants
from foothill._serving.fits import Fit, Subject, nearest_fit, read_fits
from foothill._serving.settings import Given, Settings, make_settings
from foothill._serving.workload import Requests

_GIB = 1 << 30
_MOST_BLOCKS = 1 << 24
_LONGEST_WINDOW_BLOCKS = 4096
_UNLIMITED = _serving_core.UNLIMITED

_Filled = TypeVar("_Filled")


@dataclasses.dataclass(frozen=True)
class Simulated:
    settings: Settings  # with the engine's defaults filled in
    requests: Requests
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
    _priced: dict[object, tuple[_core.Deployment, _serving_core.PriceTable]] = dataclasses.field(
        default_factory=dict, init=False
    )

    @classmethod
    def load(
        cls, model: str, device: str | None, calibration: str | None, warn: bool = True, given: Given | None = None
    ) -> "Simulator":
        given = given or Given()
        costs, fits = store.cost_model(device, calibration, warn), read_fits(store.chosen(calibration))
        return cls(read_model(model, given.served), costs, fits, given=given)

    def fresh(self) -> "Simulator":
        return dataclasses.replace(self)

    def subject(self, settings: Settings) -> Subject:
        return Subject.of(settings, self.model.name, self.costs.chip.name, scheme(self.model, settings.quant))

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
        return engines.with_defaults(
            settings,
            max_positions=min(self.model.architecture.max_positions or _UNLIMITED, _serving_core.MOST_TOKENS),
            longest_request=longest_request,
            memory_bytes=self._memory_bytes(),
        )

    def run(self, settings: Settings, requests: Requests, constants: Constants | None = None) -> Simulated:
        settings = self.complete(settings, requests.longest)
        pools = self.pools(settings, constants)
        outcome = _serving_core.simulate(requests.for_core(), pools, progress=self.on_progress)
        return Simulated(settings, requests, pools, outcome, self.refusals(settings, pools))

    def refusals(self, settings: Settings, pools: Sequence[_serving_core.Pool] = ()) -> list[str]:
        """`settings` must be complete. Without their pools, the size of the cache is not judged."""
        tokens = [
            pool.cache.blocks * pool.cache.block_tokens * each.pp
            for each, pool in zip(settings.pools, pools, strict=False)
        ]
        return list(rules.refusals(settings, self.model, self.costs.chip, self.given, tokens))

    def pools(self, settings: Settings, constants: Constants | None = None) -> list[_serving_core.Pool]:
        """`settings` must be complete. Raises InputError if the model does not fit."""
        constants = constants or self.constants(settings)
        pools = [self._pool(each, constants) for each in settings.pools]
        if settings.kv_transfer == "push":
            pools[0].transfer_share = 1 / self.model.architecture.layers
        return pools

    def priced(self, settings: Settings) -> tuple[_core.Deployment, _serving_core.PriceTable]:
        layout = {
            name: getattr(settings, name)
            for name in ("tp", "dp", "ep", "pp", "dcp", "pcp", "quant", "kv_quant", "index_quant")
        }
        layout |= {"drafts": settings.draft_tokens > 0, "towers": not settings.text_only}
        layout["ep"] = self.expert_groups(settings)
        key = tuple(layout.values())
        if key not in self._priced:
            deployment = deploy(self.model, self.costs, **layout)
            self._priced[key] = deployment, _serving_core.PriceTable(deployment)
        return self._priced[key]

    def expert_groups(self, settings: Settings) -> int:
        """Without expert parallelism the engines slice each expert over all ranks, which is priced as if it were on."""
        experts = self.model.architecture.experts
        is_sliced = experts and settings.dp > 1 and settings.ep == 1
        return math.gcd(experts, settings.tp * settings.dp) if is_sliced else settings.ep

    def _pool(self, settings: Settings, constants: Constants) -> _serving_core.Pool:
        deployment, prices = self.priced(settings)
        limits = _rules(settings)
        block_bytes = _block_bytes(deployment, settings.block_size)
        limits.host_blocks = min(int(settings.swap_gib * _GIB / block_bytes), _MOST_BLOCKS)
        blocks = settings.kv_blocks or int(self._cache_bytes(settings, limits.max_step_tokens) / block_bytes)
        # vLLM's ranks wait for each other only to exchange tokens between experts.
        groups = self.expert_groups(settings)
        in_step = settings.engine == "mindie" or groups > 1
        ranks = settings.dp if in_step else 1
        swap_seconds = block_bytes / self.costs.chip.host_bytes_per_second
        return _fill(
            _serving_core.Pool(),
            # Each stage of a pipeline works on a batch of its own, with its share of the cache.
            instances=settings.replicas * settings.pp * settings.dp // ranks,
            ranks=ranks,
            rules=limits,
            cache=_fill(
                _serving_core.CacheShape(),
                blocks=max(1, min(blocks // settings.pp, _MOST_BLOCKS)),
                block_tokens=settings.block_size,
                bounded_blocks=_bounded_blocks(deployment, settings.block_size, limits.max_sequence_tokens),
                prefix_cache=settings.prefix_cache,
            ),
            admission=_admission(settings),
            overheads=_overheads(settings.replace(ep=groups), constants, deployment, swap_seconds),
            prices=prices,
            acceptance=list(settings.acceptance),
        )

    def _memory_bytes(self) -> float:
        return self.memory_bytes or self.costs.chip.memory_bytes

    def _cache_bytes(self, settings: Settings, step_tokens: int) -> float:
        deployment, _ = self.priced(settings)
        activations = deployment.activation_bytes(step_tokens)
        taken = deployment.weight_bytes() + activations
        usable = self._memory_bytes() - self.costs.chip.reserved_bytes(self._memory_bytes())
        allowed = usable if settings.kv_cache_gib else usable * (settings.memory_fraction or 1)
        wanted = (settings.kv_cache_gib or 0) * _GIB
        if taken + wanted >= allowed:
            raise InputError(
                f"{self.model.name} does not fit {self.costs.chip.name} at {settings.layout_label()}: a card needs "
                f"{size(deployment.weight_bytes())} for weights, {size(activations)} for activations "
                f"and {size(wanted) if wanted else 'more'} for the KV cache, and may use {size(allowed)}; "
                "use more cards (--tp) or --quant"
            )
        return wanted or allowed - taken


def _fill(record: _Filled, **fields: Any) -> _Filled:
    for name, value in fields.items():
        setattr(record, name, value)
    return record


def _block_bytes(deployment: _core.Deployment, block_tokens: int) -> float:
    # If every layer has a window, the engines keep the whole cache as if none had.
    return deployment.kv_bytes_per_token() * block_tokens or deployment.kv_bytes(block_tokens)


def _bounded_blocks(deployment: _core.Deployment, block_tokens: int, longest: int) -> list[int]:
    block_bytes = deployment.kv_bytes_per_token() * block_tokens
    if not block_bytes:
        return [0]

    def beyond(blocks: int) -> int:
        return max(0, math.ceil(deployment.kv_bytes(blocks * block_tokens) / block_bytes - blocks - 1e-6))

    most = beyond(math.ceil(longest / block_tokens))
    table = [0]
    while table[-1] < most:
        table.append(beyond(len(table)) if len(table) < _LONGEST_WINDOW_BLOCKS else most)
    return table


def _rules(settings: Settings) -> _serving_core.Rules:
    assert settings.max_num_seqs and settings.max_num_batched_tokens and settings.max_model_len
    release = engines.release_of(settings)
    phased = release.has_phases and not settings.chunked_prefill
    sequences = math.ceil(settings.max_num_seqs / settings.pp)
    common = _fill(
        _serving_core.Rules(),
        phased=phased,
        max_step_tokens=settings.max_num_batched_tokens,
        max_running=sequences,
        max_sequence_tokens=settings.max_model_len,
        draft_tokens=settings.draft_tokens,
        chunked_prefill=settings.chunked_prefill,
        max_chunk_tokens=settings.max_chunk_tokens or _UNLIMITED,
    )
    if not phased:
        return common
    if settings.engine == "vllm":
        return _fill(common, victims_go_first=True, headroom_percent=1)
    return _fill(
        common,
        max_step_tokens=max(settings.max_num_batched_tokens, settings.max_model_len),
        max_running=_UNLIMITED,
        max_decode_batch=sequences,
        max_prefill_batch=settings.max_prefill_batch_size,
        round_robin=release.shares_overload,
        stage_policy=_serving_core.StagePolicy(settings.stage_policy),
        queue_delay_seconds=settings.max_queue_delay_us / 1e6,
        prefill_seconds_per_request=settings.prefill_ms_per_request / 1e3,
        decode_seconds_per_request=settings.decode_ms_per_request / 1e3,
        prefill_expected_seconds=settings.prefill_expected_ms / 1e3,
        decode_expected_seconds=settings.decode_expected_ms / 1e3,
        first_token_wait_seconds=settings.max_first_token_wait_ms / 1e3 if release.shares_overload else math.inf,
        max_swaps_per_step=settings.max_preempt_count,
    )


def _admission(settings: Settings) -> _serving_core.Admission:
    if settings.engine != "mindie":
        return _serving_core.Admission()
    return _fill(
        _serving_core.Admission(),
        max_input_tokens=settings.max_input_len or _UNLIMITED,
        max_output_tokens=settings.max_output_len or _UNLIMITED,
        truncates_input=settings.truncate_input,
        truncates_output=True,
        max_links=settings.max_links,
    )


def _overheads(
    settings: Settings, constants: Constants, deployment: _core.Deployment, swap_seconds_per_block: float
) -> _serving_core.Overheads:
    layers, moe_layers = deployment.architecture.layers, deployment.architecture.moe_layers
    launches = deployment.launches_per_step()
    # Ranks meet after attention and after the MLP, which for experts may span several data-parallel ranks.
    rounds = (2 * layers - moe_layers) * math.log2(settings.tp) + moe_layers * math.log2(max(settings.tp, settings.ep))
    piecewise = layers * constants.piecewise_layer_seconds
    decode_graph, mixed_graph = {
        "piecewise": (piecewise, piecewise),
        "full_decode_only": (0.0, None),
        "full_and_piecewise": (0.0, piecewise),
        "full": (0.0, 0.0),
    }.get(settings.graph_mode or "none", (None, None))
    as_they_are = {name: value for name, value in constants if hasattr(_serving_core.Overheads, name)}
    return _fill(
        _serving_core.Overheads(),
        **as_they_are,
        eager_seconds=launches * constants.launch_seconds
        + layers * constants.eager_layer_seconds
        + moe_layers * constants.eager_moe_layer_seconds,
        decode_graph_seconds=decode_graph,
        mixed_graph_seconds=mixed_graph,
        graph_sizes=list(engines.graph_sizes(settings)),
        overlapped=settings.async_scheduling,
        device_gap_seconds=launches * constants.kernel_gap_seconds + rounds * constants.exchange_seconds,
        swap_seconds_per_block=swap_seconds_per_block,
    )
