"""The schedules that the tile compiler leaves beside the records."""

import json
from pathlib import Path

from foothill._io.reading import Json
from foothill._io.units import counted, duration
from foothill._report.places import place_at, where


def read_schedules(folder: Path) -> list[Json]:
    """Each kernel's slowest, however many processes ran it; the costliest first."""
    found = [json.loads(path.read_text(encoding="utf-8")) for path in folder.glob("tile/*.json")]
    found.sort(key=lambda item: (-item["predicted_seconds"], item["kernel"], item["file"], -item["launches"]))
    kept: dict[object, Json] = {}
    for schedule in found:
        kept.setdefault((schedule["kernel"], schedule["file"], schedule["line"]), schedule)
    return list(kept.values())


def figures(schedule: Json) -> Json:
    kept = {key: value for key, value in schedule.items() if key not in ("format", "cores", "lanes")}
    return kept | {"lines": [line | place_at(line["file"], line["line"]) for line in schedule["lines"]]}


def describe(kernel: Json) -> str:
    use = f"cube {kernel['cube_use']:.0%}, vector {kernel['vector_use']:.0%}"
    name = f"{kernel['kernel']} ({where(kernel)}), {counted(kernel['tasks'], 'task')}"
    return f"{duration(kernel['predicted_seconds']):>9}  {name}, limited by {kernel['limit']}; {use}"


def advice(kernel: Json) -> Json:
    """The place and the words, for a kernel that has a remedy."""
    most = max(kernel["lines"], key=lambda line: (line["tasks"], line["busy_seconds"]))
    tasks = counted(kernel["tasks"], "task")
    before, after = (duration(each["predicted_seconds"]) for each in (kernel, kernel["remedy"]))
    return {
        **place_at(kernel["file"], kernel["line"]),
        "last_line": kernel["line"],
        "library": None,
        "problem": f"{kernel['kernel']} runs {tasks}, {most['tasks']:,} of them for {where(most)}",
        "fix": f"set {kernel['remedy']['setting']}, for a predicted {after} in place of {before}; "
        "`foothill tune-kernel` also searches its tiles",
    }


def notes(kernels: list[Json]) -> list[str]:
    unused = [(kernel["kernel"], ", ".join(kernel["unused_keys"])) for kernel in kernels]
    return [
        f"not in the prediction for {name}, as foothill finds no such group: {keys}" for name, keys in unused if keys
    ]
