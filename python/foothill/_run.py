"""`foothill run`: runs a program on the virtual device, and reports."""

import dataclasses
import importlib.machinery
import importlib.util
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from foothill import _build, _child, _environment, _files, _switch
from foothill._calibration import store
from foothill._errors import BAD_INPUT, GATE_FAILED, InputError
from foothill._files import Json
from foothill._recording import Recording
from foothill._report import compiled, tiles
from foothill._report.document import document
from foothill._report.findings import Findings
from foothill._report.record import Record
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
    report: Json
    findings: Findings
    records: list[Record]  # of the processes that used the device
    schedules: list[Json]  # of tile kernels
    complete: bool  # whether every process that began its record could finish it


# Runs a command in an environment, and gives its exit status.
_Spawn = Callable[[list[str], dict[str, str]], int]


def _execute(job: Job, spawn: _Spawn) -> _Outcome:
    costs = _environment.machine_settings(job.device, job.calibration).costs
    _check_target(job)
    _files.check_apart(job.outputs, {} if job.is_module else {job.target: "the script"})
    suppressions = Suppressions.find([Path.cwd()] if job.is_module else [Path(job.target).parent, Path.cwd()])
    _build.backend(retry=True)

    command = ["-m"] * job.is_module + [job.target, *job.arguments]
    with tempfile.TemporaryDirectory(prefix="foothill-", ignore_cleanup_errors=True) as name:
        environment = {
            "TILE_FWK_DEVICE_ID": "0",  # tile programs refuse to start without it
            **os.environ,
            **Recording(name, job.check, trace=True).environment(),
            _switch.VARIABLE: _switch.FORCE,
            **store.environment(job.device, job.calibration),
            **({} if job.values else {_environment.NO_VALUES: "1"}),
        }
        status, folder = spawn([sys.executable, *command], environment), Path(name)
        every = [Record.read(path) for path in sorted(folder.glob("*.json"))]
        complete = not any(folder.glob("*.json.draft"))
        schedules, graphs = tiles.read_schedules(folder), compiled.read(folder)

    # Not in the order of starting, which for processes side by side differs from run to run.
    records = sorted((record for record in every if record.data["used"]), key=Record.order)
    findings = Findings.of(records, suppressions)
    about = {
        "command": command,
        "calibration": store.chosen(job.calibration),
        "exit_status": status,
        "checked": job.check,
        "values": job.values and not _environment.skips_values(),
        "tile_kernels": [tiles.figures(schedule) for schedule in schedules],
        "compiled": graphs,
    }
    return _Outcome(document(records, findings, costs, about), findings, records, schedules, complete)


def _page(outcome: _Outcome) -> str:
    from foothill._pages import page  # slow to import

    return page("run", {**outcome.report, "records": outcome.records, "schedules": outcome.schedules})


_WRITERS: dict[str, Callable[[_Outcome], str]] = {
    "--json": lambda outcome: json.dumps(outcome.report, indent=2) + "\n",
    "--html": _page,
    "--trace": lambda outcome: chrome_trace(outcome.records, outcome.report["device"]["name"]),
    "--sarif": lambda outcome: sarif(outcome.findings),
}


def _write(job: Job, outcome: _Outcome) -> Iterator[str]:
    """Yields what went wrong. After one file fails the others may still succeed, and the run was long."""
    if not outcome.complete:  # a report that lacks a process would pass for a clean and quick one
        advice = f"make room in {tempfile.gettempdir()}, or set TMPDIR"
        yield f"a process could not save its record, so no file is written; {advice}"
        return
    for option, destination in job.outputs.items():
        try:
            _files.write_text(destination, _WRITERS[option](outcome))
        except InputError as error:
            yield f"{option} {error}"


def run_command(job: Job) -> int:
    """Returns the exit status, negative where a signal ended the program."""
    # Where a document goes to standard output, the program's own output must not mix with it.
    stdout = sys.stderr if _files.STANDARD_OUTPUT in job.outputs.values() else None
    outcome = _execute(job, lambda command, environment: _child.run(command, environment, stdout))
    print_summary(outcome.report, traced="--trace" in job.outputs)
    problems = list(_write(job, outcome))
    for problem in problems:
        print(f"foothill: {problem}", file=sys.stderr)
    failed = outcome.findings.failing(job.strict)
    return int(outcome.report["exit_status"]) or (GATE_FAILED if failed else BAD_INPUT if problems else 0)


def run(
    script: str,
    arguments: Sequence[str] = (),
    *,
    module: bool = False,
    device: str | None = None,
    calibration: str | None = None,
    check: bool = True,
    values: bool = True,
    html: str | None = None,
    trace: str | None = None,
    sarif: str | None = None,
) -> Json:
    """Runs a program on virtual NPUs, in a process of its own. If it fails, the report's `exit_status` says so."""
    if isinstance(arguments, str):
        raise InputError("arguments must be a list, such as ['--epochs', '1']")
    given = {"--html": html, "--trace": trace, "--sarif": sarif}
    outputs = {option: destination for option, destination in given.items() if destination is not None}
    job = Job(script, module, list(map(str, arguments)), device, calibration, check, values, False, outputs)
    outcome = _execute(job, lambda command, environment: subprocess.call(command, env=environment))
    if problems := list(_write(job, outcome)):
        raise InputError("; ".join(problems))
    return outcome.report
