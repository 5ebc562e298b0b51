"""What a process says of itself."""

import json
import os
import sys

import psutil


def about_this_process(started: int) -> str:
    """The first line of its log."""
    rank = os.environ.get("RANK", "")
    about = {
        "event": "started",
        "at": started,
        "pid": os.getpid(),
        "born": psutil.Process().create_time(),
        "ancestors": [each.pid for each in psutil.Process().parents()],
        "command": sys.orig_argv,
        "rank": int(rank) if rank.isdecimal() else None,
    }
    return json.dumps(about)
