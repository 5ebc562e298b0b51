"""`foothill tune`: search, verify, search again."""

import contextlib
import dataclasses
import functools
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from foothill._calibration import store
from foothill._io import terminal, writing
from foothill._io.errors import InputError
from foothill._io.progress import shown
from foothill._io.reading import Json
from foothill._serving.calibration import fit_with_earlier
from foothill._serving.diagnosis import note
from foothill._serving.fits import read_fits, text_of
from foothill._serving.kept_runs import evidence_of
from foothill._serving.settings import MOST_CARDS
from foothill._tuning import result_table, verification
from foothill._tuning.answer import answer
from foothill._tuning.both_pools import Side, joined
from foothill._tuning.cluster import on_ray
from foothill._tuning.entries import trial_entries
from foothill._tuning.layouts import Layouts
from foothill._tuning.question import Question, read_question
from foothill._tuning.rig import Rig
from foothill._tuning.search import Result, best_by_kind, distinct_best
from foothill._tuning.session import Session
from foothill._tuning.space import Space
from foothill._tuning.study import Study
from foothill._tuning.trial import Judge, Trial
from foothill._tuning.virtual_rig import VirtualRig
from foothill._tuning.workers import on_threads

DEFAULT_TRIALS = 120
MOST_TRIALS = 10_000
_FINALISTS = 6


@dataclasses.dataclass(frozen=True)
class _Means:
    budget: int
    study: str | None
    jobs: int | None
    ray: str | None
    progress: bool

    def announce(self, text: str) -> None:
        if self.progress:
            terminal.show(text, sys.stderr)


@dataclasses.dataclass(frozen=True)
class _Found:
    results: list[Result]
    on_fewer_cards: list[Result]
    study: Study
    resumed: int
    screened: Sequence[Result] = ()  # on a part of the workload


def tune(
    model: str | None = None,
    *,
    device: str | None = None,
    calibration: str | None = None,
    cards: int | None = None,
    prefill_cards: int | None = None,
    fewest_cards: bool = False,
    ttft_ms: float | None = None,
    tpot_ms: float | None = None,
    statistic: str = "mean",
    vary: Mapping[str, Sequence[Any]] | None = None,
    split: bool = True,
    trials: int | None = None,
    config: str | Sequence[str] | None = None,
    benchmark: str | None = None,
    resume: str | None = None,
    study: str | None = None,
    jobs: int | None = None,
    ray: str | None = None,
    progress: bool = False,
    verify: int = 0,
    vllm: str | None = None,
    server_command: str | None = None,
    server_url: str | None = None,
    benchmark_command: str | None = None,
    start_timeout: float | None = None,
    load_timeout: float | None = None,
    save_calibration: str | None = None,
    csv: str | None = None,
    **options: Any,
) -> Json:
    """Finds the settings with the most throughput within the bounds. Trials are kept only if `study` names a file."""
    for flag, count, least in (("--trials", trials, 1), ("--jobs", jobs, 1), ("--verify", verify, 0)):
        if count is not None and not least <= count <= MOST_TRIALS:
            raise InputError(f"{flag} {count}: must be from {least} to {MOST_TRIALS:,}")
    if not verify and any((server_command, server_url, benchmark_command, save_calibration)):
        raise InputError("--server-command, --server-url, --benchmark-command and --save-calibration need --verify N")
    if vllm is not None and (not verify or save_calibration):
        raise InputError("--vllm needs --verify N, and measures nothing that --save-calibration could keep")
    ask = functools.partial(
        read_question,
        model,
        device=device,
        calibration=calibration,
        fewest_cards=fewest_cards,
        vary=vary or {},
        may_split=split,
        config=config,
        benchmark=benchmark,
        resume=resume,
    )
    bounds = {"ttft_ms": ttft_ms, "tpot_ms": tpot_ms, "statistic": statistic}
    if prefill_cards is not None:
        if cards is None or any((fewest_cards, config, verify, csv, options.get("role"))):
            raise InputError(
                "--prefill-cards needs --cards, and no --fewest-cards, --config, --verify, --csv or --role"
            )
        if not 1 <= prefill_cards <= MOST_CARDS:
            raise InputError(f"--prefill-cards {prefill_cards}: must be from 1 to {MOST_CARDS:,}")
        prefill = ask(options | {"role": "prefill"}, cards=prefill_cards, bounds=bounds | {"tpot_ms": None})
        decode = ask(options | {"role": "decode"}, cards=cards, bounds=bounds | {"ttft_ms": None})
        return _both_pools(prefill, decode, _Means(trials or DEFAULT_TRIALS, study, jobs, ray, progress))
    question = ask(options, cards=cards, bounds=bounds)
    if verify and question.given.values.get("role"):
        raise InputError("--verify: a real pool does not serve alone, so leave out --role")
    vendor = question.vendor
    if csv is not None:
        result_table.check(csv)
    if save_calibration is not None:
        writing.check_folder(save_calibration, "--save-calibration")
        read_fits(save_calibration)
        _kernels_for(save_calibration, question.calibration)
    rig = Rig.of(server_command, benchmark_command, server_url, start_timeout, load_timeout, vendor)
    if vllm is not None:
        if question.given.values.get("engine") == "mindie":
            raise InputError("--vllm: MindIE cannot run on the virtual NPU")
        rig = VirtualRig.around(rig, vllm, device, question.calibration)

    if verify and rig.starts_one_server and isinstance(question.space, Layouts):
        question = dataclasses.replace(question, space=dataclasses.replace(question.space, may_split=False))

    means = _Means(trials or max(DEFAULT_TRIALS, vendor.trials() if vendor else 0), study, jobs, ray, progress)
    found, document = _search(question, means, verify)
    document |= {"verification": [], "recalibration": None}
    if verify:
        outcome = verification.verify(found.results, verify, rig, question, found.study, means.announce)
        if outcome.fits:
            if save_calibration is not None:
                _save(save_calibration, outcome, question.calibration)
            # These are now the only fits, so every layout is ranked with the same constants.
            simulator = dataclasses.replace(question.simulator, fits=outcome.fits)
            found, document = _search(dataclasses.replace(question, simulator=simulator), means)
        document |= {"verification": outcome.checks, "recalibration": outcome.errors}
        if not rig.applies(found.results[0].candidate):
            text = "--server-command names no setting, so every real trial ran the same server; put {arguments} in it."
            document["warnings"].append(note("settings_unused", text))
    if csv is not None:
        every, has_layout = (
            [*found.screened, *found.on_fewer_cards, *found.results],
            isinstance(question.space, Layouts),
        )
        fitness = vendor.fitness if vendor else None
        checks = [] if rig.is_virtual else document["verification"]
        document["csv"] = result_table.write(csv, every, checks, question.goal, fitness, has_layout)
    elif vendor and (vendor.file.output or vendor.file.data_storage.store_dir):
        document["warnings"].append(note("not_simulated", "The file's output and store_dir are not used; see --csv."))
    return document


