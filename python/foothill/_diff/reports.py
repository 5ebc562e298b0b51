"""Reads a report of any command into what can be compared."""

import dataclasses
import json
import os
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal

import pydantic

from foothill._io import reading
from foothill._io.errors import InputError
from foothill._io.reading import Json
from foothill._report.finding import SECTIONS, Finding, Place
from foothill._report.places import where

NEWEST_FORMAT = 1
MAX_BYTES = 64 << 20

Source = str | os.PathLike[str] | Mapping[str, Any]
_Amount = Annotated[float, pydantic.Field(ge=0, lt=1e30, strict=True)]


@dataclasses.dataclass(frozen=True)
class Figure:
    title: str
    unit: str
    value: float | None
    worse: int = 0  # 1 where a rise is for the worse, and -1 where a fall is. With 0 it only explains the others.


@dataclasses.dataclass(frozen=True)
class Breakdown:
    title: str
    unit: str
    parts: Iterable[tuple[object, str, float]]  # what it is known by in both reports, its name, and its amount


@dataclasses.dataclass(frozen=True)
class Report:
    command: str
    figures: dict[str, Figure]
    breakdowns: dict[str, Breakdown] = dataclasses.field(default_factory=dict)
    findings: dict[object, str] = dataclasses.field(default_factory=dict)
    setup: dict[str, object] = dataclasses.field(default_factory=dict)  # what should be alike for a fair comparison
    flaws: list[str] = dataclasses.field(default_factory=list)  # why its figures, however good, are not to be trusted


def _those_that_hold(flaws: Mapping[str, object]) -> list[str]:
    return [flaw for flaw, holds in flaws.items() if holds]


class _Place(pydantic.BaseModel):
    file: Annotated[str, pydantic.Field(pattern=r"^[^\x00]*$")]
    line: int
    source: str = ""


class _Line(_Place):
    called_from: _Place | None = None
    predicted_seconds: _Amount = 0
    launches: _Amount = 0
    bytes: _Amount = 0


class _Concern(_Place):
    kind: str
    effect: Literal[tuple(SECTIONS)] | None = None  # type: ignore[valid-type]

    def finding(self, effect: str) -> Finding:
        at = Place("at", vars(self))
        return Finding(self.kind, self.effect or effect, [at], at)


class _Race(pydantic.BaseModel):
    kind: str
    first: _Place
    second: _Place

    def finding(self) -> Finding:
        first, second = Place("first", vars(self.first)), Place("second", vars(self.second))
        return Finding(self.kind, "race", [first, second], second)


class _Part(pydantic.BaseModel):
    name: str
    predicted_seconds: _Amount


class _Stretch(pydantic.BaseModel):
    predicted_seconds: _Amount
    parts: list[_Part] = []


class _Steps(pydantic.BaseModel):
    count: int = 0
    steady: _Stretch | None = None


class _Process(pydantic.BaseModel):
    times_cut_short: bool = False


class _Warning(pydantic.BaseModel):
    name: str


class _Peak(pydantic.BaseModel):
    lines: list[_Line] = []


def _named(title: str, parts: Iterable[_Part]) -> Breakdown:
    return Breakdown(title, "seconds", [(part.name, part.name, part.predicted_seconds) for part in parts])


class _Document(pydantic.BaseModel):
    def report(self) -> Report:
        raise NotImplementedError


