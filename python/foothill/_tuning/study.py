"""Keeps finished trials in an Optuna study, so that the same question is never worked on twice."""

import contextlib
import hashlib
import json
import os
import re
import urllib.parse
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import optuna
import sqlalchemy
from optuna import distributions

from foothill._io import reading, secrets, writing
from foothill._io.errors import InputError
from foothill._serving.settings import MOST_CARDS
from foothill._tuning.space import Candidate, Dimension
from foothill._tuning.trial import Trial

FORMAT = 1
MAX_BYTES = 1 << 30
_PREFIX = "foothill-"
_MEASUREMENT = "measurement "
_LAYOUT = ("tp", "dp", "ep", "pp", "replicas")
# Optuna's table. Its own way to fill it takes three queries a parameter, and longer than a trial.
_PARAMETERS = sqlalchemy.table(
    "trial_params", *map(sqlalchemy.column, ("trial_id", "param_name", "param_value", "distribution_json"))
)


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


def _without_password(text: str, url: str) -> str:
    """A driver may repeat any piece of one with characters that a URL should have escaped."""
    found = re.search(r"://[^:/@]*:(.+)@", url)
    password = found[1] if found else ""
    pieces = {password, urllib.parse.unquote(password), *re.split(r"[@:/?#]", password)}
    for piece in sorted(filter(None, pieces), key=len, reverse=True):
        text = re.sub(rf"(?<!\w){re.escape(piece)}(?!\w)", secrets.MASK, text)
    return secrets.in_text(text)


def _distribution(values: Sequence[Any]) -> distributions.BaseDistribution | None:
    some = [values[0], values[-1]] if isinstance(values, range) else list(values)
    kinds = set(map(type, some))
    if kinds <= {int, float}:
        kind = distributions.IntDistribution if kinds == {int} else distributions.FloatDistribution
        return kind(min(some), max(some))
    is_plain = kinds <= {str, bool, int, float, type(None)}
    return distributions.CategoricalDistribution(some) if is_plain else None


class Study:
    """`place` is an SQLite file or a database's URL. Without one, nothing outlives the process."""

    def __init__(self, place: str | None, question: object) -> None:
        self._place = place or ""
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
            storage = self._storage = optuna.storages.RDBStorage(url) if url else optuna.storages.InMemoryStorage()
            for other in storage.get_all_studies():
                if other.study_name.startswith(_PREFIX):
                    shown = _without_password(f"--study {place}", self._place)
                    reading.check_format(shown, {"format": FORMAT} | other.user_attrs, FORMAT, "a study")
            name = _PREFIX + digest(question)
            self._study = optuna.create_study(
                storage=storage, study_name=name, direction="maximize", load_if_exists=True
            )
            self._id = storage.get_study_id_from_name(name)
            self._study.set_user_attr("format", FORMAT)
            kept = self._study.get_trials(deepcopy=False)
            self.trials = {each.user_attrs["settings"]: Trial.model_validate(each.user_attrs["trial"]) for each in kept}
            self._distributions = {name: each for trial in kept for name, each in trial.distributions.items()}

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except Exception as error:  # Optuna, SQLAlchemy and each driver have their own, and a damaged file raises any
            reason = (str(error.__cause__ or error).strip() or type(error).__name__).splitlines()[0]
            problem = f"--study {self._place}: cannot keep trials there ({reason}); name another file"
            raise InputError(_without_password(problem, self._place)) from None

    def _parameters(self, candidate: Candidate, dimensions: Sequence[Dimension]) -> list[dict[str, Any]]:
        """Rows of _PARAMETERS, for Optuna's plots. A parameter's kind and choices must be those of earlier trials."""
        settings = candidate.settings
        layout = {name: getattr(settings, name) for name in _LAYOUT}
        layout["prefill_cards"] = settings.prefill.cards if settings.prefill else 0
        ranges = {each.name: each.values for each in dimensions if len(each.values) > 1}
        values, found = {**candidate.values, **layout}, {}
        for name, choices in (ranges | dict.fromkeys(layout, range(MOST_CARDS + 1))).items():
            is_secret = not isinstance(choices, range) and secrets.in_data(list(choices), name) != list(choices)
            if name in values and not is_secret and (each := _distribution(choices)):
                with contextlib.suppress(ValueError):
                    distributions.check_distribution_compatibility(self._distributions.setdefault(name, each), each)
                    if values[name] in choices:
                        found[name] = each
        return [
            {
                "param_name": name,
                "param_value": each.to_internal_repr(values[name]),
                "distribution_json": distributions.distribution_to_json(each),
            }
            for name, each in found.items()
        ]

    def keep(self, candidate: Candidate, trial: Trial, dimensions: Sequence[Dimension]) -> None:
        self.trials[candidate.key] = trial
        attributes = {"settings": candidate.key, "trial": trial.model_dump()}
        state = optuna.trial.TrialState.COMPLETE if trial.best else optuna.trial.TrialState.FAIL
        value = trial.merit if trial.best else None
        with self._explained():
            made = optuna.trial.create_trial(state=state, value=value, user_attrs=attributes)
            trial_id = self._storage.create_new_trial(self._id, made)
            if isinstance(self._storage, optuna.storages.RDBStorage):
                with self._storage.engine.begin() as connection:
                    connection.execute(
                        _PARAMETERS.insert().values(trial_id=trial_id), self._parameters(candidate, dimensions)
                    )

    def measurement(self, key: str) -> dict[str, Any] | None:
        """A real trial. The key may hold secrets, so only its digest is kept."""
        with self._explained():
            kept = self._study.user_attrs
            found: dict[str, Any] | None = kept.get(_MEASUREMENT + digest(key)) or kept.get("measurements", {}).get(key)
            return found

    def keep_measurement(self, key: str, record: dict[str, Any]) -> None:
        with self._explained():
            self._study.set_user_attr(_MEASUREMENT + digest(key), record)
