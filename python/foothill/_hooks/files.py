"""Keeps earlier files in this process, however it was started: see `foothill._processes.keeping`."""

import _imp
import ctypes
import functools
import os
import sys
import time
from typing import Any

from foothill import _core
from foothill._hooks.after_import import after_import
from foothill._install import decision
from foothill._processes import keeping

_OPENERS = ("open", "openat", "creat", "fopen", "truncate")
_OTHERS = ("unlink", "unlinkat", "rmdir", "remove", "mkdir", "rename", "renameat", "renameat2")


def _guard_safetensors() -> None:
    """It renames its draft by a system call of its own, which passes the C library by."""
    original = sys.modules["safetensors"].serialize_file

    @functools.wraps(original)
    def serialize_file(tensors: Any, filename: Any, *args: Any, **kwargs: Any) -> None:
        draft = f"{os.fspath(filename)}.{os.getpid()}.draft"
        original(tensors, draft, *args, **kwargs)
        os.replace(draft, filename)

    for name, module in list(sys.modules.items()):
        if name.startswith("safetensors") and vars(module).get("serialize_file") is original:
            vars(module)["serialize_file"] = serialize_file


def install() -> None:
    started = time.time_ns() - (time.monotonic_ns() - decision.STARTED)
    os.environ.update(keeping.environment(int(os.environ.get(keeping.START, started))))
    library = ctypes.CDLL(keeping.LIBRARY)
    names = (*_OPENERS, *(f"{name}64" for name in _OPENERS), *_OTHERS)
    redirection = _core.Redirection({name: ctypes.cast(library[name], ctypes.c_void_p).value or 0 for name in names})
    redirection.apply()
    load = _imp.create_dynamic

    def load_and_redirect(*arguments: Any) -> Any:
        try:
            return load(*arguments)
        finally:
            redirection.apply()

    _imp.create_dynamic = load_and_redirect
    after_import("safetensors", _guard_safetensors)
