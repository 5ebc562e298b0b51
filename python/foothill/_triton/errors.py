"""What is wrong with a kernel, as Triton's exceptions and as findings."""

import ast
import contextlib
import linecache
import warnings
from typing import Any

from triton.compiler import errors as triton_errors

from foothill._device import machine
from foothill._triton.language.builder import Place
from foothill._triton.language.hints import StaticAssertionError
from foothill._triton.source import Source


class KernelWarning(UserWarning):
    """Something that the device may refuse, or get wrong."""


class Mistake(Exception):
    """What stopped the compiler, and where."""

    def __init__(self, cause: Exception, place: Place, source: Source, node: ast.AST) -> None:
        super().__init__(cause, place)
        self.cause, self.place, self.source, self.node = cause, place, source, node

    def as_tritons(self) -> Exception:
        if isinstance(self.cause, NotImplementedError):
            return NotImplementedError(located(self.place, f"foothill does not support {self.cause}"))
        kind = triton_errors.CompilationError
        if isinstance(self.cause, StaticAssertionError | SyntaxError):
            is_syntax = isinstance(self.cause, SyntaxError)
            kind = (
                triton_errors.UnsupportedLanguageConstruct if is_syntax else triton_errors.CompileTimeAssertionFailure
            )
        error: Exception = kind(self.source.text, self.node, f"{self.place[0]}:{self.place[1]}: {self.cause}")
        return error


def located(place: Place, message: str) -> str:
    source = linecache.getline(*place).strip()
    return f"{place[0]}:{place[1]}: {message}" + (f"\n    {source}" if source else "")


def note_refusal(place: Place, message: str) -> None:
    """It is a finding even if the program catches the exception."""
    with contextlib.suppress(RuntimeError):  # the machine raises a refusal, in other words than the vendor's
        machine.note_at("triton-refused", *place, message)


def refuse(error: Any, place: Place, message: str) -> None:
    """What foothill can compute all the same, and under --keep-going does."""
    note_refusal(place, message)
    if not machine.settings.keeps_going:
        raise error


def warn(kind: str, place: Place, message: str) -> None:
    machine.note_at(kind, *place, message)
    if not machine.checking:  # or a report has it
        remark(place, message)


def remark(place: Place, message: str) -> None:
    warnings.warn_explicit(message, KernelWarning, *place)
