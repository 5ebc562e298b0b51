"""What holds of any simulation."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from foothill import _core
from foothill import _serving_core as core
from foothill._serving import metrics
from foothill._serving.constants import Constants
from foothill._serving.settings import make_settings
from foothill._serving.simulator import Simulator
from foothill._serving.workload import make_load, make_requests
from serving import plain
from serving.common import DEEPSEEK, QWEN, toy_pool, workload_of


@st.composite
def pools(draw):
    pool = toy_pool(
        draw(st.integers(4, 40)),
        draw(st.integers(1, 8)),
        prefix_cache=draw(st.booleans()),
        phased=draw(st.booleans()),
        chunked_prefill=draw(st.booleans()),
        max_step_tokens=draw(st.integers(8, 80)),
        max_running=draw(st.integers(1, 9)),
        max_decode_batch=draw(st.integers(1, 9)),
        max_sequence_tokens=draw(st.integers(20, 70)),
        draft_tokens=draw(st.sampled_from([0, 0, 1, 3])),
        stage_policy=core.StagePolicy(draw(st.integers(0, 2))),
        queue_delay_seconds=draw(st.sampled_from([0, 2])),
        first_token_wait_seconds=draw(st.sampled_from([1, np.inf])),
        max_swaps_per_step=draw(st.integers(0, 2)),
        victims_go_first=draw(st.booleans()),
        host_blocks=draw(st.integers(0, 20)),
    )
    pool.instances, pool.ranks, pool.acceptance = draw(st.integers(1, 2)), draw(st.integers(1, 2)), [0.8, 0.5]
    pool.cache.bounded_blocks = draw(st.sampled_from([[0], [0, 1, 2]]))
    pool.admission.max_links = draw(st.sampled_from([2, 1000]))
    pool.overheads.overlapped, pool.overheads.request_seconds = draw(st.booleans()), draw(st.sampled_from([0, 0.25]))
    pool.overheads.intake_seconds = draw(st.sampled_from([0, 0.5]))
    return pool


@st.composite
def workloads(draw):
    chance = np.random.default_rng(draw(st.integers(0, 1 << 16)))
    arrivals = np.cumsum(chance.choice([0, 0.5, 6], 40))
    requests = [
        plain.Request(
            index, at, chance.integers(1, 40), chance.integers(1, 20), (chance.integers(2),) * chance.integers(4)
        )
        for index, at in enumerate(arrivals)
    ]
    workload = workload_of(requests, prefix_unit=8)
    workload.concurrency = draw(st.sampled_from([1, 5, core.UNLIMITED]))
    return workload


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(workloads(), st.lists(pools(), min_size=1, max_size=2))
def test_nothing_is_lost(workload, servers):
    outcome = core.simulate(workload, servers)
    done = outcome.fates == metrics.COMPLETED
    assert set(outcome.fates[~done]) <= metrics.REFUSALS.keys()
    assert [totals.blocks_in_use for totals in outcome.pools] == [0] * len(servers)
    assert all(totals.peak_cache_use <= 1 for totals in outcome.pools)

    # Every token but the last is computed once, found in the prefix cache, or computed again after being thrown away.
    kept = sum(t.computed_tokens + t.cached_tokens - t.discarded_tokens - t.wasted_draft_tokens for t in outcome.pools)
    again_after_transfer = done.sum() * (len(servers) - 1)
    assert kept == (outcome.input_tokens + outcome.output_tokens - 1)[done].sum() + again_after_transfer

    sent, first, ended = (
        times[done] for times in (outcome.sent_seconds, outcome.first_token_seconds, outcome.end_seconds)
    )
    assert (sent < first).all() and (first <= ended).all()
    assert outcome.gaps.prod(axis=1).sum() == pytest.approx((ended - first).sum())
    assert outcome.peak_in_flight <= workload.concurrency
    # Little's law, times the length of the run.
    assert outcome.in_flight_seconds == pytest.approx((ended - sent).sum())


@pytest.mark.parametrize(("phased", "utilisation"), [(False, 0.5), (False, 0.8), (True, 0.7)])
def test_a_server_of_one_at_a_time_is_an_md1_queue(phased, utilisation):
    steps, count = 3, 100_000
    pool = toy_pool(10, 16, seconds=lambda _: 1 / steps, phased=phased, max_running=1)
    load = make_load({"input_len": 8, "output_len": steps, "requests": count, "rate": utilisation})
    outcome = core.simulate(make_requests(load).for_core(), [pool])
    waited = (outcome.end_seconds - outcome.sent_seconds).mean() - 1
    assert waited == pytest.approx(utilisation / (2 * (1 - utilisation)), rel=0.04)


def test_drafts_are_accepted_at_their_rates():
    pool = toy_pool(1000, 16, draft_tokens=3)
    pool.acceptance = [0.9, 0.6, 0.4]
    outcome = core.simulate(workload_of([plain.Request(0, 0, 4, 10_000)]), [pool])
    assert 10_000 / outcome.pools[0].steps == pytest.approx(1 + 0.9 + 0.6 + 0.4, rel=0.02)


@pytest.mark.parametrize(("model", "layout"), [(QWEN, {"tp": 4}), (DEEPSEEK, {"tp": 16, "ep": 16, "quant": "w4a8"})])
def test_steps_cost_what_the_cost_model_says(model, layout):
    simulator = Simulator.load(model, "910B3", None)
    server = simulator.complete(make_settings(layout | {"graph_mode": "none", "max_num_batched_tokens": 1500}), 1)
    requests = make_requests(make_load({"input_len": 2000, "output_len": 12, "length_spread": 0.4, "requests": 12}))
    steps = core.simulate(requests.for_core(), simulator.pools(server, Constants()), log_steps=True).steps
    deployment, _ = simulator.priced(server)
    prompts, computed = requests.trace.inputs, np.zeros(len(requests.trace), int)
    for step in steps:
        decoding = [index for index, _ in step.entries if computed[index] >= prompts[index]]
        spans = [_core.Span(1, tokens, computed[index]) for index, tokens in step.entries if index not in decoding]
        spans += [_core.Span(len(decoding), 1, computed[decoding].mean())] if decoding else []
        for index, tokens in step.entries:
            computed[index] += tokens
        sampled = sum(computed[index] >= prompts[index] for index, _ in step.entries)
        assert step.seconds == pytest.approx(deployment.step_seconds(spans, sampled), rel=0.01)
    assert len(steps) > 20


def test_a_lone_prompt_has_the_experts_of_all_ranks():
    simulator = Simulator.load(DEEPSEEK, "A3", None)
    server = simulator.complete(make_settings({"tp": 4, "ep": 16, "quant": "w8a8", "max_num_batched_tokens": 8000}), 1)
    loads = (make_load({"input_len": 8000, "output_len": 1, "requests": count}) for count in (1, 4))
    alone, one_each = (
        simulator.run(server, make_requests(load), Constants()).outcome.end_seconds.max() for load in loads
    )
    assert one_each == pytest.approx(simulator.priced(server)[0].step_seconds([_core.Span(1, 8000, 0)], 1))
    assert 0.5 * one_each < alone < 0.9 * one_each


def test_pooled_gaps_have_numpys_percentiles():
    values, counts = np.array([0.001, 0.002, 0.01, 0.5]), np.array([3, 1, 40, 2])
    one = np.ones(1)
    figures = metrics.summarise(metrics.Timings(one, one, one, one, np.column_stack([values, counts]), 1, 0))
    every = 1e3 * np.repeat(values, counts)
    expected = [every.mean(), every.std(), *np.percentile(every, [50, 90, 99])]
    assert [figures[f"{name}_itl_ms"] for name in ("mean", "std", "median", "p90", "p99")] == pytest.approx(expected)
