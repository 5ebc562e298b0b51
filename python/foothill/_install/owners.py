"""Whose code a frame runs."""

import enum
import functools
import os
import re
import sys
import sysconfig

from foothill._install import layout

_TYPED_IN = ("<string>", "<stdin>", "<console>", "<ipython-input", "<python-input", "<doctest")


class Owner(enum.IntEnum):
    USER = 0
    LIBRARY = 1
    PLUMBING = 2  # foothill, PyTorch, NumPy and Python itself


@functools.cache
def owner(file: str) -> Owner:
    if file.startswith("<"):
        return Owner.USER if file.startswith(_TYPED_IN) else Owner.PLUMBING
    if file.startswith((layout.PACKAGE + os.sep, layout.COMPAT + os.sep)):
        return Owner.PLUMBING
    if installed := re.search(r"/(?:site|dist)-packages/([^/]+)", file):
        return Owner.PLUMBING if installed[1] in ("torch", "numpy") else Owner.LIBRARY
    tools = tuple(sysconfig.get_path(name) + os.sep for name in ("stdlib", "scripts"))
    return Owner.PLUMBING if file.startswith(tools) else Owner.USER


def is_plumbing(file: str) -> bool:
    return owner(file) is Owner.PLUMBING


def here() -> tuple[str, int]:
    """The innermost line of the program, or of a library that it uses."""
    frame = sys._getframe(1)
    while frame.f_back is not None and is_plumbing(frame.f_code.co_filename):
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno
