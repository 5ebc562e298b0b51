import enum
from collections.abc import Callable, Mapping, Sequence
from typing import Any

class Chip:
    name: str
    series: str
    soc_version: int
    cube_cores: int
    vector_cores: int
    clock_hz: float
    l2_bytes: int
    memory_bytes: int
    memory_bytes_per_second: float
    cube_fp16_flops: float
    cube_bf16_flops: float
    cube_fp32_flops: float
    vector_fp16_ops: float
    link_bytes_per_second: float
    link_latency_seconds: float
    server_devices: int
    full_mesh: bool
    network_bytes_per_second: float
    network_latency_seconds: float
    flat: bool
    compute_efficiency: float
    memory_efficiency: float
    link_efficiency: float
    cube_startup_seconds: float
    vector_startup_seconds: float
    collective_startup_seconds: float
    host_dispatch_seconds: float
    host_bytes_per_second: float

def chips() -> list[Chip]: ...
def instruction_set() -> str: ...
def instruction_sets() -> list[str]: ...
def spin(rounds: int) -> int: ...
def stream(floats: object) -> float: ...
def rule_ids() -> list[str]: ...

class Redirection:
    def __init__(self, addresses: dict[str, int]) -> None: ...
    def apply(self) -> None: ...

class Journal:
    def __init__(self, path: bytes) -> None: ...
    def kernels(self) -> list[tuple[int, int, int, int, int, int, int, int, int]]: ...
    def stalls(self) -> list[tuple[int, int, int]]: ...
    def sites(self) -> set[int]: ...
    def advise(
        self,
        costs: CostModel,
        op_names: list[str],
        lines: list[int],
        unpinned: set[int],
        summing: set[int],
        known_safe: bool,
    ) -> list[dict[str, Any]]: ...

class HeapSettings:
    caching: bool
    expandable_segments: bool
    max_split_bytes: int

class Settings:
    costs: CostModel
    @property
    def chip(self) -> Chip: ...
    devices: int
    streams_per_device: int
    launch_blocking: bool
    trace_limit: int
    heap: HeapSettings

class Machine:
    def __init__(self, settings: Settings) -> None: ...
    @property
    def settings(self) -> Settings: ...
    @property
    def checking(self) -> bool: ...
    def capsule(self) -> object: ...
    def observe(self, sites: bool, check: bool) -> None: ...
    def listen(self, listener: Callable[[str, list[int], int, str], None]) -> None: ...
    def waive(self, rule: str, waived: bool) -> None: ...
    def launches(self) -> int: ...
    def end_step(self) -> None: ...
    def busy_share(self) -> float: ...
    def memory_stats(self, device: int) -> dict[str, Any]: ...
    def segments(self) -> list[tuple[int, int, int, bool, int, list[tuple[int, int, int, bool, bool]]]]: ...
    def reset_peaks(self, device: int) -> None: ...
    def reset_totals(self, device: int) -> None: ...
    def memory_limit(self, device: int) -> int: ...
    def limit_memory(self, device: int, limit: int) -> None: ...
    def empty_cache(self) -> None: ...
    def new_pool(self) -> int: ...
    def use_pool(self, pool: int) -> None: ...
    def leave_pool(self, pool: int) -> None: ...
    def unrecorded_uses(self) -> list[str]: ...
    def take_tape(self, go_on: bool) -> str: ...
    def stack(self, site: int) -> list[tuple[str, int, str]]: ...
    def finding_count(self) -> int: ...
    def record(self) -> str: ...
    def version_of(self, address: int) -> tuple[int, int]: ...
    def start_record(self, stem: bytes, first_line: str, token: bytes, with_trace: bool) -> None: ...
    def end_record(self) -> None: ...

class Collective(enum.Enum):
    all_reduce = 0
    all_gather = 1
    reduce_scatter = 2
    all_to_all = 3
    broadcast = 4
    send = 5

class Work:
    kind: str
    family: str
    dtype: str
    cube_flops: float
    vector_ops: float
    memory_bytes: float
    benchmark_copies: int

