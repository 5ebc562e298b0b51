"""Runs a test method once for each dtype and format."""

import functools
import inspect
import itertools
from collections.abc import Callable
from typing import Any

Test = Callable[..., Any]


def _marker(kind: str) -> Callable[..., Callable[[Test], Test]]:
    def mark(*values: object) -> Callable[[Test], Test]:
        if not values:
            raise RuntimeError(f"no {kind} was given")

        def decorate(test: Test) -> Test:
            setattr(test, f"{kind}s", values)
            return test

        return decorate

    return mark


Dtypes = _marker("dtype")
Formats = _marker("format")


def _bound(test: Test, choice: dict[str, object]) -> Test:
    """A dtype goes to the parameter that has "dtype" in its name, and a format likewise."""
    parameters = inspect.signature(test).parameters
    given = {name: value for kind, value in choice.items() for name in parameters if kind in name}
    if "device" in parameters:
        given["device"] = "npu"

    def run(self: object) -> Any:
        return test(self, **given)

    functools.update_wrapper(run, test)
    del run.__wrapped__  # type: ignore[attr-defined]  # or pytest would take the parameters for fixtures
    return run


def instantiate_tests(arg: type | None = None) -> Any:
    """A class decorator: replaces each marked method by one for every combination."""
    if arg is None:
        return instantiate_tests
    for name, test in list(vars(arg).items()):
        if choices := {kind: getattr(test, f"{kind}s") for kind in ("dtype", "format") if hasattr(test, f"{kind}s")}:
            delattr(arg, name)
            for values in itertools.product(*choices.values()):
                suffix = "_".join(getattr(value, "__name__", str(value).rpartition(".")[2]) for value in values)
                setattr(arg, f"{name}_{suffix}", _bound(test, dict(zip(choices, values, strict=True))))
    return arg
