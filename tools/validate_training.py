"""Predicts published pre-training jobs with examples/megatron.py, and prints the errors for docs/reference/accuracy.md.

python tools/validate_training.py MEASURED.csv
"""

import argparse
import csv
import re
import statistics
from pathlib import Path

import foothill

EXAMPLE = Path(__file__).parent.parent / "examples/megatron.py"
SIZES = "layers hidden ffn heads kv_heads vocab seq micro_batch tp pp last_stage_layers"
SWITCHES = "tied sharded_optimizer tp_overlap"


def arguments(job: dict[str, str], global_batch: int) -> list[str]:
    words = [f"--{name.replace('_', '-')}={job[name]}" for name in SIZES.split()]
    words += [f"--{name.replace('_', '-')}" for name in SWITCHES.split() if job[name] == "1"]
    if stages := re.search(r"stages of ([\d ]+) layers", job["cautions"]):
        words.append(f"--stage-layers={stages[1].replace(' ', ',')}")
    return [*words, f"--global-batch={global_batch}", *["--no-sequence-parallel"] * ("no sequence" in job["framework"])]


def step_seconds(job: dict[str, str], global_batch: int) -> float:
    sizing = {"ranks": int(job["devices"]), "stages": int(job["pp"]), "device": job["assumed_chip"]}
    report = foothill.run(EXAMPLE, arguments(job, global_batch), check=False, **sizing)
    assert report["exit_status"] == 0, job["id"]
    if not report["training"]["fits"]:
        print(f"{job['id']} ran on the device, but is predicted not to fit")
    return float(report["training"]["step_seconds"])


def tokens_per_second(job: dict[str, str], is_quick: bool) -> float:
    batch, devices = int(job["global_batch"]), int(job["devices"])
    few = devices // int(job["tp"]) * int(job["micro_batch"])
    if is_quick and batch > 3 * few:  # once the pipeline is full, each further micro-batch takes as long
        short, long = step_seconds(job, few), step_seconds(job, 2 * few)
        seconds = short + (long - short) * (batch / few - 1)
    else:
        seconds = step_seconds(job, batch)
    return batch * int(job["seq"]) / devices / seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measured", type=Path)
    parser.add_argument("--quick", action="store_true", help="extrapolate from two small batches")
    given = parser.parse_args()
    with given.measured.open() as file:
        jobs = [job for job in csv.DictReader(file) if job["framework"].startswith("Megatron") and job["hidden"]]
    rows, errors = [], []
    for job in jobs:
        measured, predicted = float(job["tokens_per_s_per_device"]), tokens_per_second(job, given.quick)
        errors.append(abs(predicted / measured - 1))
        layout = f"{job['devices']} | {job['tp']} | {job['pp']}"
        rows.append(f"| {job['model']} | {layout} | {measured:,.0f} | {predicted:,.0f} | {predicted / measured - 1:+.0%} |")
    print(*rows, f"median error of {len(errors)} jobs: {statistics.median(errors):.1%}", sep="\n")


if __name__ == "__main__":
    main()
