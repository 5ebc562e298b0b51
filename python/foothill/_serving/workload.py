"""What the clients send: lengths, and when."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pydantic
from numpy.typing import NDArray

from foothill import _serving_core
from foothill._io import reading
from foothill._io.errors import InputError
from foothill._llm.vision import pixels_of
from foothill._serving.fields import MOST_REQUESTS, LoadFields

MOST_OUTPUT_TOKENS = 1 << 32  # about a minute of simulation
DEFAULT_REQUESTS = 1000
TURNS = 4  # of a closed loop whose length is not given
_FASTEST_TOKEN_SECONDS = 0.005  # to bound how many requests a closed loop can send in a window
_STRETCHES = 4
_SHORTEST_SAMPLED = 4  # as `vllm bench serve` drops shorter ones

Integers = NDArray[np.int64]


class Load(LoadFields, pydantic.BaseModel, frozen=True, extra="forbid"):
    """A workload as the user describes it."""

    @pydantic.model_validator(mode="after")
    def _check(self) -> "Load":
        lengths = self.input_len is not None, self.output_len is not None
        if self.workload is None and not all(lengths):
            raise ValueError("give --workload FILE, or both --input-len and --output-len")
        if self.workload is not None and (any(lengths) or self.length_spread or self.prefix_len):
            raise ValueError("--workload has lengths of its own; leave out --input-len, --output-len and the like")
        if self.workload is None and (self.time_unit or self.column or self.hash_tokens):
            raise ValueError("--time-unit, --column and --hash-tokens are about the file of --workload")
        if self.arrival == "burst" and self.is_paced:
            raise ValueError("--arrival burst sends everything at once, so it takes no --rate")
        if self.input_len is not None and self.prefix_len > self.input_len:
            raise ValueError("--prefix-len is part of --input-len, and cannot be longer")
        if self.output_len is not None and 0 < self.output_len < 1:
            raise ValueError("--output-len is at least 1, or 0 to embed or rank")
        if self.warm_prefix and not self.prefix_len:
            raise ValueError("--warm-prefix needs --prefix-len")
        if (self.ramp_to or self.ramp) and not (self.ramp_to and self.is_paced):
            raise ValueError("a ramp needs --rate to start from, and --ramp-to")
        if self.image_size and not self.images:
            raise ValueError("--image-size needs --images")
        pixels_of(self.image_size)
        return self

    @property
    def is_paced(self) -> bool:
        return self.rate is not None and math.isfinite(self.rate)

    @property
    def pixels(self) -> tuple[int, int]:
        return pixels_of(self.image_size)

    @property
    def takes_the_traces_times(self) -> bool:
        return self.arrival is None and (self.is_paced or (self.rate is None and self.concurrency is None))

    def replace(self, **changes: Any) -> "Load":
        return self.model_copy(update=changes)

    def document(self) -> dict[str, Any]:
        values = self.model_dump(exclude_defaults=True) | {"seed": self.seed}
        return {name: "inf" if value == math.inf else value for name, value in values.items()}


def make_load(values: Mapping[str, Any]) -> Load:
    try:
        return reading.validate(Load, {name: value for name, value in values.items() if value is not None}, "")
    except InputError as error:
        name, _, problem = str(error).partition(": ")
        if name not in values:
            raise
        raise InputError(f"--{name.replace('_', '-')} {values[name]}: {problem}") from None


@dataclasses.dataclass(frozen=True)
class Trace:
    """Requests in order of arrival. The prefix fields are as in src/serving/workload.h."""

    inputs: Integers
    outputs: Integers
    seconds: NDArray[np.float64] | None = None
    prefix_ids: Integers = dataclasses.field(default_factory=lambda: np.zeros(0, np.int64))
    prefix_starts: Integers = dataclasses.field(default_factory=lambda: np.zeros(0, np.int64))
    prefix_unit: int = 512
    notes: tuple[str, ...] = ()  # about how its file was read

    def __len__(self) -> int:
        return len(self.inputs)

    def first(self, count: int) -> "Trace":
        starts = self.prefix_starts[: count + 1]
        return dataclasses.replace(
            self,
            inputs=self.inputs[:count],
            outputs=self.outputs[:count],
            seconds=None if self.seconds is None else self.seconds[:count],
            prefix_ids=self.prefix_ids[: starts[-1] if len(starts) else 0],
            prefix_starts=starts,
        )

    def excerpt(self, count: int) -> "Trace":
        """Stretches from all over the trace, joined, with about `count` requests in all."""
        rows = np.concatenate(
            [part[: count // _STRETCHES] for part in np.array_split(np.arange(len(self)), _STRETCHES)]
        )
        seconds = None if self.seconds is None else np.cumsum(np.diff(self.seconds, prepend=0)[rows])
        found = dataclasses.replace(self, inputs=self.inputs[rows], outputs=self.outputs[rows], seconds=seconds)
        if not len(self.prefix_starts):
            return found
        ids = [self.prefix_ids[self.prefix_starts[row] : self.prefix_starts[row + 1]] for row in rows]
        return dataclasses.replace(found, prefix_ids=np.concatenate(ids), prefix_starts=np.cumsum([0, *map(len, ids)]))

    @property
    def rate(self) -> float | None:
        return None if self.seconds is None or self.seconds[-1] == 0 else len(self) / float(self.seconds[-1])


@dataclasses.dataclass(frozen=True)
class Requests:
    load: Load
    trace: Trace  # with times

    @property
    def longest(self) -> int:
        return int((self.trace.inputs + self.trace.outputs).max())

    @property
    def seconds(self) -> NDArray[np.float64]:
        return np.zeros(len(self.trace)) if self.trace.seconds is None else self.trace.seconds

    def unanswered(self) -> "Requests":
        """As a server takes them that embeds, ranks or only computes prompts."""
        return Requests(self.load, dataclasses.replace(self.trace, outputs=np.zeros_like(self.trace.outputs)))

    def lengthened(self, tokens: int) -> "Requests":
        inputs = np.minimum(self.trace.inputs + tokens, _serving_core.MOST_TOKENS)
        return Requests(self.load, dataclasses.replace(self.trace, inputs=inputs))

    def for_core(self) -> _serving_core.Workload:
        trace = self.trace
        outputs = np.maximum(trace.outputs, 1)  # an embedding or a score comes when a first token would
        made = _serving_core.Workload(self.seconds, trace.inputs, outputs, trace.prefix_ids, trace.prefix_starts)
        made.warm_prefix = bool(self.load.warm_prefix)
        made.prefix_unit_tokens = trace.prefix_unit
        made.concurrency = self.load.concurrency or _serving_core.UNLIMITED
        made.window_seconds = self.load.window or math.inf
        made.seed = self.load.seed
        return made


def make_requests(load: Load, trace: Trace | None = None) -> Requests:
    """`trace` is the file that `load` names, read."""
    generator = np.random.default_rng(load.seed)
    trace = _synthetic(load, generator) if trace is None else trace.first(load.requests or len(trace))
    if (tokens := int(trace.outputs.sum())) > MOST_OUTPUT_TOKENS:
        raise InputError(f"the workload has {tokens:,} output tokens, and at most {MOST_OUTPUT_TOKENS:,} are simulated")
    return Requests(load, dataclasses.replace(trace, seconds=_arrivals(load, trace, generator)))


def _enough_requests(load: Load, output_len: float) -> int:
    """To fill the window, and every slot of the client."""
    if load.window and load.rate and load.is_paced:
        return min(math.ceil(max(load.rate, load.ramp_to or 0) * load.window), MOST_REQUESTS)
    if load.window and load.concurrency:
        turns = max(math.ceil(load.window / (_FASTEST_TOKEN_SECONDS * max(output_len, 16))), TURNS)
        return max(1, min(load.concurrency * turns, MOST_REQUESTS, int(0.9 * MOST_OUTPUT_TOKENS / output_len)))
    is_crowded = load.concurrency is not None and load.concurrency > DEFAULT_REQUESTS
    return min(TURNS * (load.concurrency or 0), MOST_REQUESTS) if is_crowded else DEFAULT_REQUESTS


def _synthetic(load: Load, generator: np.random.Generator) -> Trace:
    assert load.input_len and load.output_len is not None
    count = load.requests or _enough_requests(load, max(1, load.output_len))
    inputs = _lengths(load.input_len, load.length_spread, max(load.prefix_len, _SHORTEST_SAMPLED), count, generator)
    outputs = _lengths(load.output_len, load.length_spread, _SHORTEST_SAMPLED, count, generator)
    if not load.prefix_len:
        return Trace(inputs, outputs)
    return Trace(inputs, outputs, None, np.zeros(count, np.int64), np.arange(count + 1), load.prefix_len)


def _lengths(mean: float, spread: float, shortest: int, count: int, generator: np.random.Generator) -> Integers:
    """Beta-distributed, as real lengths are skewed and end at a limit. The sample is rescaled to have the mean."""
    if spread < 1e-6 or mean <= shortest:
        return np.full(count, round(mean), np.int64)
    limit = 1 + 3 * spread + spread**2  # over the mean
    shape = 3 / (spread * limit)  # which gives that deviation
    draws = generator.beta(shape, shape * (limit - 1), count) + 1e-300
    lengths: Integers = np.rint(shortest + draws / draws.mean() * (mean - shortest)).astype(np.int64)
    return np.minimum(lengths, _serving_core.MOST_TOKENS)


def _arrivals(load: Load, trace: Trace, generator: np.random.Generator) -> NDArray[np.float64] | None:
    if load.arrival == "burst" or load.rate == math.inf:
        return None
    if load.rate is None:
        if load.arrival is not None:
            raise InputError(f"--arrival {load.arrival} needs --rate")
        return None if load.concurrency else trace.seconds
    if load.ramp_to:
        spaced = np.geomspace if load.ramp == "exponential" else np.linspace
        is_even = load.arrival == "constant" or load.burstiness == math.inf
        gaps = 1 if is_even else generator.gamma(load.burstiness, size=len(trace)) / load.burstiness
        return np.cumsum(gaps / spaced(load.rate, load.ramp_to, len(trace)))
    if load.arrival is None and trace.seconds is not None and trace.rate:
        return trace.seconds * (trace.rate / load.rate)
    if load.arrival == "constant" or load.burstiness == math.inf:
        return np.arange(len(trace)) / load.rate
    times = np.cumsum(generator.gamma(load.burstiness, size=len(trace)) + 1e-300)
    scaled: NDArray[np.float64] = times / times[-1] * (len(trace) / load.rate)
    return scaled
