"""What to change, ranked by predicted gain. src/advice/ finds it; here it gets its lines and its words."""

import os
import re
from collections.abc import Sequence

from foothill import _core
from foothill._io.reading import Json
from foothill._io.units import counted, duration
from foothill._report import doubt, tiles
from foothill._report.places import Frame, where
from foothill._report.races import MISSING_RECORD_STREAM
from foothill._report.record import Record, seconds

# Weights are uploaded once, and pinning them would cost more than it saves. A checkpoint's copies cannot be put off.
_LOADERS = ("_apply", "load_state_dict", "from_pretrained", "save_pretrained", "_save", "_load")

_RUNNING_TOTAL = re.compile(r"[^#]*[-+]=|([\w.]+)\s*=\s*\1\s*[-+]")

_CONDITION = re.compile(r"(if|elif|while|assert)\b")
_UPDATES = re.compile(r"/torch/(optim/.*|nn/utils/clip_grad.py|amp/grad_scaler.py)$")

_BUFFERS = "copy what changes by round into fixed buffers"  # as a replay runs no Python
_FRESH_COPY = "upload source.clone().pin_memory()"
_SAME_LAUNCHES = "the device waits while the host dispatches the same {launches:,} launches"
# By kind and case: what happens, and what to do.
_WORDS = {
    ("sync-in-loop", "scalar"): (
        "the host waits to read a value",
        "keep the tensors, detached, and read them together after the loop; clone one that later changes in place",
    ),
    ("sync-in-loop", "sum"): (
        "the host waits to read a value that it only adds up",
        "add it up on the device, detached, and read the total once after the loop",
    ),
    ("sync-in-loop", "download"): (
        "the host waits for a copy to the CPU",
        "collect the results on the device and copy them together afterwards; clone one that later changes in place",
    ),
    ("sync-in-loop", "explicit"): (
        "the host waits for the device",
        "synchronize once after the loop; order streams with wait_stream, and time them with events",
    ),
    ("sync-in-loop", "implicit"): (
        "the host waits for an operator whose size or result it needs",
        "use a form of fixed shape, such as torch.where for a mask, and keep index tensors on the device",
    ),
    ("sync-in-loop", "several"): (
        "the host waits here and at {others}, and each wait hides the cost of the rest",
        "remove them all: upload from pinned memory with non_blocking=True, and read results after the loop",
    ),
    ("unpinned-copy", "upload"): (
        "the host waits for an upload from memory that is not pinned",
        "upload source.pin_memory(), or set DataLoader's pin_memory=True, and pass non_blocking=True",
    ),
    ("unpinned-copy", "blocking"): ("the host waits for an upload from pinned memory", "pass non_blocking=True"),
    ("unpinned-copy", "download"): (
        "non_blocking=True has no effect on a copy to memory that is not pinned",
        "copy into a tensor made with pin_memory=True, and synchronize before reading it",
    ),
    ("needless-wait", "all"): (
        "a stream waits for work that it shares no tensor with",
        "remove the wait, so that the streams overlap",
    ),
    ("needless-wait", "all-but-last"): (
        "a stream waits in every round for work that it needs only afterwards",
        "wait once, after the loop",
    ),
    ("cpu-fallback", None): (
        "{detail} runs on the CPU, after a sync and two copies",
        "use operators that have an NPU kernel, or move it out of the loop",
    ),
    ("cpu-fallback", "optimizer"): ("{detail} runs on the CPU, after a sync and two copies", "drop fused=True"),
    ("slow-axis", None): ("{detail} is slow along any axis but the last", "make the tensor with that axis last"),
    ("long-scan", None): (
        "{detail} takes one step at a time along its axis",
        "view the axis as a square, scan each row and then the rows' ends, and combine the two",
    ),
    ("slow-dtype", None): (
        "{detail} has no quick kernel for this dtype",
        "keep the tensor in float32, which holds integers exactly below 2**24, or in int32 for arithmetic",
    ),
    ("unaligned", None): (
        "{detail} first pads matrices whose rows are no multiple of 32 bytes",
        "round the sizes up to a multiple of 16, or of 32 in int8, with zeros where the matrices are made",
    ),
    ("many-programs", None): (
        "{detail} starts far more programs than there are cores, and each waits for its first load",
        "launch one program for each core, and loop over the blocks in it",
    ),
    ("scalar-code", None): (
        "{detail} takes one element at a time, for scattered addresses, int64 or a combiner of its own",
        "load whole rows and pick from them with tl.gather, and compute in int32 or float32",
    ),
    ("host-bound", "unrolled"): (
        "the device waits while the host dispatches a short loop",
        "capture as many rounds as make {launches} launches or more with torch.npu.graph, and replay that; " + _BUFFERS,
    ),
    ("host-bound", "varying"): (
        _SAME_LAUNCHES,
        "keep their shapes fixed (a static KV cache, padded batches), and replay them with torch.npu.graph; "
        + _BUFFERS,
    ),
    ("host-bound", "training"): (
        _SAME_LAUNCHES,
        f"after one plain step, capture forward and backward with torch.npu.graph; {_BUFFERS}, and keep the optimizer "
        "outside, with zero_grad(set_to_none=False)",
    ),
    ("host-bound", None): (
        _SAME_LAUNCHES,
        f'replay them with torch.compile(mode="reduce-overhead"); or with torch.npu.graph, and then {_BUFFERS} and '
        "clone the results that you keep",
    ),
    ("unfused", "rms-norm"): (
        "RMSNorm takes {launches} launches",
        "call torch_npu.npu_rms_norm(x, weight, eps)[0], where weight is all that the result is multiplied by",
    ),
    ("unfused", "layer-norm"): (
        "layer norm takes {launches} launches",
        "call torch.nn.functional.layer_norm with the same eps",
    ),
    ("unfused", "gelu"): ("GELU takes {launches} launches", 'call torch.nn.functional.gelu(x, approximate="tanh")'),
    ("unfused", "exact-gelu"): ("GELU takes {launches} launches", "call torch.nn.functional.gelu"),
    ("unfused", "softmax"): ("softmax takes {launches} launches", "call torch.softmax"),
    ("unfused", "swiglu"): (
        "SwiGLU takes {launches} launches",
        "call torch_npu.npu_swiglu on one tensor that holds both halves, the one for silu first",
    ),
    ("unfused", "rotary"): (
        "rotary embedding takes {launches} launches",
        'call torch_npu.npu_rotary_mul(x, cos, sin); pass "interleave" too if neighbours are paired, not halves',
    ),
    ("unfused", "attention"): (
        "attention takes {launches} launches, and writes its scores to memory",
        "call torch.nn.functional.scaled_dot_product_attention with the same scale, mask and dropout; "
        "True there means attend",
    ),
}


