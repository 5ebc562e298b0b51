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
    "estimate": "_estimate",
    "probe": "_probe.writing",
    "run": "_run.job",
    "setup": "_install.setup",
    "simulate": "_serving.simulation",
    "sweep": "_run.sweeping",
    "tune": "_tuning.tuning",
}


_WITH_PAGES = ("compare", "diff", "estimate", "simulate", "tune")


def _with_page(command: str, document: dict[str, Any]) -> object:
    from foothill._io.documents import Report

    return Report(document, lambda: importlib.import_module("foothill._pages").page(command, document))


def _as_text(value: object) -> object:
    if isinstance(value, list | tuple):
        return list(map(_as_text, value))
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _public(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """Below here a path is text, as on the command line."""

    @functools.wraps(function)
    def call(*arguments: object, **keywords: object) -> Any:
        result = function(*map(_as_text, arguments), **{key: _as_text(value) for key, value in keywords.items()})
        return _with_page(name, result) if name in _WITH_PAGES else result

    return call


def load(name: str) -> object:
    found = getattr(importlib.import_module(f"foothill.{_HOMES[name]}"), name)
    return found if isinstance(found, type) else _public(name, found)
