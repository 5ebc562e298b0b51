"""Whose code a frame runs."""

import enum
import functools
import importlib.util
import os
import re
import sys
import sysconfig
from types import FrameType

from foothill._install import layout

_TYPED_IN = ("<string>", "<stdin>", "<console>", "<ipython-input", "<python-input", "<doctest", "<timed ")
_FRAMEWORKS = ("torch", "numpy")


class Owner(enum.IntEnum):
    USER = 0
    LIBRARY = 1
    PLUMBING = 2  # foothill, PyTorch, NumPy and Python itself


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
        return Owner.PLUMBING if installed[1] in _FRAMEWORKS else Owner.LIBRARY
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


def here() -> tuple[str, int]:
    frame = innermost_frame()
    return frame.f_code.co_filename, frame.f_lineno
