"""The operators of torch_npu that foothill has not built. Each says so, and some run where values are skipped."""

import importlib
from collections.abc import Callable
from typing import Any, NoReturn

import torch

from foothill._device import machine
from foothill._ops.registry import Namespace
from foothill._ops.unbuilt import shapeless

_NPU = Namespace("npu", has_rows=False)


class NotBuiltError(AttributeError, NotImplementedError):
    """An AttributeError too, since programs choose their path by hasattr."""


def _skipped() -> Any:
    return importlib.import_module(f"{__name__}.skipped")


def refuse(name: str, /, *args: object, **kwargs: object) -> NoReturn:
    advice = "; its shapes are known, so it runs under `foothill run --no-values`" if name in _skipped().RULES else ""
    raise NotBuiltError(f"{name} is an operator of torch_npu 2.13 that foothill has not built{advice}") from None


def refuse_if_operator(name: str) -> None:
    """For a name that was not found."""
    if not name.startswith("__") and (name in shapeless.NAMES or name in _skipped().RULES):
        refuse(name)


def explain_missing(space: Namespace, explain: Callable[[str], None]) -> None:
    """`explain` may raise a better error for a name that the namespace lacks."""

    class Operators(torch._ops._OpNamespace):
        __module__ = "torch._ops"  # its operators take theirs from it

        def __getattr__(self, name: str) -> Any:
            try:
                return super().__getattr__(name)
            except AttributeError:
                explain(name)
                raise

    space.ops.__class__ = Operators


def install() -> dict[str, Any]:
    """Gives the operators that this run has besides the built ones."""
    explain_missing(_NPU, refuse_if_operator)
    return _skipped().define(_NPU) if machine.settings.skips_values else {}
