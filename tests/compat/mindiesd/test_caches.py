import contextlib

import pytest
import torch
from torch import nn

from mindiesd import CacheAgent, CacheConfig
from mindiesd.utils import ConfigError, ModelExecError, ParametersInvalid


def agent(method="attention_cache", blocks=1, steps=10, **options):
    return CacheAgent(CacheConfig(method, blocks, steps, **options))


def test_attention_cache_repeats_its_schedule_for_each_image():
    cache = agent(blocks=2, step_start=2, step_interval=3, step_end=7)
    for _ in range(2):
        found = [[cache.apply(lambda *place: place, step, block) for block in range(2)] for step in range(10)]
        assert found == [[(step, 0), (step, 1)] for step in (0, 1, 2, 2, 2, 5, 5, 5, 8, 9)]
    assert (cache.position, cache.hits, cache.misses) == ((0, 0), 16, 24)


def test_reset_recovers_from_an_aborted_run():
    cache = agent(blocks=2, step_interval=2)
    assert [cache.apply(int, call) for call in range(3)] == [0, 1, 0]
    assert (cache.position.step, cache.position.block, cache.hits) == (1, 1, 1)
    cache.reset()
    assert (cache.apply(int, 7), cache.position, cache.hits) == (7, (0, 1), 0)


@pytest.mark.parametrize(
    "off", [{"step_interval": 1}, {"step_start": 10}, {"step_end": 0}, {"block_start": 1}, {"block_end": 0}]
)
def test_a_cache_that_is_off_passes_calls_through(off):
    cache = agent("dit_block_cache", **{"step_interval": 2, "block_end": 1, **off})
    assert [cache.apply(dict, hidden_states=step) for step in range(2)] == [{"hidden_states": 0}, {"hidden_states": 1}]


@pytest.mark.parametrize("pair", [False, True])
@pytest.mark.parametrize(("first", "end"), [(1, 3), (2, 3), (0, 4)])
def test_block_cache_adds_the_stored_difference(pair, first, end, watch):
    def block(hidden, text, *, gain):
        return (hidden * gain, text + hidden) if pair else hidden * gain

    def run(call, step, blocks, states):
        for index in blocks:
            result = call(block, hidden_states=states[0], encoder_hidden_states=states[1], gain=step + index + 2)
            states = list(result) if pair else [result, states[1]]
        return torch.stack(states)

    def direct(function, hidden_states, encoder_hidden_states, gain):
        return function(hidden_states, encoder_hidden_states, gain=gain)

    cache = agent("dit_block_cache", 4, 8, step_start=1, step_interval=3, step_end=5, block_start=first, block_end=end)
    for step in range(8):
        start = torch.tensor([[step + 1.0], [-1.0]]).npu()
        before = run(direct, step, range(first), list(start))
        if step not in (2, 3, 5):  # the vendor's would reuse in step 6 too
            delta = run(direct, step, range(first, end), list(before)) - before
        wanted = run(direct, step, range(end, 4), list(before + delta))
        assert torch.equal(run(cache.apply, step, range(4), list(start)), wanted)
    assert cache.hits == 3 * (end - first)
    assert [each["kind"] for each in watch.findings().portability] == ["block-cache-defect"]


@pytest.mark.parametrize("mode", [contextlib.nullcontext, torch.inference_mode])
def test_a_change_in_place_is_found(mode, watch):
    with mode():
        results, x = agent(step_interval=2), torch.ones(2).npu()
        results.apply(torch.neg, x).mul_(2)
        results.apply(torch.neg, x)
        blocks = agent("dit_block_cache", 2, step_interval=2, block_end=2)
        for _ in range(2):
            x = blocks.apply(torch.Tensor.neg_, hidden_states=x)
    assert [each["kind"] for each in watch.findings().portability] == ["cached-tensor-changed"] * 2


def test_a_slipped_count_is_found(watch):
    cache, blocks, x = agent(blocks=2, step_interval=2), [nn.ReLU(), nn.Tanh()], torch.ones(2).npu()
    for block in blocks * 2:
        cache.apply(block, x)
    assert watch.findings().portability == []
    for block in (blocks[0], *blocks):
        cache.apply(block, x)
    assert [each["kind"] for each in watch.findings().portability] == ["cache-out-of-step"]


def test_errors_have_the_vendors_types():
    for options in [{"method": "tea"}, {"blocks": 0}, {"step_interval": 0}, {"step_start": 3, "step_end": 2}]:
        with pytest.raises(ConfigError, match=r"\[MIE06E000002\] Config parameter err\. .* must be"):
            agent(**options)
    with pytest.raises(ConfigError, match="at most blocks_count=1"):
        agent("dit_block_cache")
    x = torch.ones(1)
    for error, function, keywords in [
        (ParametersInvalid, "no function", {"hidden_states": x}),
        (ParametersInvalid, torch.neg, {}),
        (ParametersInvalid, lambda x: (x, x), {"hidden_states": x}),
        (ModelExecError, lambda x: (x, x, x), {"hidden_states": x}),
        (ModelExecError, lambda x: None, {"hidden_states": x}),
    ]:
        cache = agent("dit_block_cache", 2, step_interval=2, block_end=2)
        with pytest.raises(error):
            for _ in range(2):
                cache.apply(function, **keywords)
