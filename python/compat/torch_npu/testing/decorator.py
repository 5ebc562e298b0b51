"""Runs a test method once for each dtype and format."""

import functools
import itertools
from collections.abc import Callable
from typing import Any

Test = Callable[..., Any]


def _marker(keyword: str) -> Callable[..., Callable[[Test], Test]]:
    def mark(*values: object) -> Callable[[Test], Test]:
        if not values:
            raise RuntimeError(f"no {keyword} was given")

        def decorate(test: Test) -> Test:
            vars(test).setdefault("_npu_choices", {})[keyword] = values
            return test

        return decorate

    return mark


Dtypes = _marker("dtype")
Formats = _marker("npu_format")


def _bound(test: Test, choice: dict[str, object]) -> Test:
    def run(self: object) -> Any:
        return test(self, **choice)

    functools.update_wrapper(run, test)
    del run.__wrapped__  # type: ignore[attr-defined]  # or pytest would take the parameters for fixtures
    return run


def instantiate_tests(cls: type | None = None) -> Any:
    """A class decorator: replaces each marked method by one for every combination."""
    if cls is None:
        return instantiate_tests
    for name, test in list(vars(cls).items()):
        if choices := getattr(test, "_npu_choices", None):
            delattr(cls, name)
            for values in itertools.product(*choices.values()):
                suffix = "_".join(getattr(value, "__name__", str(value).rpartition(".")[2]) for value in values)
                setattr(cls, f"{name}_{suffix}", _bound(test, dict(zip(choices, values, strict=True))))
    return cls
