"""A run as a training job: its step, throughput and memory."""

import itertools
import math
from collections.abc import Iterator, Sequence

from foothill import _core
from foothill._io.reading import Json
from foothill._io.units import counted, duration, percent, scaled, size
from foothill._report import memory, timing
from foothill._report.doubt import Doubt, of_stretch
from foothill._report.places import where
from foothill._report.record import Record, seconds

_LARGEST = 3  # lines that are named where a job does not fit
_OF_A_STEP = (
    "step_seconds step_range_seconds tokens_per_step tokens_per_second_per_device tokens_per_second_range mfu "
    "exposed_communication_seconds bubble_seconds"
)


def _members(records: Sequence[Record]) -> list[Record]:
    """One process for each rank that ran, in the job of the slowest process that has trained."""
    slowest = timing.slowest([each for each in records if each.data.steps] or records)
    assert slowest is not None
    if not (ranks := slowest.data.training.ranks):
        return [slowest]
    alike = sorted((each for each in records if each.data.training.ranks == ranks), key=Record.order, reverse=True)
    return [each for _, each in sorted({each.data.training.rank: each for each in [*alike, slowest]}.items())]


def _step(members: Sequence[Record], ranks: int, peak_flops: float, host: Doubt, given_tokens: int | None) -> Json:
    slowest = timing.slowest([each for each in members if each.data.steps])
    if slowest is None or (at := timing.steady_step(slowest)) is None:
        return dict.fromkeys(_OF_A_STEP.split())
    # A live rank counts for the implied ones after it.
    starts = [0, *(each.data.training.rank for each in members[1:]), ranks]
    works = [
        (each.data.training.steps[at], end - start)
        for each, (start, end) in zip(members, itertools.pairwise(starts), strict=True)
        if at < len(each.data.steps)
    ]
    is_whole = len(works) == len(members) and not any(each.data.training.lacks_stage for each in members)
    time = seconds(slowest.data.steps[at].elapsed)
    span = of_stretch(slowest.data.steps[at], host).around(time)
    tokens = given_tokens or (round(sum(work.tokens * count for work, count in works)) if is_whole else 0)
    flops = 3 * sum(work.forward_flops * count for work, count in works)
    has_rate = tokens and is_whole and time
    busiest = max((work for work, _ in works), key=lambda work: work.computing + work.communicating)
    return {
        "step_seconds": time,
        "step_range_seconds": span,
        "tokens_per_step": tokens or None,
        "tokens_per_second_per_device": tokens / ranks / time if has_rate else None,
        "tokens_per_second_range": [tokens / ranks / each for each in span[::-1]] if has_rate else None,
        "mfu": flops / ranks / time / peak_flops if flops and is_whole and time else None,
        "exposed_communication_seconds": seconds(busiest.communicating),
        "bubble_seconds": seconds(busiest.waiting),
    }


def _remedies(kinds: dict[str, int], cached: int, lack: int) -> Iterator[str]:
    """Each is enough by itself, if the peak stays where it is."""
    state = kinds["weights"] + kinds["gradients"] + kinds["optimizer"]

    def cut(what: str, part: int) -> tuple[str, int]:
        return f"cut {what} from {size(part)} to {size(part - lack)}", math.ceil(part / (part - lack))

    if cached > lack:
        yield f"set PYTORCH_NPU_ALLOC_CONF=expandable_segments:True, as {size(cached)} lie unused between blocks"
    if (activations := kinds["activations"]) > lack:
        yield "{}: recompute them, or make the micro-batch or the sequence {} times smaller".format(
            *cut("activations", activations)
        )
    if kinds["optimizer"] > lack:
        yield "{}: shard it {} times as finely (ZeRO 1)".format(*cut("the optimizer's state", kinds["optimizer"]))
    if state > lack:
        yield "{}: shard them {} times as finely (FSDP, ZeRO 3, or tensor or pipeline parallel)".format(
            *cut("weights, gradients and state", state)
        )
    elif activations <= lack:
        whole = sum(kinds.values())
        yield f"no one change is enough: shard the model and cut activations, to {size(max(0, whole - lack))} in all"


def _memory(members: Sequence[Record], has_failed: bool) -> Json:
    def room(record: Record, device: int) -> int:
        peak = record.data.memory[device]
        has_raised = has_failed and peak.lacking_bytes and peak.least_room_bytes >= 0
        return -peak.lacking_bytes if has_raised else peak.least_room_bytes

    devices = [(record, device) for record in members for device in range(len(record.data.memory))]
    record, device = min(devices, key=lambda pair: (room(*pair), -pair[0].data.memory[pair[1]].allocated_bytes))
    kinds, headroom, peak = memory.by_kind(record, device), room(record, device), record.data.memory[device]
    cached = peak.reserved_bytes - peak.allocated_bytes
    return {
        "fits": False if headroom < 0 else True if any(each.data.steps for each in members) else None,
        "fullest_rank": record.data.training.rank,
        "memory_bytes": kinds,
        "reserved_bytes": peak.reserved_bytes,
        "headroom_bytes": headroom,
        "remedies": list(_remedies(kinds, cached, -headroom)) if headroom < 0 else [],
    }


