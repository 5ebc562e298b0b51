"""Each scheduler's batches against those of the plain one."""

import math
import random

import pytest

from foothill import _serving_core as core
from serving import plain
from serving.common import step_seconds, toy_pool, workload_of

BLOCK = 4
LONGEST = 40


def random_requests(chance, shares_prefixes=False):
    requests, now = [], 0
    for index in range(chance.randint(5, 30)):
        now += chance.choice((0, 0, 0.5, 2, 9))
        prompt = chance.randint(1, 28)
        prefix = (chance.randrange(3),) * chance.randint(0, prompt // BLOCK) if shares_prefixes else ()
        requests.append(plain.Request(index, now, prompt, chance.randint(1, LONGEST - 28), prefix))
    return requests


def compare(engine, pool, requests):
    outcome = core.simulate(workload_of(requests, BLOCK), [pool], log_steps=True)
    assert [(step.start_seconds, step.entries) for step in outcome.steps] == plain.run(engine, requests, step_seconds)
    return outcome.pools[0]


@pytest.mark.parametrize("prefix_cache", [False, True])
def test_vllm(prefix_cache):
    preemptions = hits = 0
    for seed in range(150):
        chance = random.Random(seed)
        chunked = chance.random() < 0.8
        blocks, running = chance.randint(LONGEST // BLOCK, 30), chance.randint(1, 8)
        budget = chance.randint(3 if chunked else LONGEST, 60)
        chunk = chance.choice((5, core.UNLIMITED)) if chunked else core.UNLIMITED
        rules = {
            "max_step_tokens": budget,
            "max_running": running,
            "chunked_prefill": chunked,
            "max_chunk_tokens": chunk,
        }
        engine = plain.Vllm(blocks, BLOCK, budget, running, chunked, chunk, prefix_cache)
        totals = compare(
            engine, toy_pool(blocks, BLOCK, prefix_cache=prefix_cache, **rules), random_requests(chance, prefix_cache)
        )
        preemptions, hits = preemptions + totals.preemptions, hits + totals.cached_tokens
    assert preemptions > 100
    assert (hits > 1000) == prefix_cache


@pytest.mark.parametrize(("policy", "is_v0"), [(0, False), (1, False), (2, False), (0, True)])
def test_phases(policy, is_v0):
    preemptions = 0
    for seed in range(150):
        chance = random.Random(seed)
        engine = plain.Mindie(
            chance.randint(LONGEST // BLOCK, 45),
            BLOCK,
            budget=chance.randint(LONGEST, 80),
            max_batch=chance.randint(1, 8),
            max_prefill_batch=chance.randint(1, 4),
            policy=policy,
            queue_delay=chance.choice((0, 1 / 256, 3)),
            first_token_wait=math.inf if is_v0 else chance.choice((4, math.inf)),
            is_v0=is_v0,
            max_swaps=chance.choice((0, 1, 3)),
        )
        pool = toy_pool(
            engine.blocks,
            BLOCK,
            phased=True,
            max_step_tokens=engine.budget,
            max_running=core.UNLIMITED,
            max_decode_batch=engine.max_batch,
            max_prefill_batch=engine.max_prefill_batch,
            stage_policy=core.StagePolicy(policy),
            queue_delay_seconds=engine.queue_delay,
            prefill_seconds_per_request=engine.prefill_cost,
            decode_seconds_per_request=engine.decode_cost,
            prefill_expected_seconds=engine.prefill_cost,
            decode_expected_seconds=engine.decode_cost,
            victims_go_first=is_v0,
            headroom_percent=1 if is_v0 else 5,
            first_token_wait_seconds=engine.first_token_wait,
            max_swaps_per_step=engine.max_swaps,
            host_blocks=10_000,
        )
        preemptions += compare(engine, pool, random_requests(chance)).preemptions
    assert preemptions > 100
