"""A program that waits for the end of its input, and then ends the processes that carry a tag.

Its input is the id of the first of them. It ends when the writer closes it, or dies in whatever way.
"""

import contextlib
import signal
import sys
import time

import psutil

from foothill._processes import lineage

# Between asking processes to end and killing them: for the one that was started, and then for those that it leaves.
_GRACE_SECONDS = 30
_LEFTOVER_SECONDS = 3


def _send(tag: int, number: signal.Signals) -> None:
    for process in lineage.living(tag):
        with contextlib.suppress(psutil.Error):
            process.send_signal(number)


def main(tag: int) -> None:
    started = int(sys.stdin.read() or 0)
    _send(tag, signal.SIGTERM)
    deadline = time.monotonic() + _GRACE_SECONDS
    while started in {process.pid for process in lineage.living(tag)} and time.monotonic() < deadline:
        time.sleep(0.05)
    for seconds in (_LEFTOVER_SECONDS, 1, 1):  # one may fork as it is killed
        if lineage.wait_for(tag, seconds):
            _send(tag, signal.SIGKILL)


if __name__ == "__main__":
    main(int(sys.argv[1]))
