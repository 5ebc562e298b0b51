from collections.abc import Callable
from typing import ClassVar, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from foothill._core import Deployment

UNLIMITED: int
MOST_TOKENS: int

class PriceTable:
    @overload
    def __init__(self, deployment: Deployment, /) -> None: ...
    @overload
    def __init__(
        self,
        tokens: Callable[[int], float],
        head: Callable[[int], float],
        attention: Callable[[int, int, float], float],
        draft: Callable[[int, int, float], float],
        transfer: Callable[[int], float],
        /,
    ) -> None: ...
    def attention(self, sequences: int, new_tokens: int, cached_tokens: float, /) -> float: ...

class StagePolicy:
    prefill_first: ClassVar[StagePolicy]
    throughput: ClassVar[StagePolicy]
    least_slack: ClassVar[StagePolicy]
    def __init__(self, value: int) -> None: ...

class Rules:
    phased: bool
    max_step_tokens: int
    max_running: int
    max_sequence_tokens: int
    draft_tokens: int
    chunked_prefill: bool
    max_chunk_tokens: int
    max_prefill_batch: int
    max_decode_batch: int
    round_robin: bool
    victims_go_first: bool
    headroom_percent: int
    stage_policy: StagePolicy
    queue_delay_seconds: float
    prefill_seconds_per_request: float
    decode_seconds_per_request: float
    prefill_expected_seconds: float
    decode_expected_seconds: float
    first_token_wait_seconds: float
    max_swaps_per_step: int
    host_blocks: int

class CacheShape:
    blocks: int
    block_tokens: int
    bounded_blocks: list[int]
    prefix_cache: bool

class Admission:
    max_input_tokens: int
    max_output_tokens: int
    truncates_input: bool
    truncates_output: bool
    max_links: int

class Overheads:
    eager_seconds: float
    decode_graph_seconds: float | None
    mixed_graph_seconds: float | None
    graph_sizes: list[int]
    step_seconds: float
    prefill_step_seconds: float
    sequence_seconds: float
    intake_seconds: float
    overlapped: bool
    decode_scale: float
    decode_attention_scale: float
    prefill_scale: float
    prefill_attention_scale: float
    device_gap_seconds: float
    swap_seconds_per_block: float
    request_seconds: float
    prompt_token_seconds: float
    delay_seconds: float

class Pool:
    instances: int
    ranks: int
    rules: Rules
    cache: CacheShape
    admission: Admission
    overheads: Overheads
    prices: PriceTable
    acceptance: list[float]
    transfer_share: float

class Totals:
    steps: int
    batched_sequences: int
    computed_tokens: int
    cached_tokens: int
    discarded_tokens: int
    wasted_draft_tokens: int
    preemptions: int
    blocks_in_use: int
    peak_cache_use: float
    busy_seconds: float
    device_seconds: float
    prefill_seconds: float
    above_graphs_seconds: float
    front_end_wait_seconds: float
    shortage_seconds: list[float]

class Sample:
    seconds: float
    waiting: int
    running: int
    cache_use: float
    output_tokens: int

class LoggedStep:
    start_seconds: float
    seconds: float
    entries: list[tuple[int, int]]

class Outcome:
    fates: NDArray[np.uint8]
    sent_seconds: NDArray[np.float64]
    first_token_seconds: NDArray[np.float64]
    end_seconds: NDArray[np.float64]
    input_tokens: NDArray[np.int32]
    output_tokens: NDArray[np.int32]
    gaps: NDArray[np.float64]  # rows of seconds and count, ascending
    samples: list[Sample]
    pools: list[Totals]
    in_flight_seconds: float
    peak_in_flight: int
    peak_tokens_in_a_second: int
    steps: list[LoggedStep]

class Workload:
    prefix_unit_tokens: int
    concurrency: int
    window_seconds: float
    seed: int
    def __init__(
        self, arrivals: ArrayLike, inputs: ArrayLike, outputs: ArrayLike, prefix_ids: ArrayLike, starts: ArrayLike, /
    ) -> None: ...

def simulate(workload: Workload, pools: list[Pool], log_steps: bool = False) -> Outcome: ...
