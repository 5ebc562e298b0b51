"""`foothill run`: runs a program on the virtual device, and reports."""

import contextlib
import dataclasses
import importlib.machinery
import importlib.util
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal

from foothill._calibration import store
from foothill._clock.keeper import kept_clock
from foothill._install import allocator, build, cache_hits, decision
from foothill._install.environment import ARITHMETIC, KEEP_GOING, NO_VALUES, machine_settings, skips_values
from foothill._io import progress, secrets, terminal
from foothill._io.documents import Report, json_text
from foothill._io.errors import BAD_INPUT, GATE_FAILED, InputError
from foothill._io.outputs import Destinations
from foothill._io.reading import Json
from foothill._io.writing import STANDARD_OUTPUT, Text
from foothill._processes import child, keeping, lineage
from foothill._report.processes import Family
from foothill._report.sarif import sarif
from foothill._report.summary import print_summary
from foothill._report.suppression import Suppressions
from foothill._report.trace import trace as trace_of
from foothill._run.outcome import Outcome
from foothill._run.sizing import Sizing


@dataclasses.dataclass(frozen=True)
class Job:
    target: str
    is_module: bool
    arguments: list[str]
    device: str | None
    calibration: str | None
    check: bool = True
    values: bool = True
    keep_going: bool = False
    arithmetic: str | None = None
    strict: bool = False
    outputs: dict[str, str | None] = dataclasses.field(default_factory=dict)  # by option
    clock: str | None = None
    cache_hits: str | None = None
    sizing: Sizing = dataclasses.field(default_factory=Sizing)


def _script(target: str) -> str:
    """A file, or else a command that a Python package has installed, such as torchrun."""
    if target == "-" or os.path.exists(target):
        return target
    if found := shutil.which(target, path=sysconfig.get_path("scripts")) or shutil.which(target):
        with open(found, "rb") as file:
            if re.match(rb"#!.*python|#!/bin/sh\n'''exec' ", file.read(1000)):
                return found
    raise InputError(f"{target}: no such script")


def _program(job: Job) -> list[str]:
    """As python takes it."""
    if not job.is_module:
        return [_script(job.target), *job.arguments]
    # Only the top package: finding anything below it would import it here.
    top = job.target.partition(".")[0]
    if not top or not (importlib.machinery.PathFinder.find_spec(top, [os.getcwd()]) or importlib.util.find_spec(top)):
        raise InputError(f"-m {job.target}: no such module")
    return ["-m", job.target, *job.arguments]


def _check_options(job: Job, has_values: bool) -> None:
    if job.clock not in (None, "real", "predicted"):
        raise InputError(f"--clock {job.clock}: must be real or predicted")
    if job.cache_hits is not None:
        cache_hits.parse(job.cache_hits)
        if has_values:
            raise InputError("--cache-hits needs --no-values; with values, the program decides for itself")


def vet(job: Job) -> None:
    """Raises what would keep it from starting."""
    _program(job)
    job.sizing.job(machine_settings(job.device, job.calibration).chip)


# Runs a command with an environment and a tag, and gives its exit status.
_Spawn = Callable[[list[str], dict[str, str], int], int]


