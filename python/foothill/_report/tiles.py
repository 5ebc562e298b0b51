"""The schedules that the tile compiler leaves beside the records."""

import json
from pathlib import Path

from foothill._io.reading import Json
from foothill._io.units import counted, duration
from foothill._report.places import where


def read_schedules(folder: Path) -> list[Json]:
    """Each kernel's slowest, however many processes ran it; the costliest first."""
    found = [json.loads(path.read_text(encoding="utf-8")) for path in folder.glob("tile/*.json")]
    found.sort(key=lambda item: (-item["predicted_seconds"], item["kernel"], item["file"], -item["launches"]))
    kept: dict[object, Json] = {}
    for schedule in found:
        kept.setdefault((schedule["kernel"], schedule["file"], schedule["line"]), schedule)
    return list(kept.values())


def figures(schedule: Json) -> Json:
    return {key: value for key, value in schedule.items() if key not in ("format", "cores", "lanes")}


def describe(kernel: Json) -> str:
    use = f"cube {kernel['cube_use']:.0%}, vector {kernel['vector_use']:.0%}"
    name = f"{kernel['kernel']} ({where(kernel)}), {counted(kernel['tasks'], 'task')}"
    return f"{duration(kernel['predicted_seconds']):>9}  {name}, limited by {kernel['limit']}; {use}"
