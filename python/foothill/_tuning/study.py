"""Keeps finished trials in an Optuna study, so that the same question is never worked on twice."""

import contextlib
import hashlib
import json
import sqlite3
from collections.abc import Iterator
from typing import Any

import numpy as np
import optuna
import pydantic
import sqlalchemy

from foothill import _files
from foothill._errors import InputError
from foothill._tuning.space import Candidate
from foothill._tuning.trial import Trial

FORMAT = 1


def digest(question: object) -> str:
    def content(data: Any) -> str:
        """Of bytes, or of an array."""
        return hashlib.sha256(bytes(data.data if isinstance(data, np.ndarray) else data)).hexdigest()

    return hashlib.sha256(json.dumps(question, sort_keys=True, default=content).encode()).hexdigest()[:16]


class Study:
    """`place` is an SQLite file or a database's URL. Without one, nothing outlives the process."""

    def __init__(self, place: str | None, question: object) -> None:
        self._place = place
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        url = place
        if place is not None and "://" not in place:
            _files.check_writable(place, "--study")
            url = sqlalchemy.URL.create("sqlite", database=place).render_as_string()
        with self._explained():
            name = f"foothill-{digest(question)}"
            self._study = optuna.create_study(storage=url, study_name=name, direction="maximize", load_if_exists=True)
            _files.check_format(f"--study {place}", {"format": FORMAT} | self._study.user_attrs, FORMAT, "a study")
            self._study.set_user_attr("format", FORMAT)
            kept = (trial.user_attrs for trial in self._study.get_trials(deepcopy=False))
            self.trials = {each["settings"]: Trial.model_validate(each["trial"]) for each in kept}

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (
            sqlalchemy.exc.SQLAlchemyError,
            sqlite3.Error,
            optuna.exceptions.OptunaError,
            pydantic.ValidationError,
            KeyError,
            ImportError,
            RuntimeError,
        ) as error:
            reason = str(error.__cause__ or error).splitlines()[0]
            raise InputError(f"--study {self._place}: cannot keep trials there ({reason}); name another file") from None

    def keep(self, candidate: Candidate, trial: Trial) -> None:
        self.trials[candidate.key] = trial
        attributes = {"settings": candidate.key, "trial": trial.model_dump()}
        state = optuna.trial.TrialState.COMPLETE if trial.best else optuna.trial.TrialState.FAIL
        value = trial.merit if trial.best else None
        with self._explained():
            self._study.add_trial(optuna.trial.create_trial(state=state, value=value, user_attrs=attributes))

    def measurements(self) -> dict[str, Any]:
        """The real trials of a verification that was cut short."""
        with self._explained():
            return dict(self._study.user_attrs.get("measurements", {}))

    def keep_measurements(self, measurements: dict[str, Any]) -> None:
        with self._explained():
            self._study.set_user_attr("measurements", measurements)
