"""The prompts of throughput_optimizer: one length, or a file of bins."""

from typing import Annotated

import numpy as np
import pydantic

from foothill._io import yaml_files
from foothill._io.errors import InputError
from foothill._serving.fields import MOST_TOKENS
from foothill._serving.workload import Trace

_MAX_BYTES = 1 << 20
_DRAWS = 1 << 17
_PREFIX_UNITS = 16  # of a mean prompt's cached part

_Tokens = Annotated[int, pydantic.Field(ge=0, le=MOST_TOKENS)]


class _Bin(pydantic.BaseModel):
    min_tokens: _Tokens
    max_tokens: _Tokens
    weight: Annotated[float, pydantic.Field(ge=0, le=1e18)]

    @pydantic.model_validator(mode="after")
    def _is_in_order(self) -> "_Bin":
        if self.max_tokens < max(1, self.min_tokens):
            raise ValueError("max_tokens must be at least 1, and at least min_tokens")
        return self


class _Bins(pydantic.BaseModel):
    bins: list[_Bin]


def trace_of(path: str, output_length: int, hit_rate: float) -> Trace:
    """Lengths are even within a bin. Any stretch of the trace has each bin's share."""
    bins = [each for each in yaml_files.read_as(_Bins, path, _MAX_BYTES).bins if each.weight]
    if not bins:
        raise InputError(f"{path}: no bin has any weight")
    lows, highs, weights = np.array([(max(1, each.min_tokens), each.max_tokens, each.weight) for each in bins]).T
    ends = np.cumsum(weights) / weights.sum()
    starts, draws = np.append(0, ends[:-1]), (0.5 + np.arange(_DRAWS) * (5**0.5 - 1) / 2) % 1
    at = np.minimum(np.searchsorted(ends, draws, "right"), len(bins) - 1)
    inputs = np.rint(lows[at] + (highs - lows)[at] * (draws - starts[at]) / (ends - starts)[at]).astype(np.int64)
    outputs = np.full(_DRAWS, output_length)
    if not hit_rate:
        return Trace(inputs, outputs)
    unit = max(1, int(inputs.mean() * hit_rate / _PREFIX_UNITS))
    counts = np.rint(inputs * hit_rate / unit).astype(np.int64)
    first = np.append(0, np.cumsum(counts))
    return Trace(inputs, outputs, None, np.arange(first[-1]) - np.repeat(first[:-1], counts), first, unit)
