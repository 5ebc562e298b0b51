"""Races and missing record_stream calls: one finding for each defect, with the call that fixes it."""

from foothill._io.reading import Json
from foothill._report import saved
from foothill._report.finding import Finding, Place
from foothill._report.places import Frame, where
from foothill._report.record import Record, seconds
from foothill._report.saved import Access, Stream

MISSING_RECORD_STREAM = "missing-record-stream"
_MEMORY_REUSE = "memory-reuse"


def access_at(record: Record, role: str, access: Access, site: int, frame: Frame) -> Place:
    about: Json = {
        "op": access.op,
        "access": "write" if access.writes else "read",
        "stream": access.stream.handle,
        "stream_name": record.stream_name(access.stream, with_variable=True),
        **frame.place(),
        "launch": access.sequence,
        "backward": access.backward,
        "replayed": site == access.replay_site != 0,
        "stack": [{"file": f.file, "line": f.line, "function": f.function} for f in reversed(record.stack(site))],
    }
    how = " in backward" if access.backward else " in a graph replay" if about["replayed"] else ""
    op = "" if access.op.startswith("host::") else f"{access.op}{how} "
    return Place(role, about, about["access"], f"{op}on {about['stream_name']}")


def _name_tensor(finding: Finding, record: Record, access: Access) -> None:
    allocated = record.costly_line(access.allocation.site)[0].place()
    finding.subject = f"{'pinned ' * access.pinned}{access.dtype}{access.shape} from {where(allocated)}"
    if access.address < 0:
        finding.subject = f"the graph's task from {where(allocated)}"
    memory = "pinned" if access.pinned else "device"
    finding.more["tensor"] = {"dtype": access.dtype, "shape": access.shape, "memory": memory, "allocated": allocated}


def _variable(record: Record, stream: Stream) -> str:
    return record.variable(stream) or f"stream_{stream.index}"


def _protect(record: Record, use: Access) -> str:
    user, owner = _variable(record, use.stream), _variable(record, use.allocation.stream)
    return f"call tensor.record_stream({user}), or {owner}.wait_stream({user}), before the tensor is freed"


def _fix(record: Record, raw: saved.Finding, first: Place, second: Place) -> str:
    earlier, later = raw.access("first").stream, raw.access("second").stream
    if raw.kind == _MEMORY_REUSE and earlier != raw.access("first").allocation.stream:
        return _protect(record, raw.access("first"))
    before = f"before {where(second.about)}"
    if record.is_collective(earlier):
        return f"call wait() on the work from {where(first.about)} {before}, on the stream that runs that line"
    if later.is_host:
        return f"call {_variable(record, earlier)}.synchronize(), or that of an event after the copy, {before}"
    waiter = "torch.npu.current_stream()" if record.is_collective(later) else _variable(record, later)
    return f"call {waiter}.wait_stream({_variable(record, earlier)}) {before}"


def _lines(record: Record, sites: list[int]) -> list[Frame]:
    is_one_call = record.line(sites[0]).site == record.line(sites[1]).site  # to a library
    return [record.line(site, in_library=is_one_call) for site in sites]


def race(record: Record, raw: saved.Finding) -> Finding:
    roles = "first", "second"
    earlier, later = sides = [raw.access(role) for role in roles]
    # Between two launches of one replay, the lines that were captured are the ones to look at.
    within_graph = earlier.replay_site == later.replay_site and earlier.site != later.site
    sites = [side.site if within_graph else side.replay_site or side.site for side in sides]
    frames = _lines(record, sites)
    first, second = (access_at(record, *parts) for parts in zip(roles, sides, sites, frames, strict=True))
    found = Finding(raw.kind, raw.effect, [first, second], second, _fix(record, raw, first, second), time=raw.time)
    _name_tensor(found, record, earlier)
    found.more["predicted_at_seconds"] = seconds(raw.time)
    if raw.kind == _MEMORY_REUSE:
        found.more["allocation"] = found.more["tensor"]["allocated"]
        reuse = record.line(later.allocation.site).place()
        found.places.insert(1, Place("reuse", reuse, "reused", "gets the freed block"))
    return found


def marks(raw: saved.Finding, race: Finding, process: int) -> list[object]:
    """Races are one defect if they have both lines in common, or one line and the wait that cures them."""
    lines = [place.key for place in race.culprits]
    return [frozenset(lines), *((process, raw.episode, *side) for side in enumerate(lines))]


def join_fixes(known: Finding, race: Finding) -> None:
    """In a loop, the same two lines can need a wait in each direction."""
    ours, theirs = ([place.about["stream"] for place in each.culprits] for each in (known, race))
    if ours == theirs[::-1] and "; and " not in known.fix:
        known.fix += f"; and {race.fix}"


def origin(record: Record, use: Access) -> object:
    """One missing record_stream is known by this."""
    frame = record.costly_line(use.allocation.site)[0]
    return frame.file, frame.line, use.stream.index == 0


def struck(record: Record) -> set[object]:
    """The origins of those that are races already."""
    return {origin(record, raw.access("first")) for raw in record.data.findings if raw.kind == _MEMORY_REUSE}


def missing_record_stream(record: Record, raw: saved.Finding) -> Finding:
    access = raw.access("use")
    used_at, freed_at = _lines(record, [access.site, raw.place("freed").site])
    use, freed = access_at(record, "use", access, access.site, used_at), Place("freed", freed_at.place(), "freed")
    found = Finding(raw.kind, raw.effect, [use, freed], use, _protect(record, access))
    _name_tensor(found, record, access)
    return found
