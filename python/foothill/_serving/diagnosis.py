"""Says what limits a simulated run, and which cliffs it fell off."""

from collections.abc import Iterator
from typing import Any

from foothill._io.units import counted
from foothill._serving import graphs
from foothill._serving.metrics import COMPLETED, Timings, queue_growth, refusals
from foothill._serving.settings import Settings
from foothill._serving.simulator import Simulated
from foothill._serving_core import Totals

_SEQUENCES, _TOKENS, _MEMORY = 1, 2, 3  # Shortage, in src/serving/scheduler.h
_OFTEN = 0.3
_SATURATED = 0.9
_MANY_REQUESTS = 20
_MINDIE_TIMEOUT_SECONDS = 600

TIGHT_MEMORY = "The server may not start, as the KV cache is predicted to be a little too small for --max-model-len"

_SPELLINGS = {
    "vllm": {
        "sequences": "--max-num-seqs",
        "tokens": "--max-num-batched-tokens",
        "length": "--max-model-len",
        "memory": "--gpu-memory-utilization",
    },
    "mindie": {
        "sequences": "maxBatchSize or maxPrefillBatchSize",
        "tokens": "maxPrefillTokens",
        "length": "maxSeqLen and maxInputTokenLen",
        "memory": "npuMemSize",
    },
}


def note(name: str, text: str) -> dict[str, str]:
    return {"name": name, "text": text}


def _share(seconds: float, totals: Totals) -> float:
    return seconds / totals.busy_seconds if totals.busy_seconds else 0


def _host_share(totals: Totals) -> float:
    return _share(totals.busy_seconds - totals.device_seconds, totals)


def pool_figures(run: Simulated, timings: Timings) -> list[dict[str, Any]]:
    return [
        {
            "role": role or "both",
            "steps": totals.steps,
            "mean_batch_size": totals.batched_sequences / max(totals.steps * pool.ranks, 1),
            "busy_share": min(1, totals.busy_seconds / pool.instances / timings.duration) if timings.duration else 0,
            "host_share": _host_share(totals),
            "prefill_share": _share(totals.prefill_seconds, totals),
            "kv_cache_tokens": cache.tokens,
            "block_tokens": cache.pages.tokens,
            "peak_kv_used": totals.peak_cache_use,
            "prefix_cache_tokens": totals.cached_tokens,
            "preemptions": totals.preemptions,
        }
        for role, cache, pool, totals in zip(run.settings.roles, run.caches, run.pools, run.outcome.pools, strict=True)
    ]


def limit_of(run: Simulated, timings: Timings) -> dict[str, str]:
    if not len(timings.ttft):
        return note("nothing_served", "No request completed.")
    figures = pool_figures(run, timings)
    if run.settings.prefill and figures[0]["busy_share"] > _SATURATED:
        return note(
            "prefill_pool", f"The prefill pool is busy {figures[0]['busy_share']:.0%} of the time; give it more cards."
        )
    totals, spelled = run.outcome.pools[-1], _SPELLINGS[run.settings.engine]
    short = [_share(seconds, totals) for seconds in totals.shortage_seconds]
    if short[_MEMORY] > _OFTEN:
        return note(
            "kv_cache",
            f"The KV cache ({figures[-1]['kv_cache_tokens']:,} tokens a rank) keeps requests out {short[_MEMORY]:.0%} "
            f"of the time; raise --tp or {spelled['memory']}, or quantise.",
        )
    if short[_SEQUENCES] > _OFTEN:
        return note(
            "max_num_seqs",
            f"The batch is full while requests wait {short[_SEQUENCES]:.0%} of the time; raising "
            f"{spelled['sequences']} trades a longer step for more throughput.",
        )
    if short[_TOKENS] > _OFTEN:
        return note(
            "token_budget",
            f"Prompts wait for the step's token budget {short[_TOKENS]:.0%} of the time; raising {spelled['tokens']} "
            f"shortens TTFT{', and stalls decoding for longer' * run.settings.streams}.",
        )
    if (host := _host_share(totals)) > _OFTEN:
        return note("host", f"The device waits for the host {host:.0%} of the time, so a faster card would not help.")
    if (prefill := figures[-1]["prefill_share"]) > 0.5:
        waits = ", and every decode waits for them" * run.settings.streams
        return note("prefill", f"Prompts take {prefill:.0%} of the engine's time{waits}.")
    if run.outcome.pools[0].front_end_wait_seconds > 0.5 * timings.ttft.sum():
        return note("front_end", "Most of TTFT is the queue of the front end, which takes one request at a time.")
    prompts = f"prompts take {prefill:.0%} of the time"
    if run.settings.prefill:
        prompts = f"the prefill pool is busy {figures[0]['busy_share']:.0%} of the time"
    return note(
        "load",
        f"No limit of the engine is reached. A step reads the weights and the KV cache of "
        f"{figures[-1]['mean_batch_size']:.1f} sequences on average, and {prompts}; both grow with the load, and the "
        "latencies with them.",
    )


