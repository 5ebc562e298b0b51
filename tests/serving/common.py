"""What the tests of serving share: toy engines, and the two ways in which a command ends."""

import json

import numpy as np
import pytest

from foothill import _serving_core as core
from support import ROOT, SHARED

QWEN = str(ROOT / "examples/models/qwen3-32b")
DEEPSEEK = str(ROOT / "examples/models/deepseek-v3")
DATA = SHARED / "data"
needs_shared = pytest.mark.skipif(not DATA.is_dir(), reason="the published runs and traces are not at hand")


def step_seconds(tokens):
    """Exact in binary, so that two simulations agree on every tie."""
    return 1 + tokens / 64


def toy_pool(blocks, block, *, seconds=step_seconds, prefix_cache=False, **rules):
    pool = core.Pool()
    pool.prices = core.PriceTable(seconds, lambda _: 0, lambda *_: 0, lambda *_: 0, lambda tokens: tokens / 32)
    pool.cache.blocks, pool.cache.block_tokens, pool.cache.prefix_cache = blocks, block, prefix_cache
    for name, value in rules.items():
        setattr(pool.rules, name, value)
    return pool


def workload_of(requests, prefix_unit=1):
    columns = ([getattr(each, name) for each in requests] for name in ("arrival", "prompt", "output"))
    starts = np.cumsum([0, *(len(each.prefix) for each in requests)])
    workload = core.Workload(*columns, [name for each in requests for name in each.prefix], starts)
    workload.prefix_unit_tokens = prefix_unit
    return workload


def document(foothill, *arguments, status=0):
    done = foothill(*arguments, "--json", "-")
    assert done.status == status, done.err
    return json.loads(done.out)


def refusal(foothill, *arguments):
    done = foothill(*arguments)
    assert done.status == 2, done.out
    return done.err