def _lines(record: Record, journal: _core.Journal) -> list[int]:
    """Sites share a number if they have both the user's line and the library's in common."""
    numbers: dict[object, int] = {}
    lines = [-1] * len(record.data.frames)
    for site in sorted(journal.sites() - {0}):
        if not record.is_pytorchs_own(site) and not any(frame.function in _LOADERS for frame in record.stack(site)):
            own, inner = record.line(site), record.line(site, in_library=True)
            lines[site] = numbers.setdefault((own.file, own.line, inner.file, inner.line), len(numbers))
    return lines


def _span(record: Record, sites: list[int]) -> tuple[Frame, int]:
    """The first and last of the lines, in one function of the user's, that all the sites were called from."""
    stacks = [stack for site in sites if (stack := record.own_stack(site))]
    found = record.line(sites[0]), record.line(sites[0]).line
    for frames in zip(*stacks, strict=False):
        if len({(frame.file, frame.function) for frame in frames}) > 1:
            break
        found = min(frames, key=lambda frame: frame.line), max(frame.line for frame in frames)
        if found[0].line != found[1]:
            break
    return found


def _caution(record: Record, raw: _core.Advice, first: Frame, last: int) -> str:
    """What else must change, for the values to stay the same."""
    if raw.kind != "host-bound":
        uploads = ", ".join(sorted({where(record.line(site).place()) for site in raw.hazards}))
        return uploads and f". If the host refills what is uploaded at {uploads}, {_FRESH_COPY} there"
    frames = (frame for site in raw.hazards for frame in record.own_stack(site))
    inside = {each.line for each in frames if each.file == first.file and first.line <= each.line <= last}
    lines = ", ".join(map(str, sorted(inside)))
    return lines and f". Keep the copies and waits of line{'s' * (len(inside) > 1)} {lines} outside the graph"


