"""One pool of a split by itself, and the ratio of the two."""

import pytest

from foothill import simulate, tune
from serving.common import QWEN, refusal

LOAD = {"input_len": 2000, "output_len": 50}


def test_each_pool_alone_is_what_it_is_in_a_split():
    light = LOAD | {"concurrency": 1, "requests": 8}
    split = simulate(QWEN, tp=2, prefill_tp=4, **light)
    prefill, decode = simulate(QWEN, tp=4, role="prefill", **light), simulate(QWEN, tp=2, role="decode", **light)
    assert decode["mean_tpot_ms"] == pytest.approx(split["mean_tpot_ms"], rel=0.02)
    assert prefill["mean_ttft_ms"] + decode["mean_ttft_ms"] == pytest.approx(split["mean_ttft_ms"], rel=0.1)
    assert prefill["output_throughput"] == 0


def test_the_ratio_is_that_of_the_pools_rates():
    found = tune(QWEN, cards=2, prefill_cards=4, ttft_ms=2000, tpot_ms=80, trials=4, jobs=1, **LOAD)
    prefill, decode = found["prefill_pool"]["best"], found["best"]
    assert prefill["mean_ttft_ms"] <= 2000 and decode["mean_tpot_ms"] <= 80
    assert found["pool_ratio"] == pytest.approx(decode["request_throughput"] / prefill["request_throughput"])
    assert "kv_producer" in found["command"] and "kv_consumer" in found["command"]


def test_a_prefill_pool_has_no_tpot(foothill):
    words = "--cards 4 --role prefill --input-len 100 --tpot-ms 50"
    assert "decodes nothing" in refusal(foothill, "tune", QWEN, *words.split())
