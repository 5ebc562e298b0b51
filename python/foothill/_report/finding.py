"""Something that is wrong with a program. Everything that shows, hides or compares findings goes by this alone."""

import dataclasses

from foothill._io.reading import Json
from foothill._report.places import where

# As src/check/rules.h has them, the gravest first, each with its key in a report.
SECTIONS = {
    "race": "races",
    "error": "errors",
    "refused": "portability",
    "warning": "warnings",
    "changed": "portability",
    "suspect": "portability",
    "slow": "portability",
    "unverified": "portability",
}
_ERRORS = ("race", "error", "refused")


@dataclasses.dataclass(frozen=True)
class Place:
    role: str  # its key in a report, unless it is "at"
    about: Json  # the file, line and source; and of an access, its operator, stream and stack too
    label: str = "at"
    what: str = ""

    @property
    def key(self) -> tuple[str, int]:
        return self.about["file"], self.about["line"]


@dataclasses.dataclass
class Finding:
    kind: str
    effect: str
    places: list[Place]  # in the order of events
    at: Place  # the one of them to look at first
    fix: str = ""
    detail: str = ""
    subject: str = ""  # such as the tensor
    count: int = 1
    ranks: list[int] = dataclasses.field(default_factory=list)
    process: int = 0
    time: int | None = None  # where the timeline can show it
    more: Json = dataclasses.field(default_factory=dict)  # for a report alone

    @property
    def section(self) -> str:
        return SECTIONS[self.effect]

    @property
    def is_race(self) -> bool:
        return self.effect == "race"

    @property
    def severity(self) -> str:
        return "error" if self.effect in _ERRORS else "warning"

    @property
    def culprits(self) -> list[Place]:
        """The places that it is known by: a race has its two accesses."""
        return [place for place in self.places if place is self.at or "access" in place.about]

    def absorb(self, repeat: "Finding") -> None:
        self.count += repeat.count
        self.ranks = sorted({*self.ranks, *repeat.ranks})

    def explain(self) -> list[str]:
        """A headline, then the lines involved and the fix, as plain text."""
        sort = f"portability ({self.effect})" if self.section == "portability" else self.effect
        tally = f", {self.count:,} times" if self.count > 1 else ""
        if self.ranks:
            tally += f", on rank {', '.join(map(str, self.ranks))}"
        lines = [f"{sort}: {self.kind}{f' on {self.subject}' if self.subject else ''}{tally}"]
        for place in self.places:
            lines.append(f"  {place.label:<9} {where(place.about)}  {place.what}".rstrip())
            lines += [f"  {'':<9}   {source}" for source in [place.about["source"]] if source]
        if library := self.more.get("library"):
            lines += [f"  {'in':<9} {where(library)}", f"  {'':<9}   {library['source']}".rstrip()]
        return lines + [f"  {label:<9} {text}" for label, text in (("why", self.detail), ("fix", self.fix)) if text]

    def to_json(self) -> Json:
        return {
            "kind": self.kind,
            "severity": self.severity,
            **{key: self.at.about[key] for key in ("file", "line", "source")},
            **{place.role: place.about for place in self.places if place.role != "at"},
            **({"reason": self.detail} if self.detail else {}),
            "fix": self.fix,
            "count": self.count,
            "ranks": self.ranks,
            "process": self.process,
            **({"effect": self.effect, "remedy": self.fix} if self.section == "portability" else {}),
            **self.more,
        }


Named = list[tuple[str, Finding]]  # as a page calls them: "race 1"
