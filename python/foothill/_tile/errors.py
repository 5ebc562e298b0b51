"""Mistakes in a kernel, each at its author's line."""

import contextlib
import linecache
import warnings

from foothill import _tile_core
from foothill._device import machine
from foothill._install.owners import here

Place = tuple[str, int]

_CODES: dict[type[BaseException], str] = {
    TypeError: "F00001",
    ValueError: "F00002",
    RuntimeError: "F00003",
    NameError: "F00004",
    NotImplementedError: "F00005",
    KeyError: "F00006",
    IndexError: "F00008",
}
_KINDS = {code: kind for kind, code in _CODES.items()}


class PyptoError(Exception):
    """Names a builtin error in its text, and does not derive from it."""


class FeError(PyptoError):
    """An operator or an option was used wrongly."""


class ParserError(PyptoError):
    """The kernel's Python is not part of the language, or failed."""


class PassError(PyptoError):
    """The compiler rejects the kernel."""


class PyptoRtError(PyptoError):
    """A launch failed."""


class KernelSyntaxError(ParserError, SyntaxError):
    pass


class SignatureError(ParserError, ValueError):
    pass


class KernelWarning(UserWarning):
    """Something that the device accepts, and then gets wrong or runs slowly."""


def mistake(
    kind: type[BaseException],
    message: str,
    place: Place | None = None,
    error: type[PyptoError] = FeError,
    code: str | None = None,
) -> PyptoError:
    """What the device refuses is a finding too, even if the program catches it."""
    file, line = place or here()
    if not issubclass(kind, NotImplementedError):  # which is foothill's own limit
        with contextlib.suppress(RuntimeError):  # the machine raises a refusal, in other words than the vendor's
            machine.note_at("tile-refused", file, line, message)
    code = code or next((_CODES[base] for base in kind.__mro__ if base in _CODES), _CODES[RuntimeError])
    source = linecache.getline(file, line).strip()
    return error(f"ErrCode: {code}, {kind.__name__}: {file}:{line}: {message}" + (f"\n    {source}" if source else ""))


def kind_of(value: object) -> str:
    """Two libraries have a `Tensor`."""
    return ("torch." if type(value).__module__.startswith("torch") else "") + type(value).__name__


def from_core(failure: _tile_core.Mistake | ValueError, error: type[PyptoError]) -> PyptoError:
    """What the compiler or the interpreter has found."""
    if isinstance(failure, ValueError):
        return mistake(ValueError, str(failure), error=error)
    code, file, line, message = failure.args
    return mistake(_KINDS.get(code, ValueError), message, (file, line), error, code)


def remark(message: str, place: Place | None = None) -> None:
    """On what foothill does, and so no finding."""
    warnings.warn_explicit(message, KernelWarning, *(place or here()))


def warn(kind: str, message: str, place: Place | None = None) -> None:
    """`kind` is one of the tile kernels' in src/check/rules.cpp."""
    place = place or here()
    machine.note_at(kind, *place, message)
    remark(message, place)