class _Run(_Document):
    predicted_seconds: _Amount
    predicted_range_seconds: list[_Amount] = []
    peak_memory_bytes: _Amount
    peak_reserved_bytes: _Amount | None = None
    device_busy_seconds: _Amount | None = None
    host_dispatch_seconds: _Amount | None = None
    host_stall_seconds: _Amount | None = None
    launches: _Amount | None = None
    steps: _Steps = _Steps()
    ops: list[_Part] = []
    lines: list[_Line] = []
    ranges: list[_Part] = []
    live_at_peak: _Peak | None = None
    races: list[_Race] = []
    errors: list[_Concern] = []
    warnings: list[_Concern] = []
    portability: list[_Concern] = []
    command: list[Any] = []
    exit_status: int = 0
    complete: bool = True
    processes: list[_Process] = []

    def _key(self, place: Json) -> object:
        """An edit moves lines, a second checkout moves files, and the script itself may be a renamed copy."""
        name = os.path.basename(place["file"])
        is_script = bool(self.command) and name == os.path.basename(str(self.command[0]))
        return "" if is_script else name, place["source"] or place["line"]

    def _by_line(self, title: str, unit: str, lines: Iterable[_Line], field: str) -> Breakdown:
        # By the user's line, since only one of two reports may go inside it.
        own = [(vars(line.called_from or line), getattr(line, field)) for line in lines]
        parts = [(self._key(place), f"{where(place)}  {place['source']}", amount) for place, amount in own]
        return Breakdown(title, unit, parts)

    def _findings(self) -> list[Finding]:
        found = [race.finding() for race in self.races] + [each.finding("error") for each in self.errors]
        return found + [each.finding("warning") for each in self.warnings + self.portability]

    def _described(self, finding: Finding) -> tuple[object, str]:
        places = [place.about for place in finding.places]
        text = f"{finding.kind}{' race' * finding.is_race} at {' and '.join(map(where, places))}"
        return (finding.kind, *map(self._key, places)), text

    def report(self) -> Report:
        step = self.steps.steady.predicted_seconds if self.steps.steady else None
        figures = {
            "predicted_seconds": Figure("predicted time", "seconds", self.predicted_seconds, worse=1),
            "step_seconds": Figure("predicted step", "seconds", step, worse=1),
            "peak_memory_bytes": Figure("peak memory", "bytes", self.peak_memory_bytes, worse=1),
            "peak_reserved_bytes": Figure("reserved memory", "bytes", self.peak_reserved_bytes),
            "device_busy_seconds": Figure("device busy", "seconds", self.device_busy_seconds),
            "host_dispatch_seconds": Figure("host dispatch", "seconds", self.host_dispatch_seconds),
            "host_stall_seconds": Figure("host waiting", "seconds", self.host_stall_seconds),
            "launches": Figure("launches", "count", self.launches),
        }
        live = self.live_at_peak.lines if self.live_at_peak else []
        breakdowns = {
            "lines": self._by_line("Device time by line", "seconds", self.lines, "predicted_seconds"),
            "launches": self._by_line("Launches by line", "count", self.lines, "launches"),
            "ops": _named("Device time by operator", self.ops),
            "ranges": _named("Time by range", self.ranges),
            "live_at_peak": self._by_line("Peak memory by line", "bytes", live, "bytes"),
        }
        findings = self._findings()
        flaws = {
            f"the program failed with exit status {self.exit_status}": self.exit_status,
            "the program has a race": self.races,
            "the program has an error": any(each.severity == "error" and not each.is_race for each in findings),
            "a part of the run was not checked": not self.complete,
            "the times of a killed process are cut short": any(each.times_cut_short for each in self.processes),
            "nothing ran on the npu device": self.launches == 0 and not self.exit_status,
        }
        model = "a later one" if self.predicted_range_seconds else "that of foothill 0.2"
        setup: dict[str, object] = {"optimizer steps": self.steps.count, "cost model": model}
        return Report("run", figures, breakdowns, dict(map(self._described, findings)), setup, _those_that_hold(flaws))


class _Estimate(_Document):
    prefill_seconds: _Amount
    decode_seconds: _Amount
    weight_bytes: _Amount
    kv_cache_bytes: _Amount = 0
    activation_bytes: _Amount = 0
    runtime_bytes: _Amount = 0
    fits: bool
    prefill: _Stretch | None = None
    decode: _Stretch | None = None

    def report(self) -> Report:
        memory = self.weight_bytes + self.kv_cache_bytes + self.activation_bytes + self.runtime_bytes
        figures = {
            "prefill_seconds": Figure("predicted prefill", "seconds", self.prefill_seconds, worse=1),
            "decode_seconds": Figure("predicted decode step", "seconds", self.decode_seconds, worse=1),
            "memory_bytes": Figure("memory of a device", "bytes", memory, worse=1),
            "weight_bytes": Figure("weights", "bytes", self.weight_bytes),
            "kv_cache_bytes": Figure("KV cache", "bytes", self.kv_cache_bytes),
        }
        phases = {"prefill": self.prefill, "decode": self.decode}
        breakdowns = {key: _named(f"{key.title()} by part", phase.parts) for key, phase in phases.items() if phase}
        return Report(
            "estimate", figures, breakdowns, flaws=_those_that_hold({"the model does not fit": not self.fits})
        )


