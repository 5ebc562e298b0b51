"""Keeps finished trials in an Optuna study, so that the same question is never worked on twice."""

import contextlib
import hashlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import optuna
import sqlalchemy

from foothill._io import reading, writing
from foothill._io.errors import InputError
from foothill._tuning.space import Candidate
from foothill._tuning.trial import Trial

FORMAT = 1
MAX_BYTES = 1 << 30
_PREFIX = "foothill-"
_MEASUREMENT = "measurement "


def digest(question: object) -> str:
    def content(data: Any) -> str:
        """Of bytes, or of an array."""
        return hashlib.sha256(bytes(data.data if isinstance(data, np.ndarray) else data)).hexdigest()

    return hashlib.sha256(json.dumps(question, sort_keys=True, default=content).encode()).hexdigest()[:16]


def _check_tables(url: str) -> None:
    """Optuna would add its tables to any SQLite file."""
    engine = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)
    tables = set(sqlalchemy.inspect(engine).get_table_names()) if engine.name == "sqlite" else None
    if tables and tables.isdisjoint({"studies", "version_info"}):
        raise ValueError("it is a database of something else")


class Study:
    """`place` is an SQLite file or a database's URL. Without one, nothing outlives the process."""

    def __init__(self, place: str | None, question: object) -> None:
        self._place = place
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        url = place
        if place is not None and "://" not in place:
            writing.check_writable(place, "--study")
            if os.path.exists(place) and os.path.getsize(place) > MAX_BYTES:
                raise reading.too_large(f"--study {place}", MAX_BYTES)
            address = Path(place).resolve().as_uri()  # SQLAlchemy 2.0 would end a plain path at a question mark
            url = sqlalchemy.URL.create("sqlite", database=address, query={"uri": "true"}).render_as_string()
        # Two processes that make the tables at once would both fail.
        is_file = place is not None and "://" not in place
        lock = writing.locked(os.path.dirname(os.path.realpath(place or ""))) if is_file else contextlib.nullcontext()
        with self._explained(), lock:
            if url is not None:
                _check_tables(url)
            storage = optuna.storages.get_storage(url)
            for other in storage.get_all_studies():
                if other.study_name.startswith(_PREFIX):
                    reading.check_format(f"--study {place}", {"format": FORMAT} | other.user_attrs, FORMAT, "a study")
            name = _PREFIX + digest(question)
            self._study = optuna.create_study(
                storage=storage, study_name=name, direction="maximize", load_if_exists=True
            )
            self._study.set_user_attr("format", FORMAT)
            kept = (trial.user_attrs for trial in self._study.get_trials(deepcopy=False))
            self.trials = {each["settings"]: Trial.model_validate(each["trial"]) for each in kept}

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except Exception as error:  # Optuna, SQLAlchemy and each driver have their own, and a damaged file raises any
            reason = (str(error.__cause__ or error).strip() or type(error).__name__).splitlines()[0]
            raise InputError(f"--study {self._place}: cannot keep trials there ({reason}); name another file") from None

    def keep(self, candidate: Candidate, trial: Trial) -> None:
        self.trials[candidate.key] = trial
        attributes = {"settings": candidate.key, "trial": trial.model_dump()}
        state = optuna.trial.TrialState.COMPLETE if trial.best else optuna.trial.TrialState.FAIL
        value = trial.merit if trial.best else None
        with self._explained():
            self._study.add_trial(optuna.trial.create_trial(state=state, value=value, user_attrs=attributes))

    def measurement(self, key: str) -> dict[str, Any] | None:
        """A real trial. The key may hold secrets, so only its digest is kept."""
        with self._explained():
            kept = self._study.user_attrs
            found: dict[str, Any] | None = kept.get(_MEASUREMENT + digest(key)) or kept.get("measurements", {}).get(key)
            return found

    def keep_measurement(self, key: str, record: dict[str, Any]) -> None:
        with self._explained():
            self._study.set_user_attr(_MEASUREMENT + digest(key), record)