def warnings_of(run: Simulated, timings: Timings) -> list[dict[str, str]]:
    found = list(_request_warnings(run, timings))
    found += [note("will_not_start", f"{refusal}.") for refusal in run.refusals]
    pools = zip(run.settings.roles, run.settings.pools, run.caches, run.outcome.pools, strict=True)
    for number, (kind, settings, cache, totals) in enumerate(pools, 1):
        role = f"Pool {number}: " if run.settings.groups else f"{kind.title()} pool: " if run.settings.prefill else ""
        found += [note(name, role + text) for name, text in _engine_warnings(settings, totals)]
        if cache.is_doubtful:
            found.append(note("tight_memory", f"{role}{TIGHT_MEMORY}. It is simulated with the least that would do."))
    return found


def rejections(run: Simulated) -> Iterator[str]:
    limit = min(pool.max_model_len or 0 for pool in run.settings.pools)
    remedy = f"see {_SPELLINGS[run.settings.engine]['length']}"
    if limit >= run.max_positions:
        remedy = "the model has no more positions, unless rope scaling in its config extends them"
    causes = {
        "too_long": f"too long, at up to {run.requests.longest:,} tokens against a limit of {limit:,}; {remedy}",
        "exceeds_kv_cache": "larger than the whole KV cache",
        "queue_full": "beyond three times maxLinkNum",
    }
    for reason, count in refusals(run).items():
        yield f"Rejected {counted(count, 'request')} as {causes[reason]}."


def _request_warnings(run: Simulated, timings: Timings) -> Iterator[dict[str, str]]:
    settings, outcome, trace = run.settings, run.outcome, run.requests.trace
    yield from (note("rejected", text) for text in rejections(run))
    cut = (outcome.fates == COMPLETED) & (
        (outcome.input_tokens < trace.inputs) | (outcome.output_tokens < trace.outputs)
    )
    if cut.any():
        yield note("truncated", f"Cut {counted(int(cut.sum()), 'request')} short; see maxIterTimes and maxSeqLen.")
    load = run.requests.load
    if load.workload and trace.seconds is None and not (load.concurrency or load.rate or load.arrival):
        yield note("no_times", "The trace has no arrival times, so all is sent at once; see --rate and --concurrency.")
    if settings.pooling and (load.output_len or load.workload):
        yield note("pooling", "The server embeds or ranks, so the lengths of the answers are left out.")
    for text in trace.notes:
        yield note("trace", text)
    if load.window and 0 < timings.duration < load.window and not load.is_paced:
        yield note("short_run", f"The requests ran out after {timings.duration:,.1f} s of the window; send more.")
    if growth := queue_growth(run, timings):
        text = "TTFT grows from {:.1f} s to {:.1f} s over the run: requests arrive faster than they end."
        yield note("overload", text.format(*growth))
    elif len(timings.e2el) >= _MANY_REQUESTS and 0 < (span := run.requests.seconds[-1]) < 2 * timings.e2el.mean():
        text = f"Requests arrive for only {span:.1f} s, too short to show whether their rate can be kept up; send more."
        yield note("short_run", text)
    if settings.engine == "mindie" and (late_ones := int((timings.e2el > _MINDIE_TIMEOUT_SECONDS).sum())):
        yield note("timeout", f"MindIE's default e2eTimeout of 600 s would end {counted(late_ones, 'request')}.")


def _engine_warnings(settings: Settings, totals: Totals) -> Iterator[tuple[str, str]]:
    if (eager := _share(totals.above_graphs_seconds, totals)) > 0.01:
        largest = max(graphs.graph_sizes(settings), default=0)
        yield (
            "eager_cliff",
            f"Decode batches above the largest captured graph ({largest} tokens) run eagerly, {eager:.0%} of the time; "
            "make --max-num-seqs a captured size, or add one to cudagraph_capture_sizes.",
        )
    if (host := _host_share(totals)) > _OFTEN and eager < _OFTEN:
        remedy = {
            "none": "without a graph the host launches every kernel; try --graph-mode full_decode_only",
            "piecewise": "piecewise graphs leave the host a launch in every layer; try --graph-mode full_decode_only",
        }.get(settings.graph_mode or "", "more replicas with a smaller --tp would use the cards better")
        yield "host_bound", f"The device is idle for {host:.0%} of each step: {remedy}."
    if totals.preemptions:
        yield (
            "preemption",
            f"The KV cache ran out: {counted(totals.preemptions, 'preemption')} discarded "
            f"{counted(totals.discarded_tokens, 'computed token')}.",
        )
    if settings.engine == "mindie" and _share(totals.shortage_seconds[_SEQUENCES], totals) > _OFTEN:
        yield "overfull_batch", "MindIE admits requests beyond maxBatchSize, so overload shows in TPOT, not in TTFT."
    if settings.draft_tokens > (known := len(settings.acceptance or ())):
        yield (
            "drafts_guessed",
            f"Acceptance is known for {counted(known, 'draft')}, and taken to fall alike after that.",
        )
