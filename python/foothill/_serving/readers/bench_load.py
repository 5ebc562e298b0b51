"""What a benchmark's result says of its load, under the names of `vllm bench serve`."""

import dataclasses
from typing import Annotated, Any

import numpy as np
import pydantic

from foothill import _serving_core
from foothill._io.errors import InputError
from foothill._serving.readers.context import Context
from foothill._serving.workload import Requests, Trace, make_load, make_requests

_Count = Annotated[int, pydantic.Field(ge=0, le=1 << 40)]
_Length = Annotated[int, pydantic.Field(ge=0, le=_serving_core.MOST_TOKENS)]
_UNKNOWN_SPREAD = 0.5
_MOST_FAILURES = 0.05  # for each request that completed
_PREFIX_LENGTHS = [f"{dataset}prefix_len" for dataset in ("", "random_", "sonnet_", "prefix_repetition_")]
_PREFIX_COUNTS = ["prefix_count", "prefix_repetition_num_prefixes"]


class Result(pydantic.BaseModel, protected_namespaces=()):
    completed: _Count
    total_input_tokens: _Count
    total_output_tokens: _Count | None  # None if it embeds or ranks
    total_input_sequences: _Count = 0
    num_prompts: _Count | None = None
    failed: _Count | None = None
    model_id: str | None = None
    tokenizer_id: str | None = None
    backend: str | None = None
    request_rate: float | None = None
    burstiness: float | None = None
    max_concurrency: int | None = None
    max_concurrent_requests: float | None = None
    ramp_up_strategy: str | None = None
    ramp_up_start_rps: float | None = None
    ramp_up_end_rps: float | None = None
    prefix_len: _Length | None = pydantic.Field(None, validation_alias=pydantic.AliasChoices(*_PREFIX_LENGTHS))
    prefix_count: _Count = pydantic.Field(1, validation_alias=pydantic.AliasChoices(*_PREFIX_COUNTS))
    warm_prefix: bool | None = None
    spec_decode_per_position_acceptance_rates: list[float] | None = None
    input_lens: list[_Length] = []
    output_lens: list[_Length] = []

    @classmethod
    def keys(cls) -> set[str]:
        return {*cls.model_fields, *_PREFIX_LENGTHS, *_PREFIX_COUNTS}

    @property
    def failures(self) -> int:
        return max(0, (self.num_prompts or 0) - self.completed) if self.failed is None else self.failed

    def settings(self) -> dict[str, Any]:
        """What its figures show of the server."""
        if rates := self.spec_decode_per_position_acceptance_rates:
            return {"draft_tokens": len(rates), "acceptance": rates}
        return {"pooling": True} if self.total_output_tokens is None else {}

    def check(self) -> None:
        if "sglang" in (self.backend or "").lower():
            raise InputError("it is a result of SGLang, which foothill does not simulate")
        if self.failures > _MOST_FAILURES * self.completed:
            raise InputError(f"{self.failures:,} of its requests failed, so its figures are not those of its load")
        if not (self.completed and self.total_input_tokens) or self.total_output_tokens == 0:
            raise InputError("no request completed")
        if self.total_input_sequences > self.completed:
            raise InputError("its requests have several texts each, which foothill does not simulate")

    def _pace(self, context: Context) -> dict[str, Any]:
        pace = {"burstiness": self.burstiness, "concurrency": self.max_concurrency or context.concurrency}
        if not self.ramp_up_strategy:
            return pace | {"rate": self.request_rate or context.rate}
        if not (self.ramp_up_start_rps and self.ramp_up_end_rps):
            raise InputError("its rate ramps up, and it lacks a positive ramp_up_start_rps or ramp_up_end_rps")
        return pace | {"rate": self.ramp_up_start_rps, "ramp_to": self.ramp_up_end_rps, "ramp": self.ramp_up_strategy}

    def requests(self, context: Context) -> Requests:
        pace, prefix = self._pace(context), self.prefix_len or context.prefix_len or 0
        as_measured = make_load({"workload": "as measured", **pace})
        pairs = [pair for pair in zip(self.input_lens, self.output_lens, strict=False) if all(pair)]
        if pairs and not prefix:
            return make_requests(as_measured, Trace(*np.array(pairs).T))
        # Without the lengths, a whole mean output is the sign of a benchmark with fixed ones.
        outputs = self.total_output_tokens or 0
        is_warm = self.warm_prefix if context.warm_prefix is None else context.warm_prefix
        lengths = {
            "input_len": self.total_input_tokens / self.completed,
            "output_len": outputs / self.completed,
            "length_spread": _UNKNOWN_SPREAD if outputs % self.completed else 0,
            "prefix_len": prefix,
            "warm_prefix": True if prefix and is_warm else None,
        }
        requests = make_requests(make_load({"requests": self.completed, **lengths, **pace}))
        if not prefix or self.prefix_count <= 1:
            return requests
        if context.warm_prefix:
            raise InputError(f"it has {self.prefix_count:,} prefixes, and --warm-prefix is for a single one")
        ids = np.random.default_rng(0).permutation(self.completed) % self.prefix_count
        return make_requests(as_measured, dataclasses.replace(requests.trace, seconds=None, prefix_ids=ids))