def execute(job: Job, spawn: _Spawn) -> tuple[Outcome, list[str]]:
    """With the problems in writing its files."""
    costs = machine_settings(job.device, job.calibration).costs
    allocator.options()
    destinations = Destinations.checked(job.outputs, {} if job.is_module else {job.target: "the script"})
    program, ranks = _program(job), job.sizing.job(costs.chip)
    has_values = job.values and not skips_values() and ranks is None
    clock = job.clock or ("predicted" if ranks else "real")
    _check_options(job, has_values)
    suppressions = Suppressions.find([Path.cwd()] if job.is_module else [Path(job.target).parent, Path.cwd()])
    build.backend(retry=True)

    command = ["-m"] * job.is_module + [job.target, *job.arguments]
    variables = {
        "TILE_FWK_DEVICE_ID": os.environ.get("TILE_FWK_DEVICE_ID", "0"),  # tile programs refuse to start without it
        decision.VARIABLE: decision.FORCE,
        **store.environment(job.device, job.calibration),
        **({} if has_values else {NO_VALUES: "1", **keeping.environment(time.time_ns())}),
        cache_hits.VARIABLE: job.cache_hits or "",
        **({KEEP_GOING: "1"} if job.keep_going else {}),
        **({ARITHMETIC: job.arithmetic} if job.arithmetic else {}),
    }
    launcher = [sys.executable, "-m", "foothill._processes.launcher"] if ranks and ranks.live[1:] else []
    with contextlib.ExitStack() as stack:
        variables[decision.CLOCK] = stack.enter_context(kept_clock()) if clock == "predicted" else ""
        variables |= ranks.environment() if ranks else {}
        family = stack.enter_context(contextlib.closing(Family(job.check, True, variables)))
        status = spawn([*launcher, sys.executable, *program], {**os.environ, **family.variables}, family.tag)
        family.wait()
        about = {
            "command": secrets.in_words(command),
            "calibration": store.chosen(job.calibration),
            "exit_status": status,
            "checked": job.check,
            "values": has_values,
            "clock": clock,
            "ranks": job.sizing.ranks,
            "tokens_per_step": job.sizing.tokens_per_step,
            "cache_hits": job.cache_hits,
        }
        script = job.target if program[0] == job.target else None
        with progress.shown("making the report"):
            outcome = Outcome.of(family, costs, suppressions, about, script=script)
            writers: dict[str, Callable[[], Text]] = {
                "--json": lambda: json_text(outcome.report),
                "--html": outcome.page,
                "--trace": lambda: trace_of(outcome.records, outcome.report["device"]["name"]),
                "--sarif": lambda: sarif(outcome.findings, outcome.report["unchecked"]),
            }
            return outcome, destinations.write(writers)


def run_command(job: Job) -> int:
    """Returns the exit status, negative where a signal ended the program."""
    # Where a document goes to standard output, the program's own output must not mix with it.
    stdout = sys.stderr if STANDARD_OUTPUT in job.outputs.values() else None
    outcome, problems = execute(job, lambda command, environment, tag: child.run(command, environment, tag, stdout))
    print_summary(outcome.report, outcome.findings, traced=job.outputs.get("--trace") is not None)
    for problem in problems:
        terminal.tell(problem)
    is_whole = outcome.report["complete"] and not problems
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
    keep_going: bool = False,
    arithmetic: Literal["device", "cpu"] | None = None,
    clock: Literal["real", "predicted"] | None = None,
    cache_hits: str | None = None,
    ranks: int | None = None,
    live: Sequence[int] | None = None,
    stages: int | None = None,
    tokens_per_step: int | None = None,
    html: str | None = None,
    trace: str | None = None,
    sarif: str | None = None,
) -> Json:
    """Runs a program on virtual NPUs, in a process of its own. If it fails, the report's `exit_status` says so."""
    if isinstance(arguments, str):
        raise InputError("arguments must be a list, such as ['--epochs', '1']")
    outputs = {"--html": html, "--trace": trace, "--sarif": sarif}
    job = Job(
        script,
        module,
        list(map(str, arguments)),
        device,
        calibration,
        check,
        values,
        keep_going,
        arithmetic,
        False,
        outputs,
        clock,
        cache_hits,
        Sizing(ranks, None if live is None else ",".join(map(str, live)), stages, tokens_per_step),
    )
    outcome, problems = execute(job, _call)
    if problems:
        raise InputError("; ".join(problems))
    if "IPython" not in sys.modules:  # nothing will draw the timelines, and they are large
        outcome = dataclasses.replace(outcome, records=[])
    return Report(outcome.report, outcome.page)
