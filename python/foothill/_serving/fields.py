"""Every setting of a server and of its load, with its range, its default and its flag.

The models, the keywords of the API and the command line are all made from these. It is quick to import, for --help.
"""

import dataclasses
import typing
from collections.abc import Callable
from typing import Annotated, Any, Literal, TypeVar

from foothill._serving_core import MOST_TOKENS

MOST_REQUESTS = 10_000_000

_Mark = TypeVar("_Mark")


@dataclasses.dataclass(frozen=True)
class Flag:
    """The field is a flag and a keyword. Any other setting is given by --set."""

    metavar: str | None
    help: str


@dataclasses.dataclass(frozen=True)
class Only:
    engine: str


class _Within:
    def __init__(self, **bounds: float) -> None:
        self._bounds = bounds

    def __get_pydantic_core_schema__(self, source: object, handler: Callable[[object], Any]) -> Any:
        return handler(source) | self._bounds


@dataclasses.dataclass(frozen=True)
class _Converted:
    convert: Callable[[object], object]

    def __get_pydantic_core_schema__(self, source: object, handler: Callable[[object], Any]) -> Any:
        from pydantic_core import core_schema

        return core_schema.no_info_before_validator_function(self.convert, handler(source))


def _spelled_plainly(value: object) -> object:
    return value.strip().lower().replace("-", "_") if isinstance(value, str) else value


def _engine_name(value: object) -> object:
    name = _spelled_plainly(value)
    return next((engine for engine in ("vllm", "mindie") if engine in str(name)), name)


def _listed(value: object) -> object:
    return value.replace(",", " ").split() if isinstance(value, str) else value


def _by_role(value: object) -> object:
    """From words such as `time=created_at`."""
    words = [value] if isinstance(value, str) else value
    return dict(str(word).partition("=")[::2] for word in words) or None if isinstance(words, list | tuple) else value


Devices = Annotated[int, _Within(ge=1, le=4096)]
Count = Annotated[int, _Within(ge=1, le=1 << 24)]
Amount = Annotated[float, _Within(ge=0, le=1e9)]
Positive = Annotated[float, _Within(gt=0, le=1e9)]
Bandwidth = Annotated[float, _Within(ge=1, le=1e18)]
Share = Annotated[float, _Within(ge=0, le=1)]
Length = Annotated[float, _Within(ge=1, le=MOST_TOKENS)]
Requests = Annotated[int, _Within(ge=1, le=MOST_REQUESTS)]
GraphMode = Literal["none", "piecewise", "full_decode_only", "full_and_piecewise", "full"]

_VLLM, _MINDIE = Only("vllm"), Only("mindie")


class ServerFields:
    """Settings of both engines have one name each. None is the engine's default."""

    engine: Annotated[Literal["vllm", "mindie"], _Converted(_engine_name), Flag("vllm|mindie", "Default: vllm.")] = (
        "vllm"
    )
    engine_version: Annotated[str | None, Flag("V", "Picks its defaults. Default: the newest.")] = None

    tp: Annotated[Devices, Flag("N", "Tensor-parallel size.")] = 1
    dp: Annotated[Devices, Flag("N", "Data-parallel size.")] = 1
    ep: Annotated[Devices, Flag("N", "Devices that the experts are spread over.")] = 1
    pp: Annotated[Devices, Flag("N", "Pipeline stages.")] = 1
    dcp: Annotated[Devices | None, _VLLM] = None  # decode context parallelism, within the tp group
    pcp: Annotated[Devices | None, _VLLM] = None  # prefill context parallelism, on further cards
    replicas: Annotated[Devices, Flag("N", "Instances behind one router.")] = 1
    role: Annotated[Literal["prefill", "decode"] | None, Flag("prefill|decode", "One pool of a split, alone.")] = None
    quant: Annotated[str | None, Flag("Q", "bf16, w8a8, w4a8 and so on. Default: the checkpoint's.")] = None
    kv_quant: Annotated[str | None, Flag("Q", "The KV cache: bf16, int8 or fp8.")] = None
    index_quant: str | None = None  # of the cache of sparse attention's indexer
    pooling: Annotated[bool | None, _VLLM] = None  # it embeds or ranks, and generates nothing
    text_only: Annotated[bool | None, _VLLM] = None  # a multimodal model's encoders are not loaded
    profiles_images: Annotated[bool | None, _VLLM] = None  # it keeps memory back for the largest image

    max_model_len: Annotated[Count | None, Flag("N", "MindIE's maxSeqLen.")] = None
    max_num_seqs: Annotated[Count | None, Flag("N", "MindIE's maxBatchSize.")] = None
    max_num_batched_tokens: Annotated[Count | None, Flag("N", "MindIE's maxPrefillTokens.")] = None
    chunked_prefill: bool | None = None
    max_chunk_tokens: Count | None = None
    async_scheduling: bool | None = None
    admits_whole_prompts: Annotated[bool | None, _VLLM] = None  # only when all of one would fit the cache
    throughput_mode: Annotated[bool | None, _VLLM] = None  # doubles the default limits
    added_step_ms: Amount | None = None  # a cost of the user's own stack, which nothing hides

    memory_fraction: Annotated[float, _Within(gt=0, le=1)] | None = None
    kv_cache_gib: Annotated[float, _Within(gt=0, le=1e6)] | None = None
    kv_blocks: Count | None = None
    block_size: Annotated[int, _Within(ge=1, le=1 << 16)] = 128
    prefix_cache: Annotated[bool | None, Flag(None, "Default: the engine's.")] = None

    draft_tokens: Annotated[int, _Within(ge=0, le=64), Flag("N", "Speculate on N tokens a step.")] = 0
    draft_method: Annotated[str | None, _VLLM] = None  # as vLLM names it
    acceptance: Annotated[
        tuple[Share, ...] | None, _Converted(_listed), Flag("P,P", "The chance that each draft is kept.")
    ] = None
    sampling: Literal["greedy", "random", "filtered"] | None = None  # filtered by top-k or top-p, unless it is given

    graph_mode: Annotated[
        Annotated[GraphMode, _Converted(_spelled_plainly)] | None,
        Flag("M", "none, piecewise, full_decode_only, full_and_piecewise or full."),
        _VLLM,
    ] = None
    graph_sizes: Annotated[tuple[Count, ...] | None, _Converted(_listed), _VLLM] = None

    max_prefill_batch_size: Annotated[Count | None, _MINDIE] = None
    max_input_len: Annotated[Count | None, _MINDIE] = None
    max_output_len: Annotated[Count | None, _MINDIE] = None
    truncate_input: Annotated[bool, _MINDIE] = False
    max_links: Annotated[Count, _MINDIE] = 1000
    stage_policy: Annotated[int, _Within(ge=0, le=2), _MINDIE] = 0
    prefill_ms_per_request: Annotated[Amount, _MINDIE] = 150
    decode_ms_per_request: Annotated[Amount, _MINDIE] = 50
    prefill_expected_ms: Annotated[Positive, _MINDIE] = 1500
    decode_expected_ms: Annotated[Positive, _MINDIE] = 50
    max_queue_delay_us: Annotated[Amount, _MINDIE] = 5000
    max_first_token_wait_ms: Annotated[Amount, _MINDIE] = 2500
    max_preempt_count: Annotated[int, _Within(ge=0, le=1 << 24), _MINDIE] = 0
    swap_gib: Annotated[float, _Within(ge=0, le=1e6), _MINDIE] = 0

    kv_transfer: Literal["pull", "push"] = "pull"
    kv_transfer_bytes_per_second: Bandwidth | None = None  # of a card; by default the chip's network
    upload_bytes_per_second: Bandwidth | None = None  # of a prompt's ids, from the host


