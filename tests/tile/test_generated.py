"""Random kernels, shapes and tiles, against PyTorch and against the laws of any schedule."""

import collections
import itertools
import random

import pytest
import torch

import pypto
from pypto import DT_BF16, DT_FP16, DT_FP32, DYNAMIC, STATIC, Tensor
from tile_support import launch

TYPES = {torch.float32: DT_FP32, torch.float16: DT_FP16, torch.bfloat16: DT_BF16}


def cast(m, x, dtype):
    return x.to(dtype) if m is torch else pypto.cast(x, TYPES[dtype])


def in_type(dtype):
    return lambda m, a, b, w: cast(m, cast(m, a, dtype) * cast(m, b, dtype), torch.float32)


def through_three_axes(m, a, b, w):
    if m is pypto:
        pypto.set_vec_tile_shapes(*pypto.get_vec_tile_shapes(), 16)
    return m.sum(m.unsqueeze(a, 1) * m.unsqueeze(w[:2], 0), 1)


def in_order(m, a, b, w):
    if m is pypto:
        pypto.set_vec_tile_shapes(4, 256)
    return m.topk(a, a.shape[1])[0]


# Each maps rows to rows, with `m` as either torch or pypto. On whole numbers within the bound, each is exact.
STEPS = [
    lambda m, a, b, w: a + b,
    lambda m, a, b, w: 3 - a * b,
    lambda m, a, b, w: m.maximum(a, -b),
    lambda m, a, b, w: m.abs(a) - w[:1],
    lambda m, a, b, w: m.where(a > b, a, b * 2),
    lambda m, a, b, w: a - m.amax(b, -1, True),
    lambda m, a, b, w: m.sum(a, -1, True) + m.amin(a, 1, True) * b,
    lambda m, a, b, w: m.floor(a / 4),
    lambda m, a, b, w: m.cumsum(a, 1),
    lambda m, a, b, w: a @ w,
    lambda m, a, b, w: m.transpose(w @ m.transpose(a, 0, 1), 0, 1),
    lambda m, a, b, w: m.concat([a[:, 3:], b[:, :3]], 1),
    through_three_axes,
    in_order,
    in_type(torch.float16),
    in_type(torch.bfloat16),
]
BOUND = 50.0


def compute(m, plan, x, w, set_tile):
    values = [x]
    for step, left, right, tile in plan:
        set_tile(*tile)
        values.append(m.clip(STEPS[step](m, values[left], values[right], w), -BOUND, BOUND))
    return values[-1]


def kernel(x: Tensor([DYNAMIC, STATIC]), w: Tensor(), totals: Tensor(), out: Tensor([DYNAMIC, STATIC]), case):
    pypto.set_cube_tile_shapes(*case["cube"])
    pypto.set_vec_tile_shapes(8, 64)
    block = case["block"]
    total = pypto.zeros(1, x.shape[1])
    for first in pypto.loop(0, x.shape[0], block, unroll_list=case["unroll"]):
        result = compute(pypto, case["plan"], x[first : first + block], w, pypto.set_vec_tile_shapes)
        out[first:, :] = result
        if case["carries"]:
            total = total + result.sum(0, True)
    totals[:] = total


def assert_lawful(schedule):
    tasks = schedule["first_tasks"]
    slack = 1e-12
    assert len(tasks) == schedule["tasks"]
    cores, paths = collections.defaultdict(list), []
    for task in tasks:
        for before in task["waits_for"]:
            assert task["start_seconds"] >= tasks[before]["start_seconds"] + tasks[before]["seconds"] - slack
        paths.append(task["seconds"] + max((paths[before] for before in task["waits_for"]), default=0))
        cores[task["core"]].append((task["start_seconds"], task["start_seconds"] + task["seconds"]))
    for spans in map(sorted, cores.values()):
        assert all(end <= start + slack for (_, end), (start, _) in itertools.pairwise(spans))
        assert spans[-1][1] <= schedule["predicted_seconds"] + slack
    assert schedule["predicted_seconds"] >= max(*paths, schedule["critical_path_seconds"], schedule["work_seconds"])


@pytest.mark.parametrize("seed", range(60))
def test_a_random_kernel(seed):
    rng = random.Random(seed)
    torch.manual_seed(seed)
    rows, width = rng.randint(1, 150), rng.choice([4, 16, 37, 64, 200])
    tiles = [(rng.choice([1, 3, 8, 32]), rng.choice([16, 64, 128])) for _ in range(2)]
    count = rng.randint(1, 9)
    case = {
        "plan": [
            (rng.randrange(len(STEPS)), rng.randint(max(0, at - 1), at), rng.randint(0, at), rng.choice(tiles))
            for at in range(count)
        ],
        "cube": [[size, size * rng.randint(1, 2)] for size in rng.choices([16, 32, 64], k=3)],
        "block": rng.choice([1, 7, 32, 64]),
        "unroll": rng.choice([None, [2], [8, 3]]),
        "carries": rng.random() < 0.5,
    }
    options = {
        "device_sched_mode": rng.randrange(4),
        "launch_sched_aicpu_num": rng.randint(1, 4),
        "launch_sched_same_cluster": rng.randrange(2),
        "launch_early_mode": rng.randrange(3),
        "stitch_function_max_num": rng.choice([1, 3, 128]),
    }
    x, w = torch.randint(-9, 10, (rows, width)).float(), torch.randint(-2, 3, (width, width)).float()
    merges = {
        "vec_nbuffer_setting": rng.choice([{}, {-1: 3}, {-2: 1, -1: 5}, {1: 2}]),
        "cube_l1_reuse_setting": rng.choice([{}, {-1: 3}, {0: (2, "left")}]),
        "cube_nbuffer_setting": {-1: rng.choice([1, 2])},
        "sg_set_scope": rng.choice([-1, -1, 1]),
    }
    jitted, totals = pypto.jit(runtime_options=options, pass_options=merges)(kernel), torch.zeros(1, width).npu()

    expected = compute(torch, case["plan"], x, w, lambda *_: None)
    assert torch.equal(launch(jitted, x, w, totals, x * torch.nan, case=case), expected)
    assert torch.equal(totals.cpu(), expected.sum(0, True) * case["carries"])
    assert_lawful(jitted.schedule(tasks=10**6))
