"""Runs the command that follows it once for each live rank. The first that fails ends the others."""

import dataclasses
import os
import signal
import subprocess
import sys

import psutil

from foothill._processes import child
from foothill._processes.implied import Job

_PATIENCE_SECONDS = 3  # for the others to tell what they waited for


def main(command: list[str]) -> int:
    job = Job.requested()
    assert job is not None
    prepare = child.signal_on_our_death(signal.SIGKILL)
    base = {"OMP_NUM_THREADS": "1", **os.environ}
    each = (base | dataclasses.replace(job, own=rank).environment() for rank in job.live)
    running = {(one := subprocess.Popen(command, env=own, preexec_fn=prepare)).pid: one for own in each}
    status = 0
    try:
        while running and not status:
            pid, how = os.wait()
            status = running.pop(pid).returncode = os.waitstatus_to_exitcode(how)
    except KeyboardInterrupt:
        status = -signal.SIGINT
    for late in psutil.wait_procs(list(map(psutil.Process, running)), _PATIENCE_SECONDS)[1]:
        late.kill()
    return status


if __name__ == "__main__":
    if (_status := main(sys.argv[1:])) < 0:
        child.die_of(-_status)
    sys.exit(_status)
