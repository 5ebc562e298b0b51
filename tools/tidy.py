"""Runs clang-tidy on the given C++ files, or on all of them, on every core."""

import concurrent.futures
import importlib.util
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pybind11

# From release 21 on it skips system headers, which is minutes off every file that includes PyTorch's.
PREFERRED = "clang-tidy-22"


def find_tool() -> str:
    for name in (PREFERRED, "clang-tidy"):
        if shutil.which(name) or subprocess.run(["tools/need", name]).returncode == 0:
            return name
    sys.exit(1)


def flags_for(path: Path) -> list[str]:
    torch = importlib.util.find_spec("torch")
    assert torch is not None and torch.origin is not None
    headers = Path(torch.origin).parent / "include"
    libraries = [headers, headers / "torch/csrc/api/include"] if "backend" in path.parts else [pybind11.get_include()]
    system = [f"-isystem{folder}" for folder in (*libraries, sysconfig.get_path("include"))]
    return ["-std=c++20", "-Isrc", "-Itests/core", *system]


def main() -> int:
    tool = find_tool()
    files = list(map(Path, sys.argv[1:])) or sorted(
        path for top in ("src", "tests") for path in Path(top).rglob("*.cpp")
    )

    def is_clean(path: Path) -> bool:
        done = subprocess.run([tool, "--quiet", str(path), "--", *flags_for(path)], capture_output=True, text=True)
        if done.returncode != 0:
            print(done.stdout or done.stderr, flush=True)
        return done.returncode == 0

    with concurrent.futures.ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        clean = sum(pool.map(is_clean, files))
    print(f"{tool}: {clean} of {len(files)} files are clean")
    return 0 if clean == len(files) else 1


if __name__ == "__main__":
    sys.exit(main())
