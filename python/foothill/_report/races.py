"""Races and missing record_stream calls: one finding for each defect, with the call that fixes it."""

from collections.abc import Iterable

from foothill._io.reading import Json
from foothill._report.record import HOST, Frame, Record, seconds, where

MISSING_RECORD_STREAM = "missing-record-stream"
MEMORY_REUSE = "memory-reuse"
KINDS = ("read-after-write", "write-after-read", "write-after-write", MEMORY_REUSE, MISSING_RECORD_STREAM)


def _access(record: Record, raw: Json, site: int, frame: Frame) -> Json:
    return {
        "op": raw["op"],
        "access": "write" if raw["writes"] else "read",
        "stream": raw["handle"],
        "stream_name": record.stream_name(raw["stream"], raw["handle"]),
        **frame.place(),
        "launch": raw["sequence"],
        "backward": raw["backward"],
        "replayed": site == raw["replay_site"] != 0,
        "stack": [{"file": f.file, "line": f.line, "function": f.function} for f in reversed(record.stack(site))],
    }


def _tensor(record: Record, raw: Json) -> Json:
    return {
        "dtype": raw["dtype"],
        "shape": raw["shape"],
        "memory": "pinned" if raw["pinned"] else "device",
        "allocated": record.line(raw["allocation"]["site"]).place(),
    }


def _variable(record: Record, raw: Json) -> str:
    return record.variable(raw["stream"], raw["handle"]) or f"stream_{raw['stream'][1]}"


def _protect(record: Record, use: Json) -> str:
    user, owner = _variable(record, use), _variable(record, use["allocation"])
    return f"call tensor.record_stream({user}), or {owner}.wait_stream({user}), before the tensor is freed"


def _fix(record: Record, raw: Json, first: Json, second: Json) -> str:
    earlier, later = raw["first"], raw["second"]
    if raw["kind"] == MEMORY_REUSE and earlier["stream"] != earlier["allocation"]["stream"]:
        return _protect(record, earlier)
    before = f"before {where(second)}"
    if record.is_collective(earlier["stream"]):
        return f"call wait() on the work from {where(first)} {before}, on the stream that runs that line"
    if tuple(later["stream"]) == HOST:
        return f"call {_variable(record, earlier)}.synchronize(), or that of an event after the copy, {before}"
    waiter = "torch.npu.current_stream()" if record.is_collective(later["stream"]) else _variable(record, later)
    return f"call {waiter}.wait_stream({_variable(record, earlier)}) {before}"


def _race(record: Record, raw: Json) -> Json:
    sides = raw["first"], raw["second"]
    # Between two launches of one replay, the lines that were captured are the ones to look at.
    within_graph = sides[0]["replay_site"] == sides[1]["replay_site"] and sides[0]["site"] != sides[1]["site"]
    sites = [side["site"] if within_graph else side["replay_site"] or side["site"] for side in sides]
    frames = [record.line(site) for site in sites]
    if frames[0].site == frames[1].site:  # both are inside one call to a library
        frames = [record.line(site, in_library=True) for site in sites]
    first, second = (_access(record, *parts) for parts in zip(sides, sites, frames, strict=True))
    race = {
        "kind": raw["kind"],
        "count": raw["count"],
        "predicted_at_seconds": seconds(raw["time"]),
        "first": first,
        "second": second,
        "tensor": _tensor(record, sides[0]),
        "fix": _fix(record, raw, first, second),
        "ranks": [] if record.rank is None else [record.rank],
    }
    if raw["kind"] == MEMORY_REUSE:
        race["allocation"] = race["tensor"]["allocated"]
        race["reuse"] = record.line(sides[1]["allocation"]["site"]).place()
    return race


def _line(place: Json) -> tuple[str, int]:
    return place["file"], place["line"]


def absorb(known: Json, repeat: Json) -> None:
    known["count"] += repeat["count"]
    known["ranks"] = sorted({*known["ranks"], *repeat["ranks"]})


def each_race(records: Iterable[Record]) -> list[Json]:
    """One for each pair of call stacks; merge_races makes them one for each defect."""
    return [
        {**_race(record, raw), "process": process, "episode": (process, raw["episode"])}
        for process, record in enumerate(records)
        for raw in record.data["races"]
    ]


def merge_races(races: Iterable[Json]) -> list[Json]:
    """Races are one defect if they have both lines in common, or one line and the wait that cures them."""
    merged: list[Json] = []
    index: dict[object, Json] = {}
    for race in races:
        episode = race.pop("episode")
        lines = _line(race["first"]), _line(race["second"])
        keys = [frozenset(lines), (episode, 0, lines[0]), (episode, 1, lines[1])]
        known = next((index[key] for key in keys if key in index), None)
        if known is None:
            merged.append(known := race)
        else:
            absorb(known, race)
            # In a loop, the same two lines can need a wait in each direction.
            streams = [(each["first"]["stream"], each["second"]["stream"]) for each in (known, race)]
            if streams[0] == streams[1][::-1] and "; and " not in known["fix"]:
                known["fix"] += f"; and {race['fix']}"
        for key in keys:
            index.setdefault(key, known)
    return merged


def missing_record_streams(records: Iterable[Record]) -> list[Json]:
    """Those that have not struck; one that has is a race already."""
    found: dict[object, Json] = {}
    for process, record in enumerate(records):

        def origin(use: Json, record: Record = record) -> object:
            return _line(record.line(use["allocation"]["site"]).place()), use["stream"][1] == 0

        struck = {origin(race["first"]) for race in record.data["races"] if race["kind"] == MEMORY_REUSE}
        for raw in record.data["unrecorded"]:
            use = raw["use"]
            # FSDP orders the reuse of its own buffers by events that come after the free.
            if origin(use) in struck or record.is_pytorchs_own(use["allocation"]["site"]):
                continue
            frame = record.line(use["site"])
            warning = {
                "kind": MISSING_RECORD_STREAM,
                "count": raw["count"],
                **frame.place(),
                "use": _access(record, use, use["site"], frame),
                "tensor": _tensor(record, use),
                "freed": record.line(raw["free_site"]).place(),
                "fix": _protect(record, use),
                "process": process,
                "ranks": [] if record.rank is None else [record.rank],
            }
            if (known := found.setdefault(origin(use), warning)) is not warning:
                absorb(known, warning)
    return list(found.values())
