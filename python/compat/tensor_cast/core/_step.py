"""One forward step of a language model, as the vendor's fields describe it. It needs no torch."""

import dataclasses
import math
from collections.abc import Iterator

from foothill import _core
from foothill._io.errors import InputError
from foothill._llm import steps
from foothill._llm.config import Model, first_layers, read_model
from foothill._llm.deployment import deploy
from foothill._llm.estimate import MAX_BATCH, MAX_DRAFTS, MAX_IMAGES, MAX_LENGTH
from foothill._llm.kernels import Kernel
from foothill._llm.vision import image_tokens_of
from tensor_cast._commands.options import part_quant, scheme
from tensor_cast.core.user_config import UserInputConfig

GIB = 1 << 30

_POSITIVE = ("num_queries", "query_len", "world_size", "tp_size", "pp_size", "ep_size", "dcp_size", "moe_dp_size")
_MOST = {"num_queries": MAX_BATCH, "query_len": MAX_LENGTH, "context_length": MAX_LENGTH}
_MOST |= {"num_mtp_tokens": MAX_DRAFTS, "image_batch_size": MAX_IMAGES}
_OWN_SIZES = {"o_proj": "o_proj", "mlp": "mlp", "lmhead": "head"}  # each with foothill's name


def _check(given: UserInputConfig) -> None:
    for field in _POSITIVE:
        if getattr(given, field) < 1:
            raise InputError(f"{field} must be at least 1, but is {getattr(given, field)}")
    if not 0 <= given.prefix_cache_hit_rate < 1:
        raise InputError("prefix_cache_hit_rate must be from 0 to below 1")
    for field, most in _MOST.items():
        if not 0 <= (getattr(given, field) or 0) <= most:
            raise InputError(f"{field} must be from 0 to {most:,}, but is {getattr(given, field)}")
    if given.image_batch_size and not (given.image_height and given.image_width):
        raise InputError("image_batch_size needs image_height and image_width")
    stage = given.tp_size * given.pp_size
    if given.world_size % stage or given.dp_size not in (None, 0, given.world_size // stage):
        raise InputError(f"tp_size x dp_size x pp_size must be the number of devices ({given.world_size})")


def _part_tp(given: UserInputConfig, model: Model) -> Iterator[tuple[str, int]]:
    devices = given.world_size // given.pp_size
    for name, part in _OWN_SIZES.items():
        tp, dp = getattr(given, f"{name}_tp_size") or given.tp_size, getattr(given, f"{name}_dp_size")
        if dp and tp * dp != devices:
            raise InputError(f"{name}_tp_size x {name}_dp_size must be the {devices} devices of a stage")
        yield part, tp
    if not given.word_embedding_tp:
        yield "embedding", 1
    if model.architecture.towers:
        yield "vision", given.vision_tp_size
    if model.architecture.experts:
        tp = given.moe_tp_size or devices // (given.ep_size * given.moe_dp_size)
        if tp * given.ep_size * given.moe_dp_size != devices:
            raise InputError(f"moe_tp_size x ep_size x moe_dp_size must be the {devices} devices of a stage")
        yield "experts", tp
        if given.ep_size > 1 and not given.enable_shared_expert_tp:
            yield "shared_experts", 1


def _redundant_experts(given: UserInputConfig, experts: int) -> int:
    """Those that even the devices out; where they are even, and it is asked for, one for each."""
    if given.ep_size == 1 or not experts:
        return 0
    return -experts % given.ep_size or given.ep_size * given.enable_redundant_experts


@dataclasses.dataclass(frozen=True)
class Step:
    model: Model
    placed: _core.Deployment
    sequences: int  # of a data-parallel rank
    kernels: list[Kernel]
    weights_gib: float
    cache_gib: float
    activations_gib: float

    @property
    def peak_gib(self) -> float:
        return self.weights_gib + self.cache_gib + self.activations_gib


def model_of(given: UserInputConfig) -> Model:
    _check(given)
    model = read_model(given.model_id)
    return first_layers(model, given.num_hidden_layers_override) if given.num_hidden_layers_override else model


def deployment_of(given: UserInputConfig, model: Model, costs: _core.CostModel) -> _core.Deployment:
    return deploy(
        model,
        costs,
        tp=given.tp_size,
        dp=given.world_size // (given.tp_size * given.pp_size),
        ep=given.ep_size,
        pp=given.pp_size,
        dcp=given.dcp_size,
        quant=scheme(given.quantize_linear_action),
        kv_quant=given.quantize_attention_action,
        drafts=given.num_mtp_tokens > 0,
        part_tp=dict(_part_tp(given, model)),
        part_quant=part_quant(
            given.quantize_linear_action, given.quantize_non_expert_linear_action, given.quantize_lmhead
        ),
        redundant_experts=_redundant_experts(given, model.architecture.experts),
    )


def step_of(given: UserInputConfig, model: Model, placed: _core.Deployment) -> Step:
    sequences = math.ceil(given.num_queries / placed.layout.dp)
    images, pixels = given.image_batch_size or 0, (given.image_width or 0, given.image_height or 0)
    seen = images and images * image_tokens_of(model, *pixels)
    if given.decode:
        span, images = _core.Span(sequences, given.query_len, given.context_length + seen), 0
    else:
        cached = int(given.query_len * given.prefix_cache_hit_rate)
        span = _core.Span(sequences, given.query_len + seen - cached, given.context_length + cached)
    sampled = sequences * (span.new_tokens if given.decode else 1)
    kernels = steps.encoding(model, placed, images * sequences, pixels)
    kernels += steps.forward(placed, span, sampled, given.num_mtp_tokens)
    cache = sequences * placed.kv_bytes(given.context_length + given.query_len + seen)
    activations = placed.activation_bytes(sequences * span.new_tokens)
    return Step(model, placed, sequences, kernels, placed.weight_bytes() / GIB, cache / GIB, activations / GIB)
