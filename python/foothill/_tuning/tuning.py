"""`foothill tune`: search, verify, search again."""

import dataclasses
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from typing_extensions import Unpack

from foothill import _files
from foothill._calibration import store
from foothill._errors import InputError
from foothill._serving.diagnosis import note
from foothill._serving.fits import Fit, read_fits, write_fits
from foothill._serving.options import Options
from foothill._tuning import result_table, verification
from foothill._tuning.answer import answer
from foothill._tuning.cluster import on_ray
from foothill._tuning.layouts import Layouts
from foothill._tuning.question import Question, read_question
from foothill._tuning.rig import Rig
from foothill._tuning.search import Result
from foothill._tuning.session import Session, progress_bar
from foothill._tuning.study import Study
from foothill._tuning.trial import Judge, Trial
from foothill._tuning.workers import on_threads

DEFAULT_TRIALS = 120
MOST_TRIALS = 10_000

Json = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class _Means:
    budget: int
    study: str | None
    jobs: int | None
    ray: str | None
    progress: bool


@dataclasses.dataclass(frozen=True)
class _Found:
    document: Json
    results: list[Result]
    study: Study


def tune(
    model: str | None = None,
    *,
    device: str | None = None,
    calibration: str | None = None,
    cards: int | None = None,
    fewest_cards: bool = False,
    ttft_ms: float | None = None,
    tpot_ms: float | None = None,
    statistic: str = "mean",
    vary: Mapping[str, Sequence[Any]] | None = None,
    split: bool = True,
    trials: int | None = None,
    config: str | None = None,
    study: str | None = None,
    jobs: int | None = None,
    ray: str | None = None,
    progress: bool = False,
    verify: int = 0,
    server_command: str | None = None,
    server_url: str | None = None,
    benchmark_command: str | None = None,
    start_timeout: float | None = None,
    load_timeout: float | None = None,
    save_calibration: str | None = None,
    csv: str | None = None,
    **options: Unpack[Options],
) -> Json:
    """Finds the settings with the most throughput within the bounds. Trials are kept only if `study` names a file."""
    for flag, count, least in (("--trials", trials, 1), ("--jobs", jobs, 1), ("--verify", verify, 0)):
        if count is not None and not least <= count <= MOST_TRIALS:
            raise InputError(f"{flag} {count}: must be from {least} to {MOST_TRIALS:,}")
    if not verify and any((server_command, server_url, benchmark_command, save_calibration)):
        raise InputError("--server-command, --server-url, --benchmark-command and --save-calibration need --verify N")
    question = read_question(
        model,
        options,
        device=device,
        calibration=calibration,
        cards=cards,
        fewest_cards=fewest_cards,
        bounds={"ttft_ms": ttft_ms, "tpot_ms": tpot_ms, "statistic": statistic},
        vary=vary or {},
        may_split=split,
        config=config,
    )
    vendor = question.vendor
    table = None if csv is None else result_table.destination(csv)
    if save_calibration is not None:
        _files.check_folder(save_calibration, "--save-calibration")
        read_fits(save_calibration)
    rig = Rig.of(server_command, benchmark_command, server_url, start_timeout, load_timeout, vendor)

    means = _Means(trials or max(DEFAULT_TRIALS, vendor.trials() if vendor else 0), study, jobs, ray, progress)
    found = _search(question, means)
    checks: Json = {"verification": [], "recalibration": None}
    if verify:
        found, checks = _verified(question, means, found, rig, verify, save_calibration)
    if table is not None:
        result_table.write(
            table, found.results, question.goal, vendor.fitness if vendor else None, isinstance(question.space, Layouts)
        )
    return found.document | checks


def _search(question: Question, means: _Means) -> _Found:
    judge, vendor = Judge(question.simulator, question.goal), question.vendor

    def guide(trial: Trial) -> float:
        return -result_table.fitness_of(trial, vendor.fitness) if vendor else trial.merit

    study = Study(means.study, question.identity())
    pool = on_ray(judge, question.calibration, means.ray) if means.ray else on_threads(judge, means.jobs)
    with pool as workers, progress_bar(means.progress) as bar:
        session = Session(workers, study, bar, means.budget, question.goal.load.seed, guide)
        fewer: list[Result] = []
        if not isinstance(question.space, Layouts):
            results = session.search(question.space)
        elif question.wants_fewest_cards:
            results, fewer = session.fewest_cards(question.space, question.cards or 1)
        else:
            results = session.search(question.space.space(question.cards or 1))
    if not any(result.trial.best for result in results):
        raise InputError(f"no setting can serve this workload: {results[-1].trial.error}")
    document = answer(question, judge, results, fewer)
    document["resumed_trials"] = max(0, len(document["trials"]) - session.simulated)
    return _Found(document, [*fewer, *results], study)


def _verified(
    question: Question, means: _Means, found: _Found, rig: Rig, count: int, folder: str | None
) -> tuple[_Found, Json]:
    def announce(text: str) -> None:
        if means.progress:
            print(text, file=sys.stderr)

    outcome = verification.verify(
        found.results, count, rig=rig, question=question, study=found.study, announce=announce
    )
    applies = rig.applies(found.results[0].candidate)
    if outcome.fits:
        if folder is not None:
            _save(folder, outcome.fits, question.calibration)
        # These are the only fits of their engine now, so every layout is ranked with the same constants.
        found = _search(
            dataclasses.replace(question, simulator=dataclasses.replace(question.simulator, fits=outcome.fits)), means
        )
    if not applies:
        text = "--server-command names no setting, so every real trial ran the same server; put {arguments} in it."
        found.document["warnings"].append(note("settings_unused", text))
    return found, {"verification": outcome.checks, "recalibration": outcome.errors}


def _save(folder: str, fits: Sequence[Fit], calibration: str | None) -> None:
    """With the kernel times that the fits rest on."""
    write_fits(folder, fits)
    if calibration is not None and (kernels := store.load(calibration)) and not Path(folder, store.KERNELS).exists():
        store.save(kernels, folder)
