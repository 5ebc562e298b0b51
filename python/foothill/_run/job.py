"""`foothill run`: runs a program on the virtual device, and reports."""

import contextlib
import dataclasses
import importlib.machinery
import importlib.util
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from foothill._calibration import store
from foothill._install import build, decision
from foothill._install.environment import NO_VALUES, machine_settings, skips_values
from foothill._io import secrets, terminal
from foothill._io.errors import BAD_INPUT, GATE_FAILED, InputError
from foothill._io.outputs import Destinations
from foothill._io.reading import Json
from foothill._io.writing import STANDARD_OUTPUT
from foothill._processes import child, keeping, lineage
from foothill._report import compiled, tiles
from foothill._report.document import document
from foothill._report.findings import Findings
from foothill._report.processes import Family
from foothill._report.record import Record
from foothill._report.sarif import sarif
from foothill._report.summary import print_summary
from foothill._report.suppression import Suppressions
from foothill._report.trace import trace as trace_of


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
    outputs: dict[str, str | None]  # by option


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
    problems: list[str]  # with writing its files


# Runs a command with an environment and a tag, and gives its exit status.
_Spawn = Callable[[list[str], dict[str, str], int], int]


def _execute(job: Job, spawn: _Spawn) -> _Outcome:
    costs = machine_settings(job.device, job.calibration).costs
    destinations = Destinations.checked(job.outputs, {} if job.is_module else {job.target: "the script"})
    _check_target(job)
    suppressions = Suppressions.find([Path.cwd()] if job.is_module else [Path(job.target).parent, Path.cwd()])
    build.backend(retry=True)

    command = ["-m"] * job.is_module + [job.target, *job.arguments]
    has_values = job.values and not skips_values()
    variables = {
        "TILE_FWK_DEVICE_ID": os.environ.get("TILE_FWK_DEVICE_ID", "0"),  # tile programs refuse to start without it
        decision.VARIABLE: decision.FORCE,
        **store.environment(job.device, job.calibration),
        **({} if has_values else {NO_VALUES: "1", **keeping.environment(time.time_ns())}),
    }
    with contextlib.closing(Family(job.check, True, variables)) as family:
        status = spawn([sys.executable, *command], {**os.environ, **family.variables}, family.tag)
        family.wait()
        # Not in the order of starting, which for processes side by side differs from run to run.
        records = sorted(family.records(), key=Record.order)
        gaps, remarks = family.account(records)
        schedules, graphs = tiles.read_schedules(family.folder), compiled.read(family.folder)

    findings = Findings.of(records, suppressions)
    about = {
        "command": secrets.in_words(command),
        "calibration": store.chosen(job.calibration),
        "exit_status": status,
        "checked": job.check,
        "complete": not gaps,
        "unchecked": gaps,
        "remarks": remarks,
        "values": has_values,
        "tile_kernels": [tiles.figures(schedule) for schedule in schedules],
        "compiled": graphs,
    }
    report = document(records, findings, costs, about)
    writers = {
        "--json": lambda: json.dumps(report, indent=2) + "\n",
        "--html": lambda: _page({**report, "findings": findings, "records": records, "schedules": schedules}),
        "--trace": lambda: trace_of(records, report["device"]["name"]),
        "--sarif": lambda: sarif(findings, gaps),
    }
    return _Outcome(report, findings, destinations.write(writers))


def _page(report: Json) -> str:
    from foothill._pages import page  # slow to import

    return page("run", report)


def run_command(job: Job) -> int:
    """Returns the exit status, negative where a signal ended the program."""
    # Where a document goes to standard output, the program's own output must not mix with it.
    stdout = sys.stderr if STANDARD_OUTPUT in job.outputs.values() else None
    outcome = _execute(job, lambda command, environment, tag: child.run(command, environment, tag, stdout))
    print_summary(outcome.report, outcome.findings, traced=job.outputs.get("--trace") is not None)
    for problem in outcome.problems:
        terminal.tell(problem)
    is_whole = outcome.report["complete"] and not outcome.problems
    failed = outcome.findings.failing(job.strict)
    return int(outcome.report["exit_status"]) or (GATE_FAILED if failed else 0 if is_whole else BAD_INPUT)


def _call(command: list[str], environment: dict[str, str], tag: int) -> int:
    return subprocess.call(command, env=environment, preexec_fn=lambda: lineage.carry(tag))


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
    outputs = {"--html": html, "--trace": trace, "--sarif": sarif}
    job = Job(script, module, list(map(str, arguments)), device, calibration, check, values, False, outputs)
    outcome = _execute(job, _call)
    if outcome.problems:
        raise InputError("; ".join(outcome.problems))
    return outcome.report
