"""The device's build, with a stand-in for the compiler's work so that each takes a second."""

import os
import signal
import subprocess
import time

import psutil
import pytest

from foothill._install import build, limits
from support import FOOTHILL, environment, execute, write

# CMake's own trials go to the real compiler.
COMPILER = """
    #!/bin/bash
    case "$*" in *_backend*) ;; *) exec c++ "$@" ;; esac
    while [ "$1" != -o ]; do shift; done
    case $2 in *unity*)
      echo $$ >> {folder}/compilers
      while [ -e {folder}/hold ]; do sleep 0.05; done ;;
    esac
    echo built > "$2"
"""


def wait_until(holds):
    deadline = time.monotonic() + 120
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.fixture
def start(tmp_path):
    """Starts `foothill setup`, whose compiler waits for as long as the file `hold` is there."""
    write(tmp_path / "cxx", COMPILER.format(folder=tmp_path)).chmod(0o755)
    (tmp_path / "hold").touch()
    variables = environment(FOOTHILL_CACHE_DIR=str(tmp_path / "cache"), CXX=str(tmp_path / "cxx"))

    def heed_ctrl_c():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    yield lambda: subprocess.Popen([*FOOTHILL, "setup"], env=variables, preexec_fn=heed_ctrl_c, **pipes)
    (tmp_path / "hold").unlink(missing_ok=True)


def compilers(folder):
    return list(map(int, (folder / "compilers").read_text().split())) if (folder / "compilers").exists() else []


def cached(folder):
    return sorted(path.name for path in folder.glob("cache/*/*") if path.name != "lock")


def test_two_first_uses_at_once_build_once(start, tmp_path):
    both = start(), start()
    wait_until(lambda: compilers(tmp_path))
    (tmp_path / "hold").unlink()
    outputs = [process.communicate()[0] for process in both]
    assert all("is ready" in output for output in outputs) and "".join(outputs).count("once;") == 1
    assert len(compilers(tmp_path)) == 1 and cached(tmp_path) == [build.backend().name]


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_build_leaves_no_compiler_and_spoils_no_other(start, tmp_path, number):
    killed = start()
    wait_until(lambda: compilers(tmp_path))
    compiler = psutil.Process(*compilers(tmp_path))
    killed.send_signal(number)
    assert "Traceback" not in killed.communicate()[0]
    wait_until(lambda: not compiler.is_running() or compiler.status() == psutil.STATUS_ZOMBIE)
    (tmp_path / "hold").unlink()
    assert "is ready" in start().communicate()[0]
    assert cached(tmp_path) == [build.backend().name]


def test_the_cache_keeps_only_the_latest_builds(start, tmp_path):
    for age in range(1, 7):
        os.utime(write(tmp_path / "cache" / build.folder().name / f"_backend-{age}.so", ""), (0, 1000 - age))
    (tmp_path / "hold").unlink()
    assert start().wait() == 0
    assert set(cached(tmp_path)) == {"_backend-1.so", "_backend-2.so", "_backend-3.so", build.backend().name}


@pytest.mark.parametrize(("command", "status"), [("setup", 2), ("doctor", 3)])
def test_a_cache_that_cannot_be_made_is_named(tmp_path, command, status):
    done = execute([*FOOTHILL, command], FOOTHILL_CACHE_DIR=write(tmp_path / "file", "") / "cache")
    assert done.returncode == status and "set FOOTHILL_CACHE_DIR" in done.stdout + done.stderr


@pytest.mark.parametrize(
    ("groups", "files", "cores", "compilers"),
    [
        ("0::/", {"cpu.max": "max 100000", "memory.max": "max"}, 64, 64),
        ("0::/", {"cpu.max": "250000 100000", "memory.max": 2 << 30}, 3, 2),
        ("0::/job/step", {"job/cpu.max": "400000 100000", "job/step/cpu.max": "max 100000"}, 4, 4),
        (
            "4:memory:/docker/1\n3:cpu,cpuacct:/docker/1",  # whose files are at the top, as a container sees them
            {
                "memory/memory.limit_in_bytes": 1 << 29,
                "cpu,cpuacct/cpu.cfs_quota_us": -1,
                "cpu,cpuacct/cpu.cfs_period_us": 100,
            },
            64,
            1,
        ),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": 800, "cpu/cpu.cfs_period_us": 100}, 8, 8),
    ],
)
def test_a_containers_limits_hold(tmp_path, monkeypatch, groups, files, cores, compilers):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    monkeypatch.setattr(os, "sysconf", lambda _: 1 << 20)
    write(tmp_path / "proc/self/cgroup", groups)
    for name, text in files.items():
        write(tmp_path / "sys/fs/cgroup" / name, f"{text}\n")
    assert (limits.cores(tmp_path), limits.compilers(tmp_path)) == (cores, compilers)
