"""Puts src/keep/ in front of the C library, so that a run without values replaces no file that was there before it."""

import os
import re
from pathlib import Path

from foothill import _core

START = "_FOOTHILL_KEEP_BEFORE"
LIBRARY = str(Path(_core.__file__).with_name("libfoothill_keep.so"))


def environment(start_ns: int) -> dict[str, str]:
    """For programs that are yet to start."""
    preloaded = os.environ.get("LD_PRELOAD", "")
    # That variable cannot hold a path with a space or a colon. A process that loads the device guards itself.
    if LIBRARY in preloaded or re.search(r"[\s:]", LIBRARY):
        return {START: str(start_ns)}
    return {START: str(start_ns), "LD_PRELOAD": f"{preloaded}:{LIBRARY}".lstrip(":")}
