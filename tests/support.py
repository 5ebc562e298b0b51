"""Running programs as a user would."""

import dataclasses
import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"  # published data, where it is at hand
FOOTHILL = [sys.executable, "-m", "foothill"]
MARKUP = "<img src=x onerror=alert(1)>"  # fit for a file's name


def environment(**changes):
    merged = {**os.environ, **changes}
    return {name: value for name, value in merged.items() if value is not None}


def execute(command, cwd=None, timeout=600, **changes):
    return subprocess.run(
        [*map(str, command)], cwd=cwd, env=environment(**changes), capture_output=True, text=True, timeout=timeout
    )


def write(path, source):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(source).lstrip("\n"))
    return path


def python(source, **changes):
    """The standard output of a program that must succeed."""
    done = execute([sys.executable, "-c", textwrap.dedent(source)], **changes)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@dataclasses.dataclass
class Run:
    status: int
    stdout: str
    stderr: str
    report: dict


def foothill_run(folder, *arguments, **changes):
    report = folder / "report.json"
    done = execute([*FOOTHILL, "run", "--json", report, *arguments], cwd=folder, **changes)
    assert report.exists(), done.stderr
    return Run(done.returncode, done.stdout, done.stderr, json.loads(report.read_text()))


def run_source(folder, source, *flags, **changes):
    return foothill_run(folder, *flags, write(folder / "program.py", source), **changes)


def torchrun(folder, source):
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    loopback = ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    return foothill_run(folder, *launcher, *loopback, write(folder / "program.py", source))


def two_ranks(folder, source, *flags):
    """As under torchrun, with `dist` and `rank` ready, for one import of torch instead of three."""
    start = f"""
        import os, torch, torch_npu, torch.distributed as dist
        rank = int(os.fork() == 0)
        dist.init_process_group("hccl", "file://{folder}/store", rank=rank, world_size=2)
        torch.npu.set_device(rank)
    """
    end = "dist.destroy_process_group()\nassert rank == 1 or os.wait()[1] == 0"
    return run_source(folder, "\n".join(map(textwrap.dedent, (start, source, end))), *flags)


def marks(finding):
    """The trailing comments of a race's two lines."""
    return tuple(finding[side]["source"].partition("# ")[2] for side in ("first", "second"))
