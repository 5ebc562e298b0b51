"""What was live when memory peaked."""

import re
from collections.abc import Sequence

from foothill._io.reading import Json
from foothill._report.record import Record, seconds
from foothill._report.saved import Live

KINDS = "weights", "gradients", "optimizer", "activations", "buffers"  # as src/timeline/occupancy.h has them

_OPTIMIZERS = re.compile(r"/torch/optim/|/torch_npu/optim|/deepspeed/ops/")
_SHARDERS = re.compile(r"/torch/distributed/fsdp/|/torch/nn/parallel/|/deepspeed/runtime/zero/(?!linear)")
_KEEPS_GRADIENTS = re.compile(r"[\w.]*grad[\w.]*(\[.*\])?\s*(:[^=]+)?=[^=]")


def _kind(record: Record, live: Live) -> str:
    """Of a block that no model or optimizer holds, the line that made it tells more."""
    kind, stack = KINDS[live.role], record.stack(live.site)
    if kind not in ("activations", "buffers") or not stack:
        return kind
    if any(_OPTIMIZERS.search(frame.file) for frame in stack[:3]):
        return "optimizer"
    if kind == "activations" and not any(_SHARDERS.search(frame.file) for frame in stack[:2]):
        return kind
    return "gradients" if any(_KEEPS_GRADIENTS.match(frame.source) for frame in stack[:2]) else "buffers"


def by_kind(record: Record, device: int) -> dict[str, int]:
    kinds = dict.fromkeys(KINDS, 0)
    for live in record.data.trace.occupancy[device].at_peak:
        kinds[_kind(record, live)] += live.bytes
    return kinds


def live_at_peak(records: Sequence[Record]) -> Json | None:
    """On the fullest device, by the line that allocated it."""
    devices = [(record, index) for record in records for index in range(len(record.data.memory))]
    record, device = max(devices, key=lambda pair: pair[0].data.memory[pair[1]].allocated_bytes, default=(None, 0))
    if record is None:
        return None
    occupancy = record.data.trace.occupancy[device]
    lines: dict[tuple[str, int], Json] = {}
    for live in occupancy.at_peak:
        place = record.costly_place(live.site)
        line = lines.setdefault((place["file"], place["line"]), {**place, "bytes": 0, "tensors": 0})
        line["bytes"] += live.bytes
        line["tensors"] += live.blocks
    return {
        "process": records.index(record),
        "rank": record.rank,
        "device": device,
        "predicted_at_seconds": seconds(occupancy.peak_time),
        "lines": sorted(lines.values(), key=lambda line: (-line["bytes"], line["file"], line["line"])),
    }
