"""Fits the engines' built-in constants to a table of measured runs, and scores them on runs left out of the fit.

    python tools/fit_serving.py measured.csv --models DIR [--write]

Prints the tables of docs/reference/accuracy.md. --write stores the constants and the error after calibration. Run it
again whenever the cost model changes.
"""

import argparse
import collections
import json

from foothill._serving import comparison
from foothill._serving.constants import FITTED_FILE, Constants
from foothill._serving.fitting import Knob, Observation, fit, fit_deployment
from foothill._serving.readers.context import Context
from foothill._serving.runs import SCORED
from foothill._serving.settings import Given

# Where each fit starts, and what it is drawn back to. The times to issue a pass are round figures from reports on
# vllm-ascend's tracker (an eager MoE layer 3.4 ms, a piecewise layer 0.83 ms) and from ATB's operator profiles. The
# others are guesses, made with the published runs in view.
COMMON = Constants(
    step_seconds=3e-3,
    prefill_step_seconds=10e-3,
    sequence_seconds=100e-6,
    kernel_gap_seconds=3e-6,
    exchange_seconds=20e-6,
    request_seconds=2e-3,
    prompt_token_seconds=2e-6,
    delay_seconds=15e-3,
)
VLLM = COMMON.model_copy(
    update={"eager_layer_seconds": 1.2e-3, "eager_moe_layer_seconds": 2.2e-3, "piecewise_layer_seconds": 0.83e-3}
)
MINDIE = COMMON.model_copy(update={"launch_seconds": 24e-6})
START = {
    "vllm": VLLM,
    "vllm_v0": VLLM.model_copy(update={"intake_seconds": 5e-3}),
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
    Knob(("piecewise_layer_seconds",), 0.3, ("vllm",)),
    Knob(("kernel_gap_seconds",), 0.7),
    Knob(("exchange_seconds",), 0.7),
    Knob(("delay_seconds",), 0.5),
    *(Knob((name,), 0.25) for name in SCALES),
    *(Knob(("sequence_seconds",), 0.7, (family,)) for family in START),
    *(Knob((name,), 0.7, kin) for name in OWN for kin in KIN),
    *(Knob((name,), spread, kin) for name, spread in zip(SCALES[2:], (0.25, 0.5), strict=True) for kin in KIN),
]
NOISE = 0.1
GROUP_WEIGHT = 12  # every group counts as so many runs, however many it has


def observation(run, weight=1.0):
    return Observation(run.setup, run.measured, weight)


def fit_all(runs):
    sizes = collections.Counter(run.group for run in runs)
    return fit([observation(run, min(GROUP_WEIGHT / sizes[run.group], 2)) for run in runs], START, KNOBS, NOISE)


def row(run, constants, group):
    predicted = run.setup.predict(constants[observation(run).family])
    return {"id": run.id, "group": group, "predicted": predicted, "measured": run.measured}


def after_three_runs(runs, left_out):
    """Each deployment is calibrated on its first, middle and last run, from constants that never saw its group."""
    deployments = collections.defaultdict(list)
    for run in runs:
        deployments[run.setup.simulator.subject(run.setup.settings)].append(run)
    rows = []
    for subject, members in deployments.items():
        if len(members) > 3:
            used = [members[0], members[len(members) // 2], members[-1]]
            constants = fit_deployment(list(map(observation, used)), left_out[members[0].group][subject.family])
            rows += [row(run, {subject.family: constants}, str(subject)) for run in members if run not in used]
    return rows


def report(title, rows):
    scores = comparison.score_by_group(rows)
    print(f"\n| {title} | runs | TPOT | throughput | TTFT |\n|---|--:|--:|--:|--:|")
    for group, each in scores["groups"].items():
        members = [each for each in rows if each["group"] == group]
        misses = [comparison.ratios(member["predicted"], member["measured"]) for member in members]
        worst = {name: max((abs(miss[name] - 1) for miss in misses if name in miss), default=None) for name in SCORED}
        cells = [
            "-" if worst[name] is None else f"{each[name]['median_error']:.0%} ({worst[name]:.0%})" for name in SCORED
        ]
        print(f"| {group} | {each['rows']} | {' | '.join(cells)} |")
    print(f"| **median** | | {' | '.join(f'**{error:.0%}**' for error in scores['median_of_groups'].values())} |")
    band = {name: round(error, 2) for name, error in scores["median_of_groups"].items()}
    return band | {"p90": {name: round(scores[name]["p90_error"], 2) for name in SCORED}}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table")
    parser.add_argument("--models")
    parser.add_argument("--write", action="store_true")
    options = parser.parse_args()
    # The published runs that name no release are vLLM's, from before full graphs became its default.
    given = Given({"engine_version": "0.13"})
    runs = comparison.read_runs([options.table], Context(models=options.models, given=given))
    if unusable := [f"{run.id}: {run.reason}" for run in runs if run.setup is None]:
        parser.error("\n".join(unusable))

    constants = fit_all(runs)
    report("fitted to all groups", [row(run, constants, run.group) for run in runs])
    groups = dict.fromkeys(run.group for run in runs)
    left_out = {group: fit_all([run for run in runs if run.group != group]) for group in groups}
    report("group left out", [row(run, left_out[run.group], run.group) for run in runs])
    band = report("calibrated on three runs", after_three_runs(runs, left_out))
    if options.write:
        rounded = {family: {name: float(f"{value:.3g}") for name, value in each} for family, each in constants.items()}
        FITTED_FILE.write_text(json.dumps({"constants": rounded, "calibrated_error": band}, indent=2) + "\n")


if __name__ == "__main__":
    main()
