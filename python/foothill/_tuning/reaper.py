"""A program that waits for the end of its input, and then ends the processes that carry a tag.

Its input ends when the process that started it closes it, or dies in whatever way.
"""

import contextlib
import signal
import sys

import psutil

from foothill import _lineage

_GRACE_SECONDS = 30  # between asking them to end and killing them


def main(tag: int) -> None:
    sys.stdin.buffer.read()
    for number, seconds in ((signal.SIGTERM, _GRACE_SECONDS), (signal.SIGKILL, 1), (signal.SIGKILL, 1)):
        for process in _lineage.living(tag):
            with contextlib.suppress(psutil.Error):
                process.send_signal(number)
        if not _lineage.wait_for(tag, seconds):
            return


if __name__ == "__main__":
    main(int(sys.argv[1]))
