"""Predicts published pre-training jobs with examples/pretrain.py, and prints their errors for the manual.

    python tools/validate_training.py measured.csv [--quick]

One constant rests on these jobs, the chip's `fused_overlap`. Each job is predicted with the value that fits the others.
"""

import argparse
import csv
import math
import re
import statistics
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import scipy.optimize

import foothill

EXAMPLE = Path(__file__).parent.parent / "examples/pretrain.py"
SIZES = "layers hidden ffn heads kv_heads vocab seq micro_batch tp pp last_stage_layers"
SWITCHES = "tied sharded_optimizer tp_overlap"

Row = dict[str, str]


def arguments(row: Row, global_batch: int) -> list[str]:
    words = [f"--{name.replace('_', '-')}={row[name]}" for name in SIZES.split()]
    words += [f"--{name.replace('_', '-')}" for name in SWITCHES.split() if row[name] == "1"]
    if stages := re.search(r"stages of ([\d ]+) layers", row["cautions"]):
        words.append(f"--stage-layers={stages[1].replace(' ', ',')}")
    return [*words, f"--global-batch={global_batch}", *["--no-sequence-parallel"] * ("no sequence" in row["framework"])]


def run(row: Row, global_batch: int, overlap: float) -> float:
    with tempfile.NamedTemporaryFile("w", suffix=".toml") as chip:
        print(f'format = 1\nbase = "{row["assumed_chip"]}"\nfused_overlap = {overlap}', file=chip, flush=True)
        words, ranks, stages = arguments(row, global_batch), int(row["devices"]), int(row["pp"])
        report = foothill.run(str(EXAMPLE), words, device=chip.name, ranks=ranks, stages=stages)
    assert report["exit_status"] == 0, row["id"]
    if report["training"]["fits"] is False:
        print(f"{row['id']} ran on the device, but is predicted not to fit")
    return float(report["training"]["step_seconds"])


def step_seconds(row: Row, overlap: float, is_quick: bool) -> float:
    batch, few = int(row["global_batch"]), int(row["devices"]) // int(row["tp"]) * int(row["micro_batch"])
    if not is_quick or batch <= 3 * few:
        return run(row, batch, overlap)
    short, long = run(row, few, overlap), run(row, 2 * few, overlap)  # the pipeline is full in both
    return short + (long - short) * (batch / few - 1)


class Job(NamedTuple):
    row: Row
    apart: float  # the step, with no overlap
    hidden: float  # and with all

    def predicted(self, overlap: float) -> float:
        seconds = self.apart + overlap * (self.hidden - self.apart)
        return int(self.row["global_batch"]) * int(self.row["seq"]) / int(self.row["devices"]) / seconds

    def ratio(self, overlap: float) -> float:
        return self.predicted(overlap) / float(self.row["tokens_per_s_per_device"])


def fitted(jobs: Sequence[Job]) -> float:
    def miss(overlap: float) -> float:
        return sum(math.log(job.ratio(overlap)) ** 2 for job in jobs if "cut to" not in job.row["model"])

    return float(scipy.optimize.minimize_scalar(miss, bounds=(0, 1)).x)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measured", type=Path)
    parser.add_argument("--quick", action="store_true", help="extrapolate from two small batches")
    given = parser.parse_args()
    with given.measured.open() as file:
        rows = [row for row in csv.DictReader(file) if row["framework"].startswith("Megatron") and row["hidden"]]
    jobs = []
    for row in rows:
        apart = step_seconds(row, 0, given.quick)
        jobs.append(Job(row, apart, step_seconds(row, 1, given.quick) if row["tp_overlap"] == "1" else apart))
    errors = []
    for job in jobs:
        overlap, row = fitted([other for other in jobs if other is not job]), job.row
        errors.append(job.ratio(overlap) - 1)
        figures = f"{float(row['tokens_per_s_per_device']):,.0f} | {job.predicted(overlap):,.0f} | {errors[-1]:+.0%}"
        print(f"| {row['model']} | {row['devices']} | {row['tp']} | {row['pp']} | {figures} |")
    print(f"median error of {len(jobs)} jobs: {statistics.median(map(abs, errors)):.1%}")
    print(f"fused_overlap for all: {fitted(jobs):.2f}")


if __name__ == "__main__":
    main()
