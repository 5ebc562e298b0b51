"""The one way to the terminal. Users' text stays text there, and a closed pipe is no failure."""

import os
import re
import sys
from typing import TextIO

# Control characters, and those that reorder or break a line unseen.
_ACTIVE = re.compile("[\0-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def inert(line: str) -> str:
    return _ACTIVE.sub(lambda match: ascii(match[0])[1:-1], line)


def write(text: str, stream: TextIO) -> None:
    """As it is, but for what the terminal's encoding lacks."""
    encoding = getattr(stream, "encoding", None) or "utf-8"
    try:
        stream.write(text.encode(encoding, "backslashreplace").decode(encoding))
        stream.flush()
    except BrokenPipeError:  # as into `head`; Python would fail on it again at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def show(text: str, stream: TextIO | None = None) -> None:
    write("".join(inert(line) + "\n" for line in text.split("\n")), stream or sys.stdout)


def tell(message: object) -> None:
    show(f"foothill: {message}", sys.stderr)
