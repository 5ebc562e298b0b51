"""throughput_optimizer's search: for each layout, the batch with the most throughput within the limits."""

import argparse
import concurrent.futures
import dataclasses
import itertools
import math
import os
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from foothill._io.errors import InputError
from foothill._io.units import counted
from foothill._llm.vision import image_tokens_of
from foothill._serving.settings import Given, Settings, make_settings
from foothill._serving.simulator import Simulator
from foothill._serving.workload import Trace, make_load
from foothill._tuning.batches import BatchJudge, Room, ranks_of, room_of
from foothill._tuning.goal import MOST_CONCURRENCY, PREFILL_TURNS, Bounds, Dial, Goal
from foothill._tuning.layouts import with_decode_graphs
from foothill._tuning.trial import Judge, Point
from tensor_cast._commands import options

GIB = 1 << 30


class Layout(NamedTuple):
    devices: int
    tp: int
    ep: int  # 0 for a model without experts
    moe_dp: int
    dcp: int
    drafts: int

    def __str__(self) -> str:
        sizes = {"TP": self.tp, "PP": 1, "DP": self.devices // self.tp}
        if self.ep:
            sizes |= {"EP": self.ep, "MOE-TP": self.devices // (self.ep * self.moe_dp), "MOE-DP": self.moe_dp}
        sizes |= ({"DCP": self.dcp} if self.dcp > 1 else {}) | ({"MTP": self.drafts} if self.drafts else {})
        return " | ".join(f"{name}={size}" for name, size in sizes.items())


@dataclasses.dataclass(frozen=True)
class Row:
    """One simulated run."""

    layout: Layout
    settings: Settings
    room: Room
    point: Point
    throughput: float  # of a prefill pool, in the tokens of prompts

    @property
    def concurrency(self) -> int:
        return round(self.point.level or 0)

    @property
    def batch(self) -> int:
        return self.concurrency // ranks_of(self.settings)


def layouts(given: argparse.Namespace, devices: int, has_experts: bool) -> list[Layout]:
    powers = [1 << power for power in range(devices.bit_length())]
    asked = given.tp_sizes, given.ep_sizes, given.moe_dp_sizes, given.dcp_sizes
    usual = [powers if asked == (None,) * 4 else [devices], [devices], [1], [1]]
    tp, ep, moe_dp, dcp = (own if sizes is None else sizes or powers for sizes, own in zip(asked, usual, strict=True))
    every = itertools.product([devices], tp, *((ep, moe_dp) if has_experts else ([0], [1])), dcp, given.num_mtp_tokens)
    return list(dict.fromkeys(itertools.starmap(Layout, every)))


def _divides(layout: Layout) -> bool:
    return not any(layout.devices % (layout.moe_dp * size) for size in (layout.tp, layout.ep or 1))


def _sizes(layout: Layout) -> dict[str, int]:
    """Ranks that share no experts are instances of their own."""
    replicas = layout.moe_dp if layout.ep else layout.devices // layout.tp
    dp = layout.devices // (replicas * layout.tp)
    return {"replicas": replicas, "tp": layout.tp, "dp": dp, "ep": layout.ep or 1, "dcp": layout.dcp}


@dataclasses.dataclass
class Search:
    given: argparse.Namespace
    simulator: Simulator
    trace: Trace | None
    role: str | None
    devices: int
    trials: list[Row] = dataclasses.field(default_factory=list)
    problems: dict[Layout, str] = dataclasses.field(default_factory=dict)  # of those that could not be tried
    uneven: int = 0  # layouts whose sizes do not divide the devices

    def __post_init__(self) -> None:
        given, trace = self.given, self.trace
        text = round(trace.inputs.mean()) if trace else int(given.input_length)
        cached = int(text * given.prefix_cache_hit_rate) * (self.role != "decode")
        self._output = 1 if self.role == "prefill" else given.output_length
        load = {"input_len": text, "output_len": self._output, "prefix_len": cached, "warm_prefix": cached > 0}
        if given.image_batch_size:
            load |= {"images": given.image_batch_size, "image_size": f"{given.image_width}x{given.image_height}"}
        bounds = Bounds(
            ttft_ms=None if self.role == "decode" else given.ttft_limit,
            tpot_ms=None if self.role == "prefill" else given.tpot_limit,
        )
        self.goal = Goal(bounds, make_load(load), trace, Dial("concurrency", 1, MOST_CONCURRENCY))
        if self.role == "prefill":
            self.goal = dataclasses.replace(self.goal, turns=PREFILL_TURNS)
        images = self.goal.load.images
        seen = images * image_tokens_of(self.simulator.model, *self.goal.load.pixels) if images else 0
        self.prompt, self._longest = text + seen, (int(trace.inputs.max()) if trace else text) + seen + self._output

    def _values(self, layout: Layout) -> dict[str, Any]:
        given, chip = self.given, self.simulator.costs.chip
        usable = chip.memory_bytes - chip.reserved_bytes(chip.memory_bytes)
        if (allowed := chip.memory_bytes - given.reserved_memory_gb * GIB) <= 0:
            raise InputError(f"--reserved-memory-gb {given.reserved_memory_gb:g} leaves nothing")
        values = _sizes(layout) | {
            "role": self.role,
            "quant": options.scheme(given.quantize_linear_action),
            "kv_quant": options.ATTENTION_ACTIONS[given.quantize_attention_action],
            "memory_fraction": min(1, allowed / usable),
            "max_model_len": self._longest,
            "prefix_cache": self.goal.load.prefix_len > 0,
            "draft_tokens": layout.drafts,
            "acceptance": sorted(given.mtp_acceptance_rates[: layout.drafts], reverse=True) or None,
            "added_step_ms": given.serving_cost if self.role else None,
            "profiles_images": bool(self.goal.load.images),
        }
        return with_decode_graphs(Given(self.simulator.as_measured(values)), self.simulator).values

    def _fitted(self, simulator: Simulator, layout: Layout) -> tuple[Settings, Room]:
        """With the largest budget of tokens that leaves room for the least batch, and as many sequences as fit."""
        (least, most), values, each = self.given.batch_range, self._values(layout), 1 + layout.drafts
        asked, problem = self.given.max_batched_tokens, ""
        for tokens in [asked] if asked else [times * self.prompt for times in (4, 2, 1)]:
            tokens = tokens if asked else max(tokens, least * each)
            settings = make_settings(values | {"max_num_batched_tokens": tokens, "max_num_seqs": least})
            limit = min(most, tokens // each, max(1, MOST_CONCURRENCY // ranks_of(settings)))
            try:
                # The logits of more sequences take memory too.
                for _ in range(2):
                    room = room_of(simulator, settings, self.prompt + self._output)
                    limit = min(limit, room.sequences)
                    settings = settings.replace(max_num_seqs=max(1, limit))
            except InputError as error:
                problem = str(error)
                continue
            if limit >= least:
                return settings, room
            problem = f"a rank has room for {limit} sequences, and needs {least}"
        raise InputError(problem)

    def _tried(self, layout: Layout) -> list[Row] | str:
        simulator = self.simulator.fresh()
        try:
            settings, room = self._fitted(simulator, layout)
        except InputError as error:
            return str(error)
        trial = BatchJudge(simulator, self.goal, self.given.batch_range[0]).trial(settings)
        return trial.error or [
            Row(layout, settings, room, point, point.output_throughput or point.request_throughput * self.prompt)
            for point in trial.points
        ]

    def run(self) -> "Search":
        every = layouts(self.given, self.devices, self.simulator.model.architecture.experts > 0)
        self.uneven = sum(not _divides(layout) for layout in every)
        every = list(filter(_divides, every))
        with concurrent.futures.ThreadPoolExecutor(min(self.given.jobs, os.cpu_count() or 1)) as threads:
            for layout, found in zip(every, threads.map(self._tried, every), strict=True):
                if isinstance(found, str):
                    self.problems[layout] = found
                else:
                    self.trials += found
        return self

    @property
    def rows(self) -> list[Row]:
        """The best of each layout that keeps the limits, the best first."""
        within = sorted((row for row in self.trials if row.point.meets_bounds), key=lambda row: row.throughput)
        return sorted({row.layout: row for row in within}.values(), key=lambda row: -row.throughput)

    def misses(self) -> Iterator[str]:
        if self.uneven:
            yield f"left out, as the sizes do not divide {self.devices} devices: {counted(self.uneven, 'layout')}"
        for layout, problem in self.problems.items():
            yield f"{layout} is left out: {problem}"
        for layout in sorted({row.layout for row in self.trials} - {row.layout for row in self.rows}):
            point = min((row.point for row in self.trials if row.layout == layout), key=lambda point: point.strain)
            yield f"{layout} is left out: at best, its {point.cause.upper()} is {point.strain:.2f} times the limit"

    def judge(self) -> Judge:
        return Judge(self.simulator, self.goal)


def batch_range(sizes: Sequence[int] | None) -> tuple[int, float]:
    if sizes and (len(sizes) > 2 or sizes[0] > sizes[-1]):
        raise InputError("--batch-range takes MAX, or MIN and MAX")
    return (sizes[0] if len(sizes) == 2 else 1, sizes[-1]) if sizes else (1, math.inf)
