"""`foothill sweep`: runs a training script once for each recipe, and ranks them."""

import functools
import itertools
import math
import os
import re
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from typing import IO

from foothill._io import progress, secrets
from foothill._io.errors import InputError
from foothill._io.reading import Json
from foothill._io.units import counted, duration, figure, percent, size
from foothill._processes import child
from foothill._report.places import where
from foothill._run.job import Job, execute, vet
from foothill._run.outcome import Outcome
from foothill._run.sizing import Sizing

FORMAT = 1
MOST_RECIPES = 1000
_TAIL_BYTES = 1 << 14

Recipe = dict[str, str]


def _recipes(vary: Mapping[str, Sequence[object]], texts: Sequence[str]) -> list[Recipe]:
    if not vary:
        raise InputError("give --vary NAME=V,V at least once")
    for name, values in vary.items():
        if not re.fullmatch(r"[\w.-]+", name) or isinstance(values, str) or not any(map(str, values)):
            raise InputError(f"--vary {name}: must be a name and its values, as in tp=2,4,8")
        if not any(f"{{{name}}}" in text for text in texts):
            raise InputError(f"--vary {name}: no argument has {{{name}}}")
    if (count := math.prod(map(len, vary.values()))) > MOST_RECIPES:
        raise InputError(f"--vary gives {count:,} recipes, and at most {MOST_RECIPES:,} are run")
    each = (dict.fromkeys(map(str, values)) for values in vary.values())
    return [dict(zip(vary, chosen, strict=True)) for chosen in itertools.product(*each)]


def _filled(text: str, recipe: Recipe) -> str:
    return re.sub(r"\{([\w.-]+)\}", lambda found: recipe.get(found[1], found[0]), text)


def _job(recipe: Recipe, words: Sequence[str], is_module: bool, options: Mapping[str, str]) -> Job:
    given = {name: _filled(text, recipe) for name, text in options.items()}

    def number(name: str) -> int | None:
        if name in given and not (given[name].isdecimal() and len(given[name]) < 19):
            raise InputError(f"--{name.replace('_', '-')} {given[name]}: must be a whole number")
        return int(given[name]) if name in given else None

    target, *arguments = (_filled(word, recipe) for word in words)
    sizing = Sizing(number("ranks"), given.get("live"), number("stages"), number("tokens_per_step"))
    return Job(target, is_module, arguments, given.get("device"), given.get("calibration"), values=False, sizing=sizing)


def _quietly(log: IO[bytes], command: list[str], environment: dict[str, str], tag: int) -> int:
    return subprocess.call(
        command, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log, preexec_fn=child.joining(tag)
    )


def _last_words(log: IO[bytes]) -> str:
    log.seek(max(0, os.fstat(log.fileno()).st_size - _TAIL_BYTES))
    lines = [line for line in log.read().decode(errors="replace").splitlines() if line.strip()]
    errors = [found[0] for line in lines if (found := re.search(r"\b[\w.]*(Error|Exception|error): .*", line))]
    return secrets.in_text((errors[:1] or lines[-1:] or ["it printed nothing"])[0])[:200]


def _problem(outcome: Outcome, log: IO[bytes]) -> str | None:
    report, job = outcome.report, outcome.report["training"]
    if job and job["fits"] is False:
        return f"does not fit, by {'at least ' * bool(report['exit_status'])}{size(-job['headroom_bytes'])}"
    if job and job["lacks_stage"]:
        return "a pipeline stage did not run; give --stages"
    if report["exit_status"]:
        return f"failed: {_last_words(log)}"
    if errors := outcome.findings.with_severity("error"):
        return f"{errors[0].kind} at {where(errors[0].at.about)}"
    if not report["complete"]:
        return f"not checked: {report['unchecked'][0]}"
    return None if job and job["step_seconds"] else "made no optimizer step"


def _try(recipe: Recipe, job: Job) -> Json:
    row = {"values": recipe, "command": secrets.in_words([job.target, *job.arguments])}
    with tempfile.TemporaryFile() as log:
        try:
            outcome, _ = execute(job, functools.partial(_quietly, log))
        except InputError as error:
            return row | {"device": None, "problem": str(error), "training": None}
        report = outcome.report
        return row | {
            "device": report["device"]["name"],
            "problem": _problem(outcome, log),
            "training": report["training"],
        }


