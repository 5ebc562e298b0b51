"""`foothill calibrate`, for serving: fits an engine's constants to each deployment that was measured."""

import collections
import dataclasses
import os
import statistics
from collections.abc import Mapping, Sequence

from foothill._calibration.store import SERVING
from foothill._io.errors import InputError
from foothill._io.reading import Json
from foothill._io.text import table
from foothill._io.units import counted
from foothill._serving import comparison, kept_runs
from foothill._serving.constants import BUILT_IN
from foothill._serving.fits import Fit, Subject, nearest_fit
from foothill._serving.fitting import Observation, fit_deployment
from foothill._serving.readers import static_files
from foothill._serving.readers.context import Context
from foothill._serving.runs import SCORED, ratios
from foothill._serving.summary import paragraph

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
    rates = [each.setup.settings.acceptance for each in observations if each.setup.settings.acceptance]
    longest = [each for each in rates if len(each) == max(map(len, rates))]
    fit = Fit(
        subject=subject,
        engine_version=observations[0].setup.settings.engine_version,
        runs=len(observations),
        constants=constants,
        acceptance=tuple(map(statistics.fmean, zip(*longest, strict=True))) or None,
        errors={name: after[name]["median_error"] for name in SCORED if after[name]["predicted_rows"]},
        evidence=kept_runs.evidence_of(observations),
    )
    return fit, {"before": before, "after": after}


def fit_with_earlier(
    new: Mapping[Subject, Sequence[Observation]], earlier: Sequence[Fit], kernels: str | None, folder: str
) -> dict[Subject, tuple[Fit, Json]]:
    """Each deployment's, on its new runs and those that were kept. Where none were, its fit is the starting point."""
    known, results = {fit.subject: fit for fit in earlier}, {}
    for subject, runs in new.items():
        evidence = known[subject].evidence if subject in known else None
        kept = kept_runs.observations_of(evidence, kernels, os.path.join(folder, SERVING)) if evidence else []
        starts = [fit for fit in earlier if not fit.runs or (fit.subject == subject and not fit.evidence)]
        results[subject] = fit_runs(subject, kept_runs.without_repeats([*kept, *runs]), starts)
    return results


def _observe(paths: Sequence[str], context: Context, notes: list[str]) -> dict[Subject, list[Observation]]:
    deployments = collections.defaultdict(list)
    for run in comparison.read_runs(paths, context):
        row = comparison.row_of(run)
        notes += run.notes()
        if run.setup and row["predicted"] and ratios(row["predicted"], run.measured):
            deployments[run.setup.simulator.subject(run.setup.settings)].append(Observation(run.setup, run.measured))
        else:
            notes.append(f"{run.file}: line {run.line}: {row.get('reason', 'has no TPOT, TTFT or throughput')}")
    return deployments


def calibrate(
    paths: Sequence[str], context: Context, earlier: Sequence[Fit], out: str, has_new_kernels: bool
) -> tuple[list[Fit], Json]:
    """All the fits that the folder `out` is then to have, and a report of those that are new."""
    notes = list(context.given.notes)
    profiled: dict[Subject, tuple[Fit, Json]] = {}
    for folder in filter(os.path.isdir, paths):
        fit, remarks = static_files.fit_folder(folder, context)
        profiled[fit.subject] = fit, {}
        notes += remarks
    deployments = _observe([path for path in paths if not os.path.isdir(path)], context, notes)
    if paths and not deployments and not profiled:
        raise InputError(f"no run can be used: {notes[-1]}")

    for fit in earlier:
        if fit.evidence and (has_new_kernels or fit.subject in profiled):
            deployments.setdefault(fit.subject, [])
        elif has_new_kernels and fit.subject.model and fit.subject not in {*deployments, *profiled}:
            raise InputError(
                f"--out {out}: its fit of {fit.subject} rests on the kernel times as they are; "
                "give that deployment's measurements again with the profile, or name another folder"
            )
    starts = [
        *(fit for fit, _ in profiled.values()),
        *(fit for fit in earlier if fit.runs or fit.subject not in profiled),
    ]
    results = profiled | fit_with_earlier(deployments, starts, context.calibration, out)
    report = {
        "deployments": [
            {**dataclasses.asdict(fit.subject), "runs": fit.runs, "constants": fit.constants.model_dump(), **errors}
            for fit, errors in results.values()
        ],
        "notes": list(dict.fromkeys(notes)),
    }
    return [*(fit for fit in earlier if fit.subject not in results), *(fit for fit, _ in results.values())], report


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
