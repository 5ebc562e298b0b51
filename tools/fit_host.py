"""Fits what the host pays for each kind of call, and scores it on cases and sources left out of the fit.

    python tools/fit_host.py LOOPS.jsonl REPLAY.py API_STATISTIC.csv...

LOOPS.jsonl has eager loops with their `measured_us`, and REPLAY.py runs each in a range named by its `id`. The tables
are the profiler's. Prints the constants of src/cost/host.cpp.
"""

import argparse
import collections
import csv
import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from foothill import _chips, _core

CHIP = "910B2"
UNIT_US = _chips.resolve(CHIP).host_dispatch_seconds * 1e6
SHARES = _core.host_shares()
FITTED = [name for name in SHARES if name != "simple"]
# Two hosts of one published serving benchmark differ by this. It is taken as the median for any two.
BETWEEN_HOSTS = 1.6

# The first that matches holds. A count's time includes its sync.
API_CALLS = {
    r"hcom_": {"collective": 1},
    r"aclnnNonzero": {"counting": 1, "sync": 1},
    r"aclnn(ApplyAdam|IndexPut|EmbeddingDenseBackward)": {"several": 1},
    r"aclnn(FlashAttention|RmsNorm|SwiGlu|\w*Rotary)": {"fused": 1},
    r"aclnnMatmul": {"matmul": 1},
    r"aclnn(?!Index$)": {"simple": 1},  # an index by an empty mask launches nothing
}


class Case(NamedTuple):
    source: str
    measured_us: float
    calls: Mapping[str, float]
    device_us: float = 0  # that the host waits for

    def predicted_us(self, shares: Mapping[str, float]) -> float:
        return self.device_us + UNIT_US * sum(shares[name] * count for name, count in self.calls.items())


def api_cases(paths: Sequence[Path]) -> Iterator[Case]:
    """Each call's mean over all tables, with the sizing of its workspace."""
    spent: dict[str, float] = collections.defaultdict(float)
    counts: collections.Counter[str] = collections.Counter()
    idle_syncs = []
    for path in paths:
        for row in csv.DictReader(path.read_text().splitlines()):
            spent[row["API Name"].removesuffix("GetWorkspaceSize")] += float(row["Time(us)"])
            counts[row["API Name"]] += int(row["Count"])
            if row["API Name"].startswith("aclrtSynchronizeDevice"):
                idle_syncs.append(float(row["Min(us)"]))
    yield Case("profile", float(np.mean(idle_syncs)), {"sync": 1})
    for name, total in spent.items():
        if calls := next((calls for pattern, calls in API_CALLS.items() if re.match(pattern, name)), None):
            yield Case("profile", total / counts[name], calls)


def loop_cases(loops: Path, replay: Path) -> Iterator[Case]:
    """Those that the host decides. Their calls are counted from a run's own trace."""
    with tempfile.TemporaryDirectory() as folder:
        outputs = [f"--json={folder}/report", f"--trace={folder}/trace"]
        command = [sys.executable, "-m", "foothill", "run", "--no-values", "--device", CHIP, *outputs, replay, loops]
        rounds = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)["rounds"]
        report, trace = (json.loads(Path(folder, name).read_text()) for name in ("report", "trace"))
    stretches = {each["name"]: each for each in report["ranges"]}
    spans = {event["name"]: event for event in trace["traceEvents"] if event.get("cat") == "range"}
    dispatches = [event for event in trace["traceEvents"] if event.get("cat") == "dispatch"]
    for loop in map(json.loads, loops.read_text().splitlines()):
        stretch, span = stretches[loop["id"]], spans[loop["id"]]
        ops = [each["name"].split()[1] for each in dispatches if 0 < each["ts"] + 1 - span["ts"] < span["dur"]]
        calls = collections.Counter("plain_copy" if op == "aten::copy_" else _core.host_call_of(op) for op in ops)
        calls["sync"] = rounds if loop.get("sync") else 1
        rest = stretch["host_dispatch_seconds"] * 1e6 - Case("", 0, calls).predicted_us(SHARES)
        calls["light"] = round(rest / UNIT_US / SHARES["light"])
        if not loop.get("sync"):
            del calls["sync"]  # the replay's last, which was not timed
        device_us = stretch["device_busy_seconds"] * 1e6 / rounds
        if device_us < 0.8 * loop["measured_us"] and stretch["bound"] == "host":
            each_round = {name: count / rounds for name, count in calls.items()}
            yield Case("loops", loop["measured_us"], each_round, device_us if loop.get("sync") else 0)


def misses(cases: Sequence[Case], shares: Mapping[str, float]) -> list[float]:
    return [np.log(case.measured_us / case.predicted_us(shares)) for case in cases]


def fit(cases: Sequence[Case]) -> dict[str, float]:
    """A share that no case bears on stays at 1."""

    def shares(logs: np.ndarray) -> dict[str, float]:
        return {"simple": 1.0, **dict(zip(FITTED, np.exp(logs), strict=True))}

    def residuals(logs: np.ndarray) -> list[float]:
        return [*misses(cases, shares(logs)), *logs / 100]

    return shares(least_squares(residuals, np.zeros(len(FITTED)), loss="soft_l1", f_scale=0.1).x)


def show(title: str, logs: Sequence[float] | np.ndarray) -> None:
    low, high = np.exp(np.percentile(logs, [10, 90]))
    print(f"{title:<36}{np.median(np.abs(np.expm1(np.negative(logs)))):>7.0%}{low:>7.2f}{high:>7.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("loops", type=Path)
    parser.add_argument("replay", type=Path)
    parser.add_argument("tables", type=Path, nargs="+")
    options = parser.parse_args()
    cases = [*loop_cases(options.loops, options.replay), *api_cases(options.tables)]
    for name, units in fit(cases).items():
        print(f"{name:<12}{units:>7.2f}  ({units * UNIT_US:.0f} us; built in: {SHARES[name]})")

    print(f"\n{'left out':<36}{'median':>7}{'10th':>7}{'90th':>7}  (of measured / predicted)")
    alone = [misses([case], fit(cases[:at] + cases[at + 1 :]))[0] for at, case in enumerate(cases)]
    for source in dict.fromkeys(case.source for case in cases):
        own, others = ([case for case in cases if (case.source == source) == is_own] for is_own in (True, False))
        show(f"each of {len(own)} cases of {source}", [x for x, case in zip(alone, cases, strict=True) if case in own])
        show(f"all of {source}", misses(own, fit(others)))
    show("each case: a known host", alone)
    normal = NormalDist(0, np.log(BETWEEN_HOSTS) / NormalDist(0, 2**0.5).inv_cdf(0.75))
    show("the same, on any host", np.add.outer(alone, normal.quantiles(100)).ravel())


if __name__ == "__main__":
    main()
