"""Fits the engines' built-in constants to tables of measured runs, and scores them with each source left out.

    python tools/fit_serving.py TABLE... [--write]

Each table has a folder `models` beside or above it. A run's source is its `source_repo`, or else its table. Prints the
tables of docs/reference/accuracy.md. --write stores the constants and the errors. Run it again whenever the cost model
changes.
"""

import argparse
import collections
import csv
import json
import statistics

import numpy as np

from foothill._serving import comparison
from foothill._serving.constants import FITTED_FILE, Constants
from foothill._serving.fitting import Knob, Observation, fit, fit_deployment
from foothill._serving.readers.context import Context
from foothill._serving.runs import SCORED, ratios

# Where each fit starts, and what it is drawn back to. The times to issue a pass are round figures from reports on
# vllm-ascend's tracker (an eager MoE layer 3.4 ms, a piecewise layer 0.83 to 1.5 ms) and from ATB's operator profiles.
# The others are guesses, made with the published runs in view.
COMMON = Constants(
    step_seconds=3e-3,
    prefill_step_seconds=10e-3,
    sequence_seconds=100e-6,
    rank_sync_seconds=0.5e-3,
    kernel_gap_seconds=1.5e-6,
    exchange_seconds=10e-6,
    request_seconds=2e-3,
    prompt_token_seconds=2e-6,
    delay_seconds=15e-3,
)
EAGER = COMMON.model_copy(update={"eager_layer_seconds": 1.2e-3, "eager_moe_layer_seconds": 2.2e-3})
GRAPHS = {"piecewise_layer_seconds": 0.9e-3, "replay_layer_seconds": 0.4e-3, "exposed_share": 0.25}
MINDIE = COMMON.model_copy(update={"launch_seconds": 20e-6})
START = {
    "vllm": EAGER.model_copy(update=GRAPHS | {"step_seconds": 5e-3}),
    "vllm_v0": EAGER.model_copy(update={"intake_seconds": 5e-3}),
    "mindie": MINDIE,
    "mindie_2.1": MINDIE,
}

# Families that share their constants, but for the host's time for a sequence.
KIN = [("vllm",), ("vllm_v0",), ("mindie", "mindie_2.1")]
OWN = ("step_seconds", "prefill_step_seconds", "request_seconds")
SCALES = ("decode_scale", "decode_attention_scale", "prefill_scale", "prefill_attention_scale")
KNOBS = [
    Knob(("launch_seconds",), 0.4, KIN[-1]),
    Knob(("intake_seconds",), 1.0, ("vllm_v0",)),
    *(Knob((name,), 0.3, ("vllm", "vllm_v0")) for name in ("eager_layer_seconds", "eager_moe_layer_seconds")),
    *(Knob((name,), 0.3, ("vllm",)) for name in GRAPHS),
    Knob(("kernel_gap_seconds",), 0.5),
    Knob(("exchange_seconds",), 0.5),
    Knob(("delay_seconds",), 0.5),
    *(Knob((name,), 0.15) for name in SCALES),
    *(Knob(("sequence_seconds",), 0.7, (family,)) for family in START),
    *(Knob((name,), 0.5, kin) for name in OWN for kin in KIN),
    *(Knob((name,), spread, kin) for name, spread in zip(SCALES[2:], (0.25, 0.5), strict=True) for kin in KIN),
]
# Each group has a factor of its own on these, so that the constants are those of a typical host.
HOST = (*OWN, "sequence_seconds", *(name for name in Constants.model_fields if "layer" in name or "launch" in name))
HOST_SPREAD = 0.2
NOISE = 0.1
GROUP_WEIGHT = 6  # every group counts as so many runs, however many it has
# The sources that are left out have still shaped the mechanisms. A stranger's misses are taken to be so many times
# theirs, as logarithms.
STRANGER = 1.8


def sources_of(path):
    with open(path, newline="", encoding="utf-8-sig") as file:
        return {row["group"]: row.get("source_repo") or path for row in csv.DictReader(file)}


def observations_of(runs):
    sizes = collections.Counter(run.group for run in runs)
    weights = {group: min(GROUP_WEIGHT / size, 2) for group, size in sizes.items()}
    return [Observation(run.setup, run.measured, weights[run.group], (family_of(run), run.group)) for run in runs]


def family_of(run):
    return Observation(run.setup, run.measured).family


def fit_all(observations):
    """By family, and by family and group."""
    hosts = dict.fromkeys(each.host for each in observations)
    knobs = [
        Knob(knob.names, knob.spread, knob.families and (*knob.families, *(h for h in hosts if h[0] in knob.families)))
        for knob in KNOBS
    ]
    for group in dict.fromkeys(group for _, group in hosts):
        knobs.append(Knob(HOST, HOST_SPREAD, tuple(host for host in hosts if host[1] == group)))
    return fit(observations, START | {host: START[host[0]] for host in hosts}, knobs, NOISE)


def misses_of(run, constants):
    """A paced run's throughput is set by its arrivals, and would flatter."""
    found = ratios(run.setup.predict(constants), run.measured)
    return {name: ratio for name, ratio in found.items() if not (name == "throughput" and run.setup.load.is_paced)}


