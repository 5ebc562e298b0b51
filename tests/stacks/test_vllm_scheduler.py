"""On generated workloads, vLLM's own scheduler takes the steps that the simulator takes."""

import random
from pathlib import Path

import numpy as np

from foothill import _serving_core as core
from foothill._serving.settings import make_settings
from foothill._serving.simulator import Simulator
from support import ROOT

MODEL = str(ROOT / "examples/models/qwen3-32b")
LONGEST = 4096
UNIT = 64  # of a shared prefix
# Settings that some cases have, as foothill and as vLLM name them.
CHANGES = [
    ({"async_scheduling": False}, "limits", {"async_scheduling": False}),
    ({"admits_whole_prompts": False}, "limits", {"scheduler_reserve_full_isl": False}),
    ({"max_chunk_tokens": 300}, "limits", {"long_prefill_token_threshold": 300}),
    ({"prefix_cache": False}, "cache", {"enable_prefix_caching": False}),
]


def simulated(simulator, seed):
    """The question for vLLM, and the simulator's answer."""
    draw = random.Random(seed)
    limits = {"max_num_seqs": draw.choice([3, 8, 256]), "max_num_batched_tokens": draw.choice([256, 777, 2048])}
    case = {"limits": dict(limits), "cache": {}, "blocks": draw.choice([34, 45, 70, 500]), "requests": []}
    values = limits | {"tp": 4, "max_model_len": LONGEST, "kv_blocks": case["blocks"]}
    for ours, part, theirs in CHANGES if seed % 2 else ():
        if draw.random() < 0.4:
            values |= ours
            case[part] |= theirs
    prefixes = []
    for _ in range(draw.randint(10, 30)):
        prompt, family = draw.choice([128, 512, draw.randint(1, 3000)]), draw.randint(1, 3)
        units = draw.randint(0, prompt // UNIT) if seed % 3 == 0 else 0
        case["requests"].append([prompt, draw.choice([1, draw.randint(2, 400)]), family, units * UNIT])
        prefixes.append([family * 1000 + unit for unit in range(units)])
    gap = draw.choice([0, 0.05, 1])
    case["arrivals"] = np.cumsum([draw.random() * gap for _ in prefixes]).tolist()

    prompts, outputs, *_ = zip(*case["requests"], strict=True)
    ids, starts = np.concatenate(prefixes), np.cumsum([0, *map(len, prefixes)])
    workload = core.Workload(case["arrivals"], prompts, outputs, ids, starts)
    workload.prefix_unit_tokens = UNIT
    (pool,) = simulator.pools(simulator.complete(make_settings(values), LONGEST))
    pool.overheads.request_seconds = pool.overheads.prompt_token_seconds = pool.overheads.delay_seconds = 0
    outcome = core.simulate(workload, [pool], log_steps=True)
    case["starts"] = [step.start_seconds for step in outcome.steps]
    steps = [[list(entry) for entry in step.entries] for step in outcome.steps]
    return case, {"steps": steps, "preemptions": outcome.pools[0].preemptions}


def test_the_steps_and_preemptions_are_vllms(ask_vllm):
    simulator = Simulator.load(MODEL, None, None)
    cases, ours = zip(*(simulated(simulator, seed) for seed in range(80)), strict=True)
    script = Path(__file__).with_name("vllm_scheduler.py")
    theirs = ask_vllm(script, {"model": MODEL, "max_model_len": LONGEST, "cases": cases})
    assert sum(each["preemptions"] > 0 for each in theirs) > 20
    assert [seed for seed, each in enumerate(ours) if each != theirs[seed]] == []
