"""A verdict covers what was seen: no process that used the device goes unchecked in silence."""

import json
import os
import signal
import textwrap

import pytest

from foothill._report import processes
from foothill._report.life import Life, longest_chain
from support import run_source, write

START = """
    import os, resource, signal, subprocess, sys, time, torch
    def work(races):
        x = torch.ones(4, device="npu")
        with torch.npu.stream(torch.npu.Stream() if races else None):
            x.add_(1)
    def forked(function):
        if (child := os.fork()) == 0:
            function()
            os._exit(0)
        return child
    def killed(races, idle=0):
        work(races)
        time.sleep(idle)
        os.kill(os.getpid(), signal.SIGKILL)
"""


def program(source):
    return textwrap.dedent(START) + textwrap.dedent(source)


def test_a_killed_worker_is_checked_up_to_its_last_launch(tmp_path):
    run = run_source(tmp_path, program("os.waitpid(forked(lambda: killed(True)), 0)"), "--html", "page.html")
    (race,) = run.report["races"]
    assert (run.status, run.report["complete"], race["second"]["source"]) == (3, True, "x.add_(1)")


def test_killed_workers_can_pass_and_are_named(tmp_path):
    source = "for idle in (0, 2): os.waitpid(forked(lambda: killed(False, idle)), 0)"
    run = run_source(tmp_path, program(source), "--trace", "trace.json")
    idle, busy = run.report["processes"]
    assert (run.status, idle["launches"], idle["times_cut_short"], busy["times_cut_short"]) == (0, 2, False, True)
    assert run.stderr.count("was killed") == 2 and "times are whole" in run.stderr and "cut short" in run.stderr


def test_a_worker_that_leaves_everything_behind_is_checked(tmp_path):
    """It has no environment, a session of its own and no parent, and starts once the program is over."""
    write(tmp_path / "worker.py", program("work(True); print(torch.npu.get_device_name())"))
    source = """
        import subprocess, sys
        later = f"(/bin/sleep 0.3; {sys.executable} worker.py) &"
        subprocess.run(["/bin/sh", "-c", later], env={}, start_new_session=True)
    """
    run = run_source(tmp_path, source, "--device", "910B4")
    # On a slow machine it is not over in time, and that is said instead.
    assert (run.status, run.stdout.strip()) == (3, "Ascend910B4") or (run.status, run.report["complete"]) == (2, False)


def test_a_process_that_outlives_the_program_leaves_no_verdict(foothill, tmp_path, monkeypatch):
    monkeypatch.setattr(processes, "_PATIENCE_SECONDS", 0)
    source = """
        left = forked(lambda: (work(False), os.kill(os.getpid(), signal.SIGSTOP)))
        os.waitpid(left, os.WUNTRACED)
        open("left", "w").write(f"{left} {subprocess.Popen(['sleep', '60']).pid}")
    """
    done = foothill("run", "--json", "r.json", "--sarif", "r.sarif", write(tmp_path / "p.py", program(source)))
    worker, bystander = (tmp_path / "left").read_text().split()
    for pid in (worker, bystander):
        os.kill(int(pid), signal.SIGKILL)
    report = json.loads((tmp_path / "r.json").read_text())
    assert (done.status, report["complete"], "no races" in done.err) == (2, False, False)
    assert [worker in gap for gap in report["unchecked"]] == [True] == [bystander in each for each in report["remarks"]]
    assert not json.loads((tmp_path / "r.sarif").read_text())["runs"][0]["invocations"][0]["executionSuccessful"]


@pytest.mark.parametrize("races", [False, True])
def test_without_room_for_its_record_a_run_does_not_pass(tmp_path, races):
    """A race that was found before is on disk already."""
    run = run_source(tmp_path, program(f"work({races}); resource.setrlimit(resource.RLIMIT_FSIZE, (9, 9)); work(True)"))
    assert (run.status, run.report["complete"]) == (3 if races else 2, False)
    assert "TMPDIR" in run.stderr and "no races" not in run.stderr


@pytest.mark.parametrize("autoload", ["0", "1"])
def test_a_device_that_did_not_load_leaves_no_verdict(tmp_path, autoload):
    source = """
        import contextlib, os
        os.environ["FOOTHILL_DEVICE"] = "misspelt"
        import torch
        with contextlib.suppress(Exception):
            import torch_npu
    """
    run = run_source(tmp_path, source, TORCH_DEVICE_BACKEND_AUTOLOAD=autoload)
    (gap,) = run.report["unchecked"]
    assert (run.status, run.report["complete"], "misspelt" in gap) == (2, False, True)


def test_the_times_of_processes_that_run_in_turn_add_up(tmp_path):
    source = """
        def second():
            torch.npu._sleep(1_800_000_000)
        for _ in range(3):
            os.waitpid(forked(second), 0)
        together = [forked(lambda: (second(), time.sleep(1))) for _ in range(2)]
        [os.waitpid(each, 0) for each in together]
        second()
    """
    assert run_source(tmp_path, program(source)).report["predicted_seconds"] == pytest.approx(5, rel=0.01)


def test_a_parent_that_launches_beside_its_child_does_not_wait_for_it():
    child = Life(pid=2, ancestors=[9, 1], start=10, end=20)
    for pauses, chain in ([(5, 25)], [0, 1]), ([(5, 15), (15, 25)], [1]):
        assert longest_chain([Life(pid=1, end=30, pauses=pauses), child], [3, 4]) == chain
