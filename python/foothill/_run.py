"""`foothill run`: runs a program on the virtual device, and reports."""

import dataclasses
import importlib.machinery
import importlib.util
import json
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from foothill import _build, _child, _environment, _files, _switch
from foothill._calibration import store
from foothill._errors import BAD_INPUT, GATE_FAILED, InputError
from foothill._recording import Recording
from foothill._report import compiled, tiles
from foothill._report.document import document
from foothill._report.findings import Findings
from foothill._report.record import Json, Record
from foothill._report.sarif import sarif
from foothill._report.summary import print_summary
from foothill._report.suppression import Suppressions
from foothill._report.trace import chrome_trace


@dataclasses.dataclass(frozen=True)
class Job:
    target: str
    is_module: bool
    arguments: list[str]
    device: str | None
    calibration: str | None
    check: bool
    values: bool
    strict: bool
    outputs: dict[str, str]  # destinations, by option


def _check_target(job: Job) -> None:
    if not job.is_module:
        if job.target != "-" and not os.path.exists(job.target):
            raise InputError(f"{job.target}: no such script")
        return
    # Only the top package: finding anything below it would import it here.
    top = job.target.partition(".")[0]
    if not top or not (importlib.machinery.PathFinder.find_spec(top, [os.getcwd()]) or importlib.util.find_spec(top)):
        raise InputError(f"-m {job.target}: no such module")


@dataclasses.dataclass(frozen=True)
class _Outcome:
    status: int
    records: list[Record]  # of the processes that used the device
    schedules: list[Json]  # of tile kernels
    compiled: list[Json]  # what was done to each graph
    complete: bool  # whether every process that began its record could finish it


def _execute(job: Job, command: list[str]) -> _Outcome:
    with tempfile.TemporaryDirectory(prefix="foothill-", ignore_cleanup_errors=True) as folder:
        environment = {
            "TILE_FWK_DEVICE_ID": "0",  # tile programs refuse to start without it
            **os.environ,
            **Recording(folder, job.check, trace=True).environment(),
            _switch.VARIABLE: _switch.FORCE,
            **store.environment(job.device, job.calibration),
            **({} if job.values else {_environment.NO_VALUES: "1"}),
        }
        # Where a document goes to standard output, the program's own output must not mix with it.
        stdout = sys.stderr if _files.STANDARD_OUTPUT in job.outputs.values() else None
        status = _child.run([sys.executable, *command], environment, stdout)
        records = [Record.read(path) for path in sorted(Path(folder).glob("*.json"))]
        # Not in the order of starting, which for processes side by side differs from run to run.
        used = sorted((record for record in records if record.data["used"]), key=Record.order)
        complete = not any(Path(folder).glob("*.json.draft"))
        return _Outcome(status, used, tiles.read_schedules(Path(folder)), compiled.read(Path(folder)), complete)


def _page(report: Json, outcome: _Outcome) -> str:
    from foothill._pages import page  # slow to import

    return page("run", {**report, "records": outcome.records, "schedules": outcome.schedules})


def run(job: Job) -> int:
    """Returns the exit status, negative where a signal ended the program."""
    costs = _environment.machine_settings(job.device, job.calibration).costs
    _check_target(job)
    _files.check_apart(job.outputs, {} if job.is_module else {job.target: "the script"})
    suppressions = Suppressions.find([Path.cwd()] if job.is_module else [Path(job.target).parent, Path.cwd()])
    _switch.force()
    _build.backend(retry=True)

    command = ["-m"] * job.is_module + [job.target, *job.arguments]
    outcome = _execute(job, command)
    status, records = outcome.status, outcome.records
    findings = Findings.of(records, suppressions)
    about = {
        "command": command,
        "calibration": store.chosen(job.calibration),
        "exit_status": status,
        "checked": job.check,
        "values": job.values and not _environment.skips_values(),
        "tile_kernels": [tiles.figures(schedule) for schedule in outcome.schedules],
        "compiled": outcome.compiled,
    }
    report = document(records, findings, costs, about)
    print_summary(report, traced="--trace" in job.outputs)
    if not outcome.complete:  # a report that lacks a process would pass for a clean and quick one
        advice = f"make room in {tempfile.gettempdir()}, or set TMPDIR"
        print(f"foothill: a process could not save its record, so no file is written; {advice}", file=sys.stderr)
        return status or BAD_INPUT

    writers: dict[str, Callable[[], str]] = {
        "--json": lambda: json.dumps(report, indent=2) + "\n",
        "--html": lambda: _page(report, outcome),
        "--trace": lambda: chrome_trace(records, costs.chip.name),
        "--sarif": lambda: sarif(findings),
    }
    unwritten = False
    for option, destination in job.outputs.items():
        try:
            _files.write_text(destination, writers[option]())
        except InputError as error:  # the others may still succeed, and the run was long
            print(f"foothill: {option} {error}", file=sys.stderr)
            unwritten = True
    return status or (GATE_FAILED if findings.failing(job.strict) else BAD_INPUT if unwritten else 0)
