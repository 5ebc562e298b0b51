"""Everything that is wrong with a program, from the records of all its processes."""

import dataclasses
import re
from collections.abc import Collection, Iterable, Iterator, Sequence

from foothill._install.comparisons import Line, deciding_line
from foothill._io.reading import Json
from foothill._report import races, saved
from foothill._report.excused import EXCUSE, excuse
from foothill._report.finding import SECTIONS, Finding, Place
from foothill._report.places import Frame, place_at
from foothill._report.record import Record
from foothill._report.suppression import Suppressions

_UNWRITTEN = "unwritten-memory"
_NO_CAPABILITY = "no-device-capability"

# Findings that have any mark in common are one defect.
_Marked = tuple[Finding, list[object]]


def _place(record: Record, raw: saved.Place, op: str, in_library: bool) -> Place:
    frame = record.line(raw.site, in_library)
    if raw.access is not None:
        return races.access_at(record, raw.role, raw.access, raw.site, frame)
    return Place(raw.role, frame.place(), raw.role, op if raw.role == "at" else "")


def _in_library(record: Record, raw: saved.Finding, place: int = 0) -> Frame | None:
    """The line that made the call, if that is not the user's own."""
    site = raw.places[place].site
    return inner if (inner := record.line(site, in_library=True)) != record.line(site) else None


def _by_rule(record: Record, raw: saved.Finding) -> Finding:
    """Where all its places are inside one call to a library, that call is one of them, and the library's the others."""
    at = next((index for index, place in enumerate(raw.places) if place.role == "at"), 0)
    is_one_call = len({record.line(place.site).site for place in raw.places}) == 1
    places = [_place(record, place, raw.op, is_one_call and index != at) for index, place in enumerate(raw.places)]
    detail = ": ".join(filter(None, (raw.detail, raw.reason)))
    more: Json = {"op": raw.op} if raw.op else {}
    if is_one_call and (library := _in_library(record, raw, at)):
        more["library"] = library.place()
    return Finding(raw.kind, raw.effect, places, places[at], raw.remedy, detail, more=more)


def _branch(record: Record, raw: saved.Finding, steered: Collection[Line]) -> Finding | None:
    stack = [(frame.file, frame.line) for frame in record.stack(raw.places[0].site)]
    if (line := deciding_line(stack, is_number=bool(raw.detail))) is None or line in steered:
        return None
    at, caller = Place("at", place_at(*line), "at", ""), record.line(raw.places[0].site)
    more = {} if caller.file == line[0] else {"called_from": caller.place()}
    return Finding(raw.kind, raw.effect, [at], at, raw.remedy, raw.reason, more=more)


def _in_framework(record: Record, raw: saved.Finding) -> object:
    """Where the whole run is one call, each function inside it has its own findings."""
    frame, caller = record.costly_line(raw.places[0].site)
    return (frame.file, frame.function) if caller and len(raw.places) == 1 else None


def _identity(record: Record, raw: saved.Finding, found: Finding) -> object:
    if raw.kind == _UNWRITTEN:
        return raw.kind, record.line(raw.places[0].site).key
    if raw.kind.startswith("ranks-"):  # each rank has its own line first
        return raw.kind, frozenset(place.key for place in found.places)
    if raw.kind.startswith("tile-"):  # a kernel is compiled anew for other sizes
        return raw.kind, found.at.key, re.split(r"\d", raw.detail)[0]
    is_told_apart = not raw.reason or raw.effect == "refused" or raw.kind == "imported-too-early"
    return raw.kind, found.at.key, raw.remedy, raw.detail if is_told_apart else "", _in_framework(record, raw)


def _is_only_stored(record: Record, raw: saved.Finding) -> bool:
    """torch.save takes the whole storage of a view. torch.distributed downloads the padding of shards and pickles."""
    if raw.op != "aten::copy_":
        return False
    site = raw.place("at").site
    if raw.detail.startswith("part"):
        is_saving = any(frame.file.endswith("/torch/serialization.py") for frame in record.stack(site))
        return is_saving or record.is_pytorchs_own(site)
    return record.is_pytorchs_own(site) and record.is_pytorchs_own(raw.places[0].site)