def call_work(
    op: str,
    tensors: Sequence[tuple[str, bool, str, Sequence[int], int]],
    attributes: Mapping[str, float] = ...,
    measures: Mapping[str, float] = ...,
) -> Work: ...
def matmul_work(count: float, rows: float, depth: float, columns: float, dtype: str, bits: int, /) -> Work: ...
def grouped_matmul_work(count: float, rows: float, depth: float, columns: float, dtype: str, bits: int, /) -> Work: ...
def dynamic_linear_work(rows: float, depth: float, columns: float, /) -> Work: ...
def expert_mlp_work(
    tokens: float, experts: float, top_k: float, local: float, hidden: float, size: float, dtype: str, /
) -> Work: ...
def attention_work(
    sequences: float,
    heads: float,
    key_heads: float,
    queries: float,
    visible_keys: float,
    key_size: float,
    value_size: float,
    cached_bytes: float,
    dtype: str,
    /,
) -> Work: ...
def collective_work(collective: Collective, size: float, ranks: int, /) -> Work: ...
def transfer(
    collective: Collective, size: float, ranks: int, bytes_per_second: float, latency: float, /
) -> tuple[float, str]: ...
def constants() -> dict[str, tuple[float, float, float]]: ...

class Price:
    seconds: float
    startup: float
    cube: float
    vector: float
    memory: float
    link: float
    call: float
    measured: float
    corrected: float
    error: float
    source: str
    bound: str
    def add(self, other: Price, times: float = 1) -> None: ...

class CostModel:
    def __init__(self, chip: Chip, constants: Mapping[str, float] = ...) -> None: ...
    def calibrated(
        self, reference: CostModel, works: Sequence[Work], seconds: Sequence[float], exact: bool, /
    ) -> CostModel: ...
    @property
    def chip(self) -> Chip: ...
    def price(self, work: Work) -> Price: ...
    def call_seconds(self, works: Sequence[Work]) -> list[float]: ...

class Form(enum.Enum):
    softmax = 0
    latent = 1
    linear = 2

class Mixer:
    form: Form
    heads: int
    key_heads: int
    key_size: int
    value_size: int
    window: int
    query_rank: int
    latent_rank: int
    rotary_size: int
    index_heads: int
    index_size: int
    index_top: int
    convolution_width: int
    output_gate: bool
    values_are_keys: bool

class Mlp:
    size: int
    experts: int
    top_k: int
    expert_size: int
    gated: bool

class Layers:
    mixer: Mixer
    mlp: Mlp
    count: int
    norms: int
    small_parameters: int

class Architecture:
    tied_embeddings: bool
    stack: list[Layers]
    hidden: int
    vocabulary: int
    max_positions: int
    small_parameters: int
    layers: int
    moe_layers: int
    heads: int
    experts: int
    parameters: int
    active_parameters: int

class Layout:
    arithmetic: str
    tp: int
    dp: int
    ep: int
    pp: int
    weight_bits: int
    cache_bits: int
    devices: int

def misfit(model: Architecture, layout: Layout, /) -> str: ...

class Span:
    sequences: int
    new_tokens: int
    cached_tokens: float
    def __init__(self, sequences: int = 1, new_tokens: int = 1, cached_tokens: float = 0) -> None: ...

class Breakdown:
    parts: dict[str, tuple[Price, float]]
    total: Price
    compute_bound: float
    memory_bound: float
    link_bound: float
    startup_bound: float

class Deployment:
    architecture: Architecture
    layout: Layout
    chip: Chip
    def __init__(self, architecture: Architecture, layout: Layout, costs: CostModel, /) -> None: ...
    def step(self, spans: Sequence[Span], sampled: int, /) -> Breakdown: ...
    def step_seconds(self, spans: Sequence[Span], sampled: int, /) -> float: ...
    def token_seconds(self, tokens: int, /) -> float: ...
    def head_seconds(self, sampled: int, /) -> float: ...
    def attention_seconds(self, span: Span, /) -> float: ...
    def draft_seconds(self, span: Span, /) -> float: ...
    def transfer_seconds(self, size: float, /) -> float: ...
    def launches_per_step(self) -> int: ...
    def weight_bytes(self) -> float: ...
    def kv_bytes_per_token(self) -> float: ...
    def kv_bytes(self, tokens: int, /) -> float: ...
    def activation_bytes(self, tokens: int, /) -> float: ...
