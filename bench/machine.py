"""Every benchmark names the machine that it ran on."""

import importlib.metadata
import os
import platform
import re
from pathlib import Path


def describe_cpu():
    info = Path("/proc/cpuinfo").read_text()
    model = re.search(r"model name\s*: (.*)", info)
    features = [name for name in ("avx2", "avx512f", "avx512_bf16", "asimd") if re.search(rf"\b{name}\b", info)]
    cores = len(os.sched_getaffinity(0))
    name = model[1] if model else platform.machine()
    return f"{name}, {cores} cores, {' '.join(features)}; torch {importlib.metadata.version('torch')}"