def _read(process: int, record: Record, steered: Collection[Line]) -> Iterator[_Marked]:
    struck = races.struck(record)
    refused = (raw for raw in record.data.findings if raw.kind == "capability-needed")
    using_capability = [record.line(raw.places[0].site).place() for raw in refused]
    unwritten = (raw for raw in record.data.findings if raw.kind == _UNWRITTEN and not _is_only_stored(record, raw))
    left_undefined = [record.line(raw.places[0].site).place() for raw in unwritten]
    for raw in record.data.findings:
        if raw.effect == "race":
            found = races.race(record, raw)
            marks = races.marks(raw, found, process)
        elif raw.kind == races.MISSING_RECORD_STREAM:
            marks = [races.origin(record, raw.access("use"))]
            # FSDP orders the reuse of its own buffers by events that come after the free.
            if marks[0] in struck or record.is_pytorchs_own(raw.place("allocated").site):
                continue
            if raw.is_ordered_later and _in_library(record, raw):  # so may a framework
                continue
            found = races.missing_record_stream(record, raw)
        elif raw.kind == "skipped-branch":
            if (branch := _branch(record, raw, steered)) is None:
                continue
            found, marks = branch, [(raw.kind, branch.at.key)]
        else:
            if raw.kind == _NO_CAPABILITY:
                if record.line(raw.places[0].site).place() in using_capability:
                    continue
            elif raw.effect in ("changed", "slow") and record.is_pytorchs_own(raw.places[0].site):
                continue
            if raw.kind == "unpinned-copy" and raw.detail and _in_library(record, raw):
                continue  # a scalar of the library's own, which its user cannot pin
            if raw.kind == _UNWRITTEN and _is_only_stored(record, raw):
                continue
            if raw.kind == "tile-undefined-data" and record.line(raw.places[0].site).place() in left_undefined:
                continue  # it has come to be an error
            found = _by_rule(record, raw)
            marks = [_identity(record, raw, found)]
        if reason := excuse(record, raw):
            found.more[EXCUSE], marks = reason, [reason]
        ranks = [] if record.rank is None else [record.rank]
        yield dataclasses.replace(found, count=raw.count, ranks=ranks, process=process), marks


def _merged(marked: Iterable[_Marked]) -> list[Finding]:
    merged: list[Finding] = []
    index: dict[object, Finding] = {}
    for finding, marks in marked:
        known = next((index[mark] for mark in marks if mark in index), None)
        if known is None:
            merged.append(known := finding)
        else:
            known.absorb(finding)
            if known.is_race:
                races.join_fixes(known, finding)
        for mark in marks:
            index.setdefault(mark, known)
    gravity = list(SECTIONS)
    return sorted(merged, key=lambda item: (gravity.index(item.effect), () if item.subject else item.at.key))


@dataclasses.dataclass(frozen=True)
class Findings:
    shown: list[Finding]  # the gravest first
    suppressed: list[Finding]

    @staticmethod
    def of(
        records: Sequence[Record],
        suppressions: Suppressions,
        in_source: Iterable[Finding] = (),
        steered: Collection[Line] = (),
    ) -> "Findings":
        shown: list[_Marked] = []
        hidden: list[_Marked] = []
        # Before merging, so that suppressing one line never hides a race on another.
        for process, record in enumerate(records):
            for finding, marks in _read(process, record, steered):
                (hidden if EXCUSE in finding.more or suppressions.covers(finding) else shown).append((finding, marks))
        for finding in in_source:
            (hidden if suppressions.covers(finding) else shown).append((finding, [(finding.at.key, finding.detail)]))
        return Findings(_merged(shown), _merged(hidden))

    def with_severity(self, severity: str) -> list[Finding]:
        return [finding for finding in self.shown if finding.severity == severity]

    def failing(self, strict: bool) -> list[Finding]:
        return self.shown if strict else self.with_severity("error")

    def section(self, key: str) -> list[Finding]:
        return [finding for finding in self.shown if finding.section == key]

    def to_json(self) -> Json:
        lists = {key: self.section(key) for key in ("races", "errors", "warnings", "portability")}
        return {
            key: [each.to_json() for each in found] for key, found in (lists | {"suppressed": self.suppressed}).items()
        }