def training(records: Sequence[Record], chip: _core.Chip, host: Doubt, about: Json) -> Json | None:
    has_failed = bool(about["exit_status"])
    is_full = has_failed and any(peak.lacking_bytes for each in records for peak in each.data.memory)
    if not records or not (about.get("ranks") or is_full or any(each.data.steps for each in records)):
        return None
    members = _members(records)
    ranks = members[0].data.training.ranks or 1
    peak_flops = chip.cube_bf16_flops or chip.cube_fp16_flops
    return {
        "ranks": ranks,
        "live": [each.data.training.rank for each in members],
        **_step(members, ranks, peak_flops, host, about.get("tokens_per_step")),
        "peak_flops": peak_flops,
        "implied_messages": sum(each.data.training.implied_messages for each in members),
        "lacks_stage": any(each.data.training.lacks_stage for each in members),
        **_memory(members, has_failed),
    }


def is_shown(report: Json) -> bool:
    job = report.get("training")
    return bool(job and (report.get("ranks") or job["tokens_per_step"] or job["fits"] is False))


def throughput(job: Json) -> str:
    parts = []
    if rate := job["tokens_per_second_per_device"]:
        low, high = job["tokens_per_second_range"]
        parts.append(f"{rate:,.0f} tokens/s per device ({low:,.0f} to {high:,.0f})")
    if job["mfu"]:
        parts.append(f"MFU {percent(job['mfu'])} of {scaled(job['peak_flops'], 'FLOP/s')}")
    return ", ".join(parts)


def rows(report: Json) -> Iterator[tuple[str, str]]:
    """For the summary."""
    job = report["training"]
    if job["step_seconds"]:
        tokens = f", {counted(job['tokens_per_step'], 'token')}" if job["tokens_per_step"] else ""
        yield "training step", f"{duration(job['step_seconds'])} predicted on {counted(job['ranks'], 'rank')}{tokens}"
        if rate := throughput(job):
            yield "  throughput", rate
        if job["ranks"] > 1:
            exposed, bubble = (duration(job[f"{what}_seconds"]) for what in ("exposed_communication", "bubble"))
            waits = f", and {bubble} of waiting for other ranks" if job["bubble_seconds"] else ""
            yield "  exposed", f"{exposed} of communication{waits}"
    yield "memory by kind", ", ".join(f"{kind} {size(count)}" for kind, count in job["memory_bytes"].items() if count)
    whose = f" on rank {job['fullest_rank']}" if job["live"][1:] else ""
    if job["fits"] is not False:
        yield "  headroom", f"{size(job['headroom_bytes'])}{whose}{'' if job['fits'] else ', before any step'}"
        return
    at_least = "at least " if report["exit_status"] else ""
    yield "  does not fit", f"by {at_least}{size(-job['headroom_bytes'])}{whose}"
    for rank, line in enumerate(report["live_at_peak"]["lines"][:_LARGEST]):
        yield "" if rank else "  at the peak", f"{size(line['bytes']):>9}  {where(line)}  {line['source'][:70]}"
    for rank, remedy in enumerate(job["remedies"]):
        yield "  or" if rank else "  to fit", remedy


def notes(report: Json) -> Iterator[str]:
    if not (job := report.get("training")):
        return
    if len(job["live"]) < job["ranks"]:
        live = ", ".join(map(str, job["live"]))
        others = job["ranks"] - len(job["live"])
        yield f"rank{'s' * bool(job['live'][1:])} {live} ran; the other {others:,} are taken to be alike, unchecked"
    if job["lacks_stage"]:
        yield "a pipeline stage did not run, so the step has no bubble and no throughput; give --stages or --live"
    elif job["implied_messages"]:
        yield "no message waited for its implied peer; if those are stages of a pipeline, give --stages or --live"
    if not report.get("ranks"):
        return
    if job["step_seconds"] is None:
        yield "no optimizer step was seen"
    elif report["steps"]["count"] == 1:
        yield "the only step also holds the set-up; run two or more"
    if job["step_seconds"] and not (job["tokens_per_step"] or job["lacks_stage"]):
        yield "no embedding was seen; give --tokens-per-step for a throughput"
