"""What the first use costs, as a ratio to compiling one file that includes PyTorch's headers."""

import importlib.util
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from machine import describe_cpu

PROGRAM = "import torch, torch_npu; torch.ones(4, device='npu').sum().item()"


def cost(command, **variables):
    """CPU seconds, and the peak memory of its largest process in GiB."""
    child = subprocess.Popen(command, env=os.environ | variables, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0, command
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (1 << 20)


with tempfile.TemporaryDirectory() as folder:
    source, script = Path(folder, "peer.cpp"), Path(folder, "program.py")
    source.write_text("#include <ATen/ATen.h>\n#include <torch/library.h>\n")
    script.write_text(PROGRAM)
    headers = Path(importlib.util.find_spec("torch").origin).with_name("include")
    peer, _ = cost(
        [os.environ.get("CXX", "c++"), "-std=c++20", "-O2", f"-isystem{headers}", "-c", source, "-o", os.devnull]
    )
    first, memory = cost([sys.executable, "-m", "foothill", "run", script], FOOTHILL_CACHE_DIR=folder)

print(describe_cpu(), "\n")
print(
    f"The first `foothill run` takes {first:.0f} CPU seconds and {memory:.1f} GiB: {first / peer:.1f} times one file."
)
