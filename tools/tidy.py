"""Runs clang-tidy on the given C++ files, or on all of them, on every core."""

import concurrent.futures
import importlib.util
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import pybind11

# From release 21 on it skips system headers, which is minutes off every file that includes PyTorch's.
PREFERRED = "clang-tidy-22"
# A file belongs to the first of these folders that it is in.
HEAVY_HEADERS = {
    "backend": "ATen/ATen.h ATen/core/dispatch/Dispatcher.h torch/library.h",
    "binding": "pybind11/pybind11.h pybind11/stl.h",
    "tests": "gtest/gtest.h random",
    "src": "algorithm cmath functional map memory optional span string unordered_map vector",
}


def find_tool() -> str:
    for name in (PREFERRED, "clang-tidy"):
        if shutil.which(name) or subprocess.run(["tools/need", name]).returncode == 0:
            return name
    sys.exit(1)


def flags_for(part: str) -> list[str]:
    torch = importlib.util.find_spec("torch")
    assert torch is not None and torch.origin is not None
    headers = Path(torch.origin).parent / "include"
    libraries = [headers, headers / "torch/csrc/api/include"] if part == "backend" else [pybind11.get_include()]
    system = [f"-isystem{folder}" for folder in (*libraries, sysconfig.get_path("include"))]
    return ["-std=c++20", "-Isrc", "-Itests/core", *system]


def part_of(path: Path) -> str:
    return next(part for part in HEAVY_HEADERS if part in path.parts)


def precompile(tool: str, part: str, scratch: str) -> list[str]:
    """The flags for a part's files. Parsing its libraries' headers once saves over half of the time."""
    flags = flags_for(part)
    compiler = shutil.which(tool.replace("clang-tidy", "clang++"))
    if compiler is None:
        return flags
    header, compiled = (Path(scratch, part + suffix) for suffix in (".h", ".pch"))
    header.write_text("".join(f"#include <{name}>\n" for name in HEAVY_HEADERS[part].split()))
    subprocess.run(
        [compiler, "-xc++-header", "-fpch-instantiate-templates", header, "-o", compiled, *flags], check=True
    )
    return [*flags, "-include-pch", str(compiled)]


def main() -> int:
    tool = find_tool()
    files = list(map(Path, sys.argv[1:])) or sorted(
        path for top in ("src", "tests") for path in Path(top).rglob("*.cpp")
    )
    parts = sorted(set(map(part_of, files)))

    def is_clean(path: Path) -> bool:
        done = subprocess.run([tool, "--quiet", str(path), "--", *flags[part_of(path)]], capture_output=True, text=True)
        if done.returncode != 0:
            print(done.stdout or done.stderr, flush=True)
        return done.returncode == 0

    with (
        tempfile.TemporaryDirectory() as scratch,
        concurrent.futures.ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool,
    ):
        flags = dict(zip(parts, pool.map(lambda part: precompile(tool, part, scratch), parts), strict=True))
        clean = sum(pool.map(is_clean, files))
    print(f"{tool}: {clean} of {len(files)} files are clean")
    return 0 if clean == len(files) else 1


if __name__ == "__main__":
    sys.exit(main())
