"""Whose code a frame runs."""

import enum
import functools
import importlib.util
import os
import re
import sys
import sysconfig
import traceback
from collections.abc import Iterable
from types import FrameType, ModuleType

from foothill._install import layout

_TYPED_IN = ("<string>", "<stdin>", "<console>", "<ipython-input", "<python-input", "<doctest", "<timed ")
_FRAMEWORKS = ("torch", "numpy", "triton")


class Owner(enum.IntEnum):
    USER = 0
    LIBRARY = 1
    PLUMBING = 2  # foothill, PyTorch, NumPy, Triton and Python itself


@functools.cache
def _plumbing_folders() -> tuple[str, ...]:
    """A source build, or a package on PYTHONPATH, lies outside site-packages."""
    specs = filter(None, map(importlib.util.find_spec, _FRAMEWORKS))
    found = [folder for spec in specs for folder in spec.submodule_search_locations or ()]
    return tuple(folder + os.sep for folder in (layout.PACKAGE, layout.COMPAT, *found))


@functools.cache
def owner(file: str) -> Owner:
    if file.startswith("<"):
        return Owner.USER if file.startswith(_TYPED_IN) else Owner.PLUMBING
    if file.startswith(_plumbing_folders()):
        return Owner.PLUMBING
    if installed := re.search(r"/(?:site|dist)-packages/([^/]+)", file):
        return Owner.PLUMBING if installed[1] in (*_FRAMEWORKS, "typing_extensions.py") else Owner.LIBRARY
    tools = tuple(sysconfig.get_path(name) + os.sep for name in ("stdlib", "scripts"))
    return Owner.PLUMBING if file.startswith(tools) else Owner.USER


def is_plumbing(file: str) -> bool:
    return owner(file) is Owner.PLUMBING


def innermost_frame() -> FrameType:
    """Of the program, or of a library that it uses."""
    frame = sys._getframe(1)
    while frame.f_back is not None and is_plumbing(frame.f_code.co_filename):
        frame = frame.f_back
    return frame


def calling_frame() -> FrameType:
    """The innermost that is not foothill's."""
    frame = sys._getframe(1)
    while frame.f_back is not None and frame.f_code.co_filename.startswith((layout.PACKAGE, layout.COMPAT)):
        frame = frame.f_back
    return frame


def is_users_call() -> bool:
    return owner(calling_frame().f_code.co_filename) is Owner.USER


def file_of(module: object) -> str:
    """Without waking a module that loads lazily. A script's __file__ is gone once it has ended."""
    names = object.__getattribute__(module, "__dict__") if isinstance(module, ModuleType) else {}
    file = names.get("__file__") or getattr(names.get("__loader__"), "path", None)
    return file if isinstance(file, str) else ""


def users_modules() -> list[ModuleType]:
    def is_users(module: ModuleType) -> bool:
        return owner(file) is Owner.USER if (file := file_of(module)) else module is sys.modules["__main__"]

    return list(filter(is_users, list(sys.modules.values())))


def own_line(stack: Iterable[tuple[str, int]]) -> tuple[str, int]:
    """The innermost of the user's own, or else of a library. `stack` has the innermost first."""
    has_script = bool(file_of(sys.modules["__main__"]))  # then code in a string has been generated
    lines = (line for line in stack if not (has_script and line[0] == "<string>"))
    return min(lines, key=lambda line: owner(line[0]), default=("<unknown>", 0))


def users_line() -> tuple[str, int]:
    return own_line((frame.f_code.co_filename, number) for frame, number in traceback.walk_stack(sys._getframe()))


def here() -> tuple[str, int]:
    frame = innermost_frame()
    return frame.f_code.co_filename, frame.f_lineno
