"""Loads each public name when it is first used."""

import functools
import importlib
import os
from collections.abc import Callable
from typing import Any

_HOMES = {
    "BuildError": "_io.errors",
    "InputError": "_io.errors",
    "calibrate": "_measured.commands",
    "compare": "_measured.commands",
    "declare_operator": "_ops.declaring",
    "devices": "_chips.listing",
    "diff": "_diff.changes",
    "doctor": "_install.doctor",
    "estimate": "_llm.estimate",
    "run": "_run.job",
    "simulate": "_serving.simulation",
    "tune": "_tuning.tuning",
}


def _as_text(value: object) -> object:
    if isinstance(value, list | tuple):
        return list(map(_as_text, value))
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _taking_paths(function: Callable[..., Any]) -> Callable[..., Any]:
    """Below here a path is text, as on the command line."""

    @functools.wraps(function)
    def call(*arguments: object, **keywords: object) -> Any:
        return function(*map(_as_text, arguments), **{name: _as_text(value) for name, value in keywords.items()})

    return call


def load(name: str) -> object:
    found = getattr(importlib.import_module(f"foothill.{_HOMES[name]}"), name)
    return found if isinstance(found, type) else _taking_paths(found)