class _Diffusion(_Document):
    total_seconds: _Amount
    step_seconds: _Amount
    weight_bytes: _Amount
    activation_bytes: _Amount
    cache_bytes: _Amount
    runtime_bytes: _Amount
    fits: bool
    one_pass: _Stretch = pydantic.Field(alias="pass")

    def report(self) -> Report:
        memory = self.weight_bytes + self.activation_bytes + self.cache_bytes + self.runtime_bytes
        figures = {
            "total_seconds": Figure("predicted time", "seconds", self.total_seconds, worse=1),
            "step_seconds": Figure("predicted step", "seconds", self.step_seconds),
            "memory_bytes": Figure("memory of a device", "bytes", memory, worse=1),
        }
        flaws = _those_that_hold({"the model does not fit": not self.fits})
        parts = {"pass": _named("A pass by part", self.one_pass.parts)}
        return Report("estimate DIFFUSERS_FOLDER", figures, parts, flaws=flaws)


class _Simulation(_Document):
    output_throughput: _Amount
    mean_ttft_ms: _Amount | None
    mean_tpot_ms: _Amount | None
    p99_ttft_ms: _Amount | None = None
    p99_tpot_ms: _Amount | None = None
    completed: _Amount
    failed: _Amount = 0
    warnings: list[_Warning] = []

    def report(self) -> Report:
        figures = {
            "output_throughput": Figure("predicted output", "tokens/s", self.output_throughput, worse=-1),
            "mean_ttft_ms": Figure("predicted mean TTFT", "ms", self.mean_ttft_ms, worse=1),
            "p99_ttft_ms": Figure("predicted p99 TTFT", "ms", self.p99_ttft_ms, worse=1),
            "mean_tpot_ms": Figure("predicted mean TPOT", "ms", self.mean_tpot_ms, worse=1),
            "p99_tpot_ms": Figure("predicted p99 TPOT", "ms", self.p99_tpot_ms, worse=1),
            "completed": Figure("completed requests", "count", self.completed),
            "failed": Figure("rejected requests", "count", self.failed, worse=1),
        }
        flaws = {
            "the server will not start": any(warning.name == "will_not_start" for warning in self.warnings),
            "no request completes": not self.completed,
        }
        return Report("simulate", figures, flaws=_those_that_hold(flaws))


# Each kind of document, by a key that no other has at its top.
_KINDS: dict[str, type[_Document]] = {
    "peak_memory_bytes": _Run,
    "prefill_seconds": _Estimate,
    "denoising_seconds": _Diffusion,
    "mean_ttft_ms": _Simulation,
}


def name_of(source: Source, otherwise: str) -> str:
    return otherwise if isinstance(source, Mapping) else os.fspath(source)


def read_report(source: Source, name: str) -> Report:
    document = dict(source) if isinstance(source, Mapping) else reading.read_json(name, MAX_BYTES)
    reading.check_format(name, document, NEWEST_FORMAT, "a report of foothill's")
    model = next((model for key, model in _KINDS.items() if key in document), None)
    if model is None:
        raise InputError(f"{name}: not what --json writes for run, estimate or simulate")
    report = reading.validate(model, document, name).report()
    device = document.get("device")
    chip = (
        {"device": device.get("name"), "device's figures": device} if isinstance(device, dict) else {"device": device}
    )
    given = {
        **chip,
        **{key: document.get(key) for key in ("model", "calibration", "values", "checked", "workload")},
        **report.setup,
    }
    return dataclasses.replace(report, setup={key: json.dumps(value, sort_keys=True) for key, value in given.items()})