def _check_any(jobs: Sequence[Job]) -> None:
    """A recipe may be impossible, as 3 stages of 8 ranks are. If all are, the command is wrong."""
    errors = []
    for job in jobs:
        try:
            return vet(job)
        except InputError as error:
            errors.append(error)
    raise errors[0]


def sweep(
    script: str,
    arguments: Sequence[str] = (),
    *,
    vary: Mapping[str, Sequence[object]],
    module: bool = False,
    ranks: int | str | None = None,
    live: str | None = None,
    stages: int | str | None = None,
    tokens_per_step: int | str | None = None,
    device: str | None = None,
    calibration: str | None = None,
) -> Json:
    """Runs a training script without values, with each value in place of `{NAME}`. The best run comes first."""
    if isinstance(arguments, str):
        raise InputError("arguments must be a list, such as ['--tp', '{tp}']")
    named = {"ranks": ranks, "live": live, "stages": stages, "tokens_per_step": tokens_per_step}
    named |= {"device": device, "calibration": calibration}
    options, words = (
        {name: str(text) for name, text in named.items() if text is not None},
        [script, *map(str, arguments)],
    )
    recipes = _recipes(vary, [*words, *options.values()])
    jobs = [_job(recipe, words, module, options) for recipe in recipes]
    _check_any(jobs)
    runs: list[Json] = []
    with progress.shown("sweeping"):
        for recipe, job in zip(recipes, jobs, strict=True):
            progress.report(len(runs) / len(jobs), f"running {_title(recipe)}")
            runs.append(_try(recipe, job))
    sound = [run for run in runs if run["problem"] is None]
    by_tokens = all(run["training"]["tokens_per_second_per_device"] for run in sound)
    key = "tokens_per_second_per_device" if by_tokens else "step_seconds"
    sound.sort(key=lambda run: run["training"][key], reverse=by_tokens)
    best = sound[0]["values"] if sound else None
    rest = [run for run in runs if run["problem"]]
    return {"format": FORMAT, "kind": "sweep", "ranked_by": key, "best": best, "runs": sound + rest}


def _title(recipe: Recipe) -> str:
    return " ".join(f"{name}={value}" for name, value in recipe.items())


def _cells(job: Json) -> list[str]:
    return [
        figure(job["tokens_per_second_per_device"]),
        duration(job["step_seconds"]),
        percent(job["mfu"]) if job["mfu"] else "-",
        duration(job["exposed_communication_seconds"]),
        duration(job["bubble_seconds"]) if job["bubble_seconds"] else "-",
        size(job["headroom_bytes"]),
    ]


def summary(found: Json) -> str:
    runs = found["runs"]
    sound = [run for run in runs if run["problem"] is None]
    width = max(len("recipe"), *(len(_title(run["values"])) for run in runs))
    head = ["tokens/s/device", "step", "MFU", "exposed", "bubble", "headroom"]
    table = [("recipe", head), *((_title(run["values"]), _cells(run["training"])) for run in sound)] if sound else []
    widths = [max(map(len, column)) for column in zip(*(cells for _, cells in table), strict=True)]
    by = "step time, as not all have a count of tokens" if found["ranked_by"] == "step_seconds" else "throughput"
    lines = [f"{len(sound)} of {counted(len(runs), 'recipe')} ran and fit, ranked by predicted {by}"]
    lines += ["  ".join([title.ljust(width), *map(str.rjust, cells, widths)]) for title, cells in table]
    lines += [f"{_title(run['values']):<{width}}  {run['problem']}" for run in runs if run["problem"]]
    if sound:
        low, high = (each / sound[0]["training"]["step_seconds"] for each in sound[0]["training"]["step_range_seconds"])
        lines.append(
            f"the best step is likely {low:.2f} to {high:.2f} times the predicted; try close recipes on a device"
        )
    return "\n".join(lines)
