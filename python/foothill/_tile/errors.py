"""Mistakes in a kernel, each at its author's line."""

import functools
import linecache
import os
import re
import sys
import warnings
from types import FrameType

from foothill._install import layout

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


@functools.cache
def is_ours(file: str) -> bool:
    return file.startswith((layout.PACKAGE + os.sep, layout.COMPAT + os.sep)) or file.endswith("contextlib.py")


def here() -> Place:
    """The innermost line that is not foothill's."""
    frame: FrameType = sys._getframe(1)
    while frame.f_back is not None and is_ours(frame.f_code.co_filename):
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno


def mistake(
    kind: type[BaseException],
    message: str,
    place: Place | None = None,
    error: type[PyptoError] = FeError,
    code: str | None = None,
) -> PyptoError:
    file, line = place or here()
    code = code or next((_CODES[base] for base in kind.__mro__ if base in _CODES), _CODES[RuntimeError])
    source = linecache.getline(file, line).strip()
    return error(f"ErrCode: {code}, {kind.__name__}: {file}:{line}: {message}" + (f"\n    {source}" if source else ""))


def kind_of(value: object) -> str:
    """Two libraries have a `Tensor`."""
    return ("torch." if type(value).__module__.startswith("torch") else "") + type(value).__name__


def from_core(failure: Exception, error: type[PyptoError]) -> PyptoError | None:
    """The same mistake, if the compiler or the interpreter has found one."""
    if found := re.fullmatch(r"(F[0-9A-F]{5}) (.*?):(\d+): (.*)", str(failure), re.DOTALL):
        code, file, line, message = found.groups()
        return mistake(_KINDS.get(code, ValueError), message, (file, int(line)), error, code)
    return mistake(ValueError, str(failure), error=error) if isinstance(failure, ValueError) else None


def warn(message: str, place: Place | None = None) -> None:
    warnings.warn_explicit(message, KernelWarning, *(place or here()))