def _both_pools(prefill: Question, decode: Question, means: _Means) -> Json:
    if decode.goal.dial is None:
        raise InputError("--prefill-cards finds the most load that each pool carries; leave out the one that you gave")

    def alone(question: Question) -> Side:
        found, document = _search(question, means)
        return Side(question, found.results, document | {"verification": [], "recalibration": None})

    return joined(alone(prefill), alone(decode))


def _run_trials(question: Question, means: _Means) -> _Found:
    vendor, space = question.vendor, question.space

    def guide(trial: Trial) -> float:
        return -result_table.fitness_of(trial, vendor.fitness) if vendor else trial.merit

    judge, study = Judge(question.simulator, question.goal), Study(means.study, question.identity())
    pool = on_ray(judge, question.calibration, means.ray) if means.ray else on_threads(judge, means.jobs)
    with pool as workers, shown("tuning") if means.progress else contextlib.nullcontext():
        session = Session(workers, study, means.budget, question.goal.load.seed, guide)
        if isinstance(space, Layouts) and question.wants_fewest_cards:
            results, fewer = session.fewest_cards(space, question.cards or 1)
        else:
            results, fewer = (
                session.search(space.space(question.cards or 1) if isinstance(space, Layouts) else space),
                [],
            )
    if not any(result.trial.best for result in results):
        raise InputError(f"no setting can serve this workload: {results[-1].trial.error}")
    return _Found(results, fewer, study, max(0, len(results) + len(fewer) - session.simulated))


def _search(question: Question, means: _Means, least_finalists: int = 0) -> tuple[_Found, Json]:
    """A long workload is searched in an abridged form, and the best of that are tried on all of it."""
    screened, resumed, first = [], 0, None
    if abridged := question.goal.abridged(question.cards or 1):
        first = _run_trials(dataclasses.replace(question, goal=abridged), means)
        screened, resumed = trial_entries(first.results, abridged), first.resumed
        finalists = distinct_best(first.results, max(_FINALISTS, least_finalists))
        finalists += [each for each in best_by_kind(first.results).values() if each not in finalists]
        question = dataclasses.replace(question, space=Space.of([each.candidate for each in finalists]))
    found = _run_trials(question, means)
    document = answer(question, found.results, found.on_fewer_cards)
    found = dataclasses.replace(found, screened=first.results if first else ())
    return found, document | {"screened": screened, "resumed_trials": resumed + found.resumed}


def _kernels_for(folder: str, calibration: str | None) -> str | None:
    """The text of the kernel times that new fits rest on, if the folder lacks them."""
    ours, theirs = calibration and store.load(calibration), store.load_if_there(folder)
    texts = [store.text_of(each) if each else None for each in (ours, theirs)]
    if texts[0] != texts[1] and (theirs or read_fits(folder)):
        raise InputError(f"--save-calibration {folder}: it has other kernel times; give it as --calibration too")
    return None if theirs else texts[0]


def _save(folder: str, outcome: verification.Verification, calibration: str | None) -> None:
    """A deployment that the folder has runs of is fitted to those as well."""
    with writing.changing(folder):
        kernels, earlier = _kernels_for(folder, calibration), read_fits(folder)
        known = {fit.subject: fit for fit in earlier}
        fits = {
            fit.subject: fit.model_copy(update={"evidence": evidence_of(outcome.runs[fit.subject])})
            for fit in outcome.fits
        }
        again = {subject: runs for subject, runs in outcome.runs.items() if subject in known}
        fits |= {subject: fit for subject, (fit, _) in fit_with_earlier(again, earlier, calibration, folder).items()}
        texts = {store.KERNELS: kernels, store.SERVING: text_of(list((known | fits).values()))}
        writing.replace_together({str(Path(folder, name)): text for name, text in texts.items() if text})