class ServerSources:
    """The other ways to give settings."""

    prefill_tp: Annotated[int, Flag("N", "Compute prompts on other instances, of this size.")]
    prefill_replicas: Annotated[int, Flag("N", "Compute prompts on N other instances.")]
    serve_command: Annotated[str, Flag("TEXT", "A `vllm serve` command, or a file with one.")]
    mindie_config: Annotated[str, Flag("FILE", "MindIE's config.json.")]


class LoadFields:
    workload: Annotated[str | None, Flag("FILE", "A trace: Azure's, Mooncake's, CSV or JSON Lines.")] = None
    time_unit: Annotated[
        Literal["s", "ms", "us", "ns", "d"] | None, Flag("s|ms|us|ns|d", "Of a trace's times, if they are numbers.")
    ] = None
    column: Annotated[
        dict[Literal["input", "output", "time"], str] | None,
        _Converted(_by_role),
        Flag("ROLE=NAME", "A trace's input, output or time; may be repeated."),
    ] = None
    hash_tokens: Annotated[
        Annotated[int, _Within(ge=1, le=MOST_TOKENS)] | None, Flag("N", "Prompt tokens for each of a trace's hash_ids.")
    ] = None
    input_len: Annotated[Length | None, Flag("N", "Tokens of a prompt.")] = None
    output_len: Annotated[
        Annotated[float, _Within(ge=0, le=MOST_TOKENS)] | None, Flag("N", "Tokens of an answer; 0 to embed or rank.")
    ] = None
    length_spread: Annotated[float, _Within(ge=0, le=10), Flag("X", "Sample lengths: deviation over mean.")] = 0
    prefix_len: Annotated[int, _Within(ge=0, le=MOST_TOKENS), Flag("N", "Leading tokens that all prompts share.")] = 0
    warm_prefix: Annotated[bool | None, Flag(None, "The shared prefix is in the cache from the start.")] = None
    images: Annotated[Annotated[int, _Within(ge=0, le=1024)] | None, Flag("N", "In each prompt, beside its text.")] = (
        None
    )
    image_size: Annotated[str | None, Flag("WxH", "In pixels. Default: 1024x1024.")] = None
    requests: Annotated[Requests | None, Flag("N", "How many are sent.")] = None
    concurrency: Annotated[Requests | None, Flag("N", "The most requests in flight.")] = None
    rate: Annotated[
        Annotated[float, _Within(ge=1e-6)] | None, Flag("R", "Requests a second; a trace is scaled to it.")
    ] = None
    arrival: Annotated[
        Literal["poisson", "constant", "burst"] | None, Flag("KIND", "poisson (the default), constant or burst.")
    ] = None
    burstiness: Annotated[float, _Within(ge=1e-3), Flag("X", "Below 1 is burstier than Poisson.")] = 1
    ramp_to: Annotated[Positive | None, Flag("R", "The rate rises from --rate to this.")] = None
    ramp: Annotated[Literal["linear", "exponential"] | None, Flag("KIND", "linear (the default) or exponential.")] = (
        None
    )
    window: Annotated[Positive | None, Flag("SECONDS", "The client stops after this time.")] = None
    seed: Annotated[int, _Within(ge=0, lt=1 << 32), Flag("N", "Default: 0.")] = 0


def marked(fields: type, kind: type[_Mark]) -> dict[str, _Mark]:
    """The fields that have a mark of this kind, and the mark of each."""
    annotations = fields.__annotations__.items()
    return {name: mark for name, each in annotations for mark in typing.get_args(each) if isinstance(mark, kind)}


def bare_type(annotation: Any) -> Any:
    """Without its marks, its parameters, and None."""
    origin = typing.get_origin(annotation)
    if origin in (None, dict, tuple, Literal):
        return origin or annotation
    return bare_type(typing.get_args(annotation)[0])
