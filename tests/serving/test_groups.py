"""Instances that differ, behind one router."""

import pytest

from foothill import InputError
from foothill._serving.simulation import simulate
from serving.common import QWEN, document

LOAD = {"input_len": 1000, "output_len": 20, "requests": 40}
FIGURES = ("duration", "mean_ttft_ms", "p99_tpot_ms")


@pytest.mark.parametrize(
    ("together", "apart"),
    [
        ({"replicas": 3}, {"groups": [{"tp": 4, "replicas": 2}]}),
        ({"prefill_tp": 8, "prefill_replicas": 2}, {"groups": [{"tp": 8, "role": "prefill"}] * 2}),
        ({"prefill_tp": 8, "replicas": 2}, {"prefill_tp": 8, "groups": [{"tp": 4}]}),
    ],
)
def test_like_groups_are_replicas(together, apart):
    one, other = (simulate(QWEN, tp=4, rate=8, **LOAD, **options) for options in (together, apart))
    assert [one[name] for name in (*FIGURES, "cards")] == [other[name] for name in (*FIGURES, "cards")]


def test_each_group_has_its_own_chip_and_layout(foothill):
    """The first request goes to the group, and the second to the server."""
    lengths = ["--input-len", 4000, "--output-len", 20]
    both = document(foothill, "simulate", QWEN, "--tp", 8, *lengths, "--requests", 2, "--group", "tp=2,device=910B2")
    alone = [
        simulate(QWEN, input_len=4000, output_len=20, requests=1, **options)["mean_ttft_ms"]
        for options in ({"tp": 8}, {"tp": 2, "device": "910B2"})
    ]
    assert both["distributions"]["ttft_ms"][0] == pytest.approx(min(alone))
    assert both["distributions"]["ttft_ms"][-1] == pytest.approx(max(alone))
    assert [pool["device"] for pool in both["pools"]] == ["Ascend910B2", "Ascend910B3"] and both["cards"] == 10


@pytest.mark.parametrize(
    ("group", "words"),
    [({"role": "decode", "tp": 4}, "every group"), ({"tp": 0}, "--group 1: tp"), ({"prefill.tp": 4}, "one pool")],
)
def test_a_bad_group_is_named(group, words):
    with pytest.raises(InputError, match=words):
        simulate(QWEN, tp=4, groups=[group], **LOAD)
