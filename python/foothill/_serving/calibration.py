"""`foothill calibrate`, for serving: fits an engine's constants to each deployment that was measured."""

import collections
import dataclasses
import os
from collections.abc import Sequence

from foothill._errors import InputError
from foothill._files import Json
from foothill._serving import comparison, static_files
from foothill._serving.constants import BUILT_IN
from foothill._serving.context import Context
from foothill._serving.fits import Fit, Subject, nearest_fit, read_fits, write_fits
from foothill._serving.fitting import Observation, fit_deployment
from foothill._serving.runs import SCORED, ratios
from foothill._serving.summary import paragraph
from foothill._text import table
from foothill._units import counted

_MOST_FITTED = 40  # of one deployment; more add time and little else


def fit_runs(subject: Subject, observations: Sequence[Observation], earlier: Sequence[Fit] = ()) -> tuple[Fit, Json]:
    """The fit, and its errors on those runs before and after."""
    nearest = nearest_fit(earlier, subject)
    start = nearest.constants if nearest else BUILT_IN[subject.family]
    constants = fit_deployment(observations[:: -(-len(observations) // _MOST_FITTED)], start)
    before, after = (
        comparison.score([{"predicted": each.setup.predict(used), "measured": each.measured} for each in observations])
        for used in (start, constants)
    )
    version = observations[0].setup.settings.engine_version
    fit = Fit(subject=subject, engine_version=version, runs=len(observations), constants=constants)
    return fit, {"before": before, "after": after}


def calibrate(paths: Sequence[str], out: str, context: Context) -> Json:
    """Writes serving.json in the folder `out`."""
    read_fits(out)  # so that a file that must not be replaced is refused before the work
    notes = list(context.given.notes)
    profiled = []
    for folder in filter(os.path.isdir, paths):
        fit, remarks = static_files.fit_folder(folder, context)
        profiled.append(fit)
        notes += remarks

    deployments = collections.defaultdict(list)
    for run in comparison.read_runs([path for path in paths if not os.path.isdir(path)], context):
        row = comparison.row_of(run)
        if run.setup and row["predicted"] and ratios(row["predicted"], run.measured):
            deployments[run.setup.simulator.subject(run.setup.settings)].append(Observation(run.setup, run.measured))
            notes += filter(None, [run.note()])
        else:
            notes.append(f"{run.file}: line {run.line}: {row.get('reason', 'has no TPOT, TTFT or throughput')}")
    if not deployments and not profiled:
        raise InputError(f"no run can be used: {notes[-1]}")

    results: dict[Subject, tuple[Fit, Json]] = {fit.subject: (fit, {}) for fit in profiled}
    results |= {subject: fit_runs(subject, runs, profiled) for subject, runs in deployments.items()}
    write_fits(out, [fit for fit, _ in results.values()])
    return {
        "deployments": [
            {**dataclasses.asdict(fit.subject), "runs": fit.runs, "constants": fit.constants.model_dump(), **errors}
            for fit, errors in results.values()
        ],
        "notes": list(dict.fromkeys(notes)),
    }


def summary(document: Json) -> str:
    lines = []
    for each in document["deployments"]:
        subject = Subject(**{field.name: each[field.name] for field in dataclasses.fields(Subject)})
        if not each["runs"]:
            lines.append(f"{subject}: from its operators, {each['constants']['launch_seconds'] * 1e6:.1f} us a launch")
            continue
        errors = [
            [when, *(comparison.percent(each[when][name]["median_error"]) for name in SCORED)]
            for when in ("before", "after")
        ]
        lines += [
            f"{subject}: {counted(each['runs'], 'run')}",
            *table([["median error on them", *comparison.TITLES.values()], *errors]),
        ]
    return "\n".join([*lines, *(paragraph(f"Note: {note}") for note in document["notes"])])
