"""What was live when memory peaked."""

from collections.abc import Sequence

from foothill._io.reading import Json
from foothill._report.record import Record, seconds


def live_at_peak(records: Sequence[Record]) -> Json | None:
    """On the fullest device, by the line that allocated it."""
    devices = [(record, index) for record in records for index in range(len(record.data.memory))]
    record, device = max(devices, key=lambda pair: pair[0].data.memory[pair[1]].allocated_bytes, default=(None, 0))
    if record is None:
        return None
    occupancy = record.data.trace.occupancy[device]
    lines: dict[tuple[str, int], Json] = {}
    for live in occupancy.at_peak:
        frame = record.line(live.site)
        line = lines.setdefault((frame.file, frame.line), {**frame.place(), "bytes": 0, "tensors": 0})
        line["bytes"] += live.bytes
        line["tensors"] += live.blocks
    return {
        "process": records.index(record),
        "rank": record.rank,
        "device": device,
        "predicted_at_seconds": seconds(occupancy.peak_time),
        "lines": sorted(lines.values(), key=lambda line: (-line["bytes"], line["file"], line["line"])),
    }