def after_three_runs(runs, start_of):
    """Each deployment is calibrated on its first, middle and last run, from constants that never saw its source."""
    deployments, groups = collections.defaultdict(list), {}
    for run in runs:
        deployments[run.setup.simulator.subject(run.setup.settings)].append(run)
    for subject, members in deployments.items():
        if len(members) > 3:
            used = [members[0], members[len(members) // 2], members[-1]]
            constants = fit_deployment([Observation(run.setup, run.measured) for run in used], start_of(members[0]))
            groups[str(subject)] = [misses_of(run, constants) for run in members if run not in used]
    return groups


def percentile(groups, name, share, of):
    """Over all the runs, with each group counting alike."""
    found = [[of(miss[name]) for miss in misses if name in miss] for misses in groups.values()]
    values, weights = np.array(sorted((value, 1 / len(each)) for each in found for value in each)).T
    return float(np.interp(share * weights.sum(), np.cumsum(weights) - weights / 2, values))


def band_of(groups, widening=1.0):
    def errors(share):
        return {name: round(percentile(groups, name, share, lambda r: abs(r**widening - 1)), 2) for name in SCORED}

    def ends(name):
        """Of measured over predicted. Few groups can all miss on one side, so each end is at least the median's."""
        low, high = (percentile(groups, name, share, lambda ratio: ratio**-widening) for share in (0.1, 0.9))
        return [round(min(low, 1 - medians[name]), 2), round(max(high, 1 + medians[name]), 2)]

    medians = {name: max(error, 0.01) for name, error in errors(0.5).items()}
    return medians | {"p90": errors(0.9), "range": {name: ends(name) for name in SCORED}}


def for_a_stranger(groups):
    """Where the device decides, the ranges are widened half as far. With so many clients, throughput follows TPOT."""
    band = band_of(groups, STRANGER)
    narrower = band_of(groups, STRANGER**0.5)["range"].items()
    device = {name: [round(min(low, 1 - band[name]), 2), high] for name, (low, high) in narrower}
    band |= {"range": device, "host_range": band["range"]}
    for ends in (band["range"], band["host_range"]):
        both = [*ends["throughput"], *(round(1 / end, 2) for end in ends["tpot"])]
        ends["throughput"] = [min(both), max(both)]
    return band


def report(title, groups):
    print(f"\n| {title} | runs | TPOT | throughput | TTFT | within 25% |\n|---|--:|--:|--:|--:|--:|")
    for group, misses in groups.items():
        found = [[miss[name] for miss in misses if name in miss] for name in SCORED]
        cells = [
            f"{statistics.median(abs(ratio - 1) for ratio in each):.0%} ({statistics.median(each):.2f})"
            if each
            else "-"
            for each in found
        ]
        within = statistics.mean(abs(ratio - 1) <= 0.25 for each in found for ratio in each)
        print(f"| {group} | {len(misses)} | {' | '.join(cells)} | {within:.0%} |")
    print(f"| **all** | | {' | '.join(f'**{band_of(groups)[name]:.0%}**' for name in SCORED)} | |")


def by_group(runs, constants_of):
    groups = collections.defaultdict(list)
    for run in runs:
        groups[run.group].append(misses_of(run, constants_of(run)))
    return groups


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+")
    parser.add_argument("--models")
    parser.add_argument("--write", action="store_true")
    options = parser.parse_args()
    runs = comparison.read_runs(options.tables, Context(models=options.models))
    if unusable := [f"{run.id}: {run.reason}" for run in runs if run.setup is None]:
        parser.error("\n".join(unusable))
    sources = {group: source for path in options.tables for group, source in sources_of(path).items()}
    if len(set(sources.values())) < 2:
        parser.error("the runs must be of two sources or more, for one to be left out")

    observations = observations_of(runs)
    constants = fit_all(observations)
    report("fitted to all", by_group(runs, lambda run: constants[family_of(run)]))
    hosts = {
        key[1]: each.step_seconds / constants[key[0]].step_seconds
        for key, each in constants.items()
        if key not in START
    }
    print("\nEach host's time over the typical:", ", ".join(f"{group} {factor:.2f}" for group, factor in hosts.items()))
    without = {
        source: fit_all([each for each in observations if sources[each.host[1]] != source])
        for source in dict.fromkeys(sources.values())
    }

    def left_out(run):
        return without[sources[run.group]][family_of(run)]

    report("source left out", unseen := by_group(runs, left_out))
    report("calibrated on three runs", calibrated := after_three_runs(runs, left_out))
    bands = {"unseen_error": for_a_stranger(unseen), "calibrated_error": band_of(calibrated)}
    print(*(f"\n{name}: {json.dumps(band)}" for name, band in bands.items()))
    if options.write:
        rounded = {family: {name: float(f"{value:.3g}") for name, value in constants[family]} for family in START}
        FITTED_FILE.write_text(json.dumps({"constants": rounded, **bands}, indent=2) + "\n")


if __name__ == "__main__":
    main()
