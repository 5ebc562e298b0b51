"""What it costs to size Qwen3-32B under FSDP2, by the number of ranks."""

import os
import subprocess
import sys
from pathlib import Path

from timing import row, table

EXAMPLES = Path(__file__).resolve().parent.parent / "examples"
PROGRAM = [EXAMPLES / "fsdp.py", EXAMPLES / "models/qwen3-32b", "--recompute"]

table("ranks", "CPU seconds", "times that of 8", "peak memory, MB")
first = None
for ranks in (8, 64, 1024):
    command = [sys.executable, "-m", "foothill", "run", "--ranks", str(ranks), *PROGRAM]
    _, status, used = os.wait4(subprocess.Popen(command, stderr=subprocess.DEVNULL).pid, 0)
    assert os.waitstatus_to_exitcode(status) == (3 if ranks == 8 else 0)  # it does not fit on 8
    seconds = used.ru_utime + used.ru_stime
    first = first or seconds
    row(ranks, f"{seconds:.1f}", f"{seconds / first:.2f}", used.ru_maxrss // 1000)
