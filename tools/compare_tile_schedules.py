"""Compares foothill's schedules with those of the vendor's simulator, over a seeded sweep of tiles and options.

Unpack the wheel pypto 0.2.0 into a folder, and name that. Each kernel takes a few seconds there.
"""

import argparse
import json
import multiprocessing
import os
import random
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

Case = tuple[str, tuple[int, int], list[list[int]], dict[str, dict[int, int]]]  # a kernel, its two tiles, its options
KERNELS = ("matmul", "softmax", "attention", "blocked", "unrolled")


def cases(kernel: str, seed: int, count: int) -> Iterator[Case]:
    pick = random.Random(f"{kernel}{seed}").choice
    tiles = [(rows, size // rows) for rows in (2, 4, 8, 16, 32, 64) for size in (1024, 2048, 4096, 8192)]
    for _ in range(count):
        m, k, n = pick([32, 64, 128]), pick([64, 128]), pick([64, 128, 256])
        options = {
            "vec_nbuffer_setting": pick([{}, {}, {-1: 1}, {-1: 4}, {-1: 16}, {-2: 1, -1: 4}, {0: 4, 1: 4}, {-2: 0}]),
            "cube_l1_reuse_setting": pick([{}, {}, {}, {-1: 1}, {-1: 2}, {-1: 4}, {-1: 8}]),
            "cube_nbuffer_setting": {-1: pick([1, 1, 1, 2, 4])},
        }
        cube = [[m, m * pick([1, 2])], [k, k * pick([1, 2])], [n, n]]
        yield kernel, pick([tile for tile in tiles if 64 <= tile[1] <= 1024]), cube, options


def launch(case: Case) -> Any:
    """With whichever `pypto` the process finds."""
    import tile_schedule_kernels

    import pypto

    kernel, vector, cube, options = case
    function, tensors = getattr(tile_schedule_kernels, kernel)(vector, cube)
    compiled = pypto.frontend.jit(runtime_options={"run_mode": pypto.RunMode.SIM}, pass_options=options)(function)
    compiled(*tensors)
    return compiled


def vendors(case: Case, wheel: str) -> tuple[int, float] | None:
    sys.path.insert(0, wheel)
    os.dup2(os.open("log", os.O_WRONLY | os.O_CREAT), 1)
    os.dup2(1, 2)
    try:
        launch(case)
        events = json.loads(next(Path().glob("output/*/*/merged_swimlane.json")).read_text())["traceEvents"]
    except Exception:  # it sometimes draws no swimlane; the table counts the settings that are left
        return None
    hubs = {each["tid"] for each in events if each.get("name") == "thread_name" and "HUB" in each["args"]["name"]}
    ends = [each["ts"] + each["dur"] for each in events if each["ph"] == "X" and each["tid"] not in hubs]
    return len(ends), max(ends) * 1e-6


def ours(case: Case) -> tuple[int, float]:
    schedule = launch(case).schedule()
    return schedule["tasks"], schedule["predicted_seconds"]


def in_scratch_folder(work: Callable[..., Any], *arguments: Any) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        return work(*arguments)


def ranks(values: tuple[float, ...]) -> list[float]:
    return [sum(other < value for other in values) + values.count(value) / 2 for value in values]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheel", type=os.path.abspath, help="the folder that holds the vendor's pypto")
    parser.add_argument("--seed", type=int, default=4)
    parser.add_argument("--count", type=int, default=24, help="settings for each kernel")
    given = parser.parse_args()
    # The vendor's compiler gets a new process for each kernel, from one that has imported torch.
    multiprocessing.set_forkserver_preload(["torch"])
    server = multiprocessing.get_context("forkserver")
    print("| kernel | settings | same task count | median error in it | rank correlation of times | ratio of times |")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as own:
        own.submit(int).result()
        os.environ["FOOTHILL"] = "0"
        with ProcessPoolExecutor(1, server, max_tasks_per_child=1) as other:
            for kernel in KERNELS:
                pairs = [
                    (*theirs, *own.submit(in_scratch_folder, ours, case).result())
                    for case in cases(kernel, given.seed, given.count)
                    if (theirs := other.submit(in_scratch_folder, vendors, case, given.wheel).result())
                ]
                if len(pairs) < 2:
                    sys.exit(f"the vendor's simulator scheduled no {kernel}; is pypto 0.2.0 in {given.wheel}?")
                tasks, seconds, counts, times = zip(*pairs, strict=True)
                errors = np.abs(np.divide(counts, tasks) - 1)
                print(
                    f"| {kernel} | {len(pairs)} | {np.mean(errors == 0):.0%} | {np.median(errors):.0%} "
                    f"| {statistics.correlation(ranks(seconds), ranks(times)):.2f} "
                    f"| {np.median(np.divide(times, seconds)):.2f} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