def _about_lines(record: Record, raw: _core.Advice) -> Json:
    case = "optimizer" if raw.detail.startswith(("aten::_fused_ada", "aten::_fused_sgd")) else raw.detail
    problem, fix = _WORDS.get((raw.kind, case)) or _WORDS[raw.kind, None]
    words = {"detail": raw.detail, "launches": raw.launches}
    site = raw.sites[0]
    frame, inner = record.line(site), record.line(site, in_library=True)
    last = frame.line
    if raw.kind in ("host-bound", "unfused"):
        frame, last = _span(record, raw.sites)
    others = dict.fromkeys(where(record.line(other).place()) for other in raw.sites[1:])
    return {
        **frame.place(),
        "last_line": last,
        "library": inner.place() if inner != record.line(site) and raw.kind != "host-bound" else None,
        "problem": problem.format(**words, others=", ".join(others)),
        "fix": fix.format(**words) + _caution(record, raw, frame, last),
    }


def _piece(record: Record, raw: _core.Advice, host: doubt.Doubt, kernels: dict[str, Json]) -> Json:
    total = record.data.progress.elapsed
    gain = min(raw.gain, total)
    return {
        "kind": raw.kind,
        **(tiles.advice(kernels[raw.detail]) if raw.kind == "tile-option" else _about_lines(record, raw)),
        "count": raw.count,
        "predicted_gain_seconds": seconds(gain),
        "predicted_gain_range_seconds": list(map(seconds, doubt.gain_range(record.data.progress, raw, host))),
        "predicted_gain_share": gain / total,
        "extrapolated": raw.extrapolated,
    }


def advice(
    record: Record | None, costs: _core.CostModel, checked: bool, tile_kernels: Sequence[Json] = ()
) -> list[Json]:
    # With ASCEND_LAUNCH_BLOCKING every launch is a sync, and on purpose.
    if record is None or record.journal is None or record.data.trace.launch_blocking:
        return []
    unpinned = {raw.place("at").site for raw in record.data.findings if raw.kind == "unpinned-copy"}
    safe = checked and not any(
        raw.effect == "race" or raw.kind == MISSING_RECORD_STREAM for raw in record.data.findings
    )
    names = [op.name for op in record.data.ops]
    lines = _lines(record, record.journal)
    sources = {site: record.line(site, in_library=True).source for site, line in enumerate(lines) if line >= 0}
    summing, deciding = (
        {site for site, source in sources.items() if pattern.match(source)} for pattern in (_RUNNING_TOTAL, _CONDITION)
    )
    updating = {
        site
        for site in record.journal.sites()
        if any(_UPDATES.search(frame.file) and frame.function != "scale" for frame in record.stack(site))
    }
    kernels = {f"npu::tile_{kernel['kernel']}": kernel for kernel in reversed(tile_kernels) if kernel["remedy"]}
    tuned = {name: each["remedy"]["predicted_seconds"] / each["predicted_seconds"] for name, each in kernels.items()}
    found = record.journal.advise(costs, names, lines, unpinned, summing, deciding, updating, safe, tuned)
    host = doubt.of_host(costs)
    pieces: dict[object, Json] = {}
    for each in found:
        piece = _piece(record, each, host, kernels)
        # One call into a library may hold several loops; to its caller they are one piece of advice.
        case = None if piece["kind"] == "host-bound" else piece["fix"]
        pieces.setdefault((piece["kind"], location(piece), case), piece)
    return list(pieces.values())


def location(piece: Json) -> str:
    lines = where(piece) + (f"-{piece['last_line']}" if piece["last_line"] > piece["line"] else "")
    inner = piece["library"]
    return f"{lines} ({os.path.basename(inner['file'])}:{inner['line']})" if inner else lines


def gain(piece: Json) -> str:
    about = "about " if piece["extrapolated"] else ""
    return f"{about}{duration(piece['predicted_gain_seconds'])} ({piece['predicted_gain_share']:.0%})"


def trouble(piece: Json) -> str:
    return f"{piece['problem']}, {counted(piece['count'], 'time')}"
