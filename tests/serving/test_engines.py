"""Memory, defaults and kinds of load, as vLLM and vllm-ascend have them."""

import json
import math

import numpy as np
import pytest

from foothill._io.errors import InputError
from foothill._serving import graphs
from foothill._serving.settings import make_settings
from foothill._serving.simulation import simulate
from foothill._serving.workload import make_load, make_requests
from foothill._tuning.tuning import tune
from serving.common import DEEPSEEK, QWEN

GIB = 1 << 30
SMALL = {"hidden_size": 1024, "num_hidden_layers": 8, "intermediate_size": 2048, "vocab_size": 32000}
SMALL |= {"num_attention_heads": 16, "num_key_value_heads": 2, "max_position_embeddings": 32768}
MODELS = {
    # A state is 32 x 128 x 128 fp32 numbers, and a token's keys are 2 x 256 of 16 bits: 2,048 of those make one.
    "hybrid": SMALL
    | {"model_type": "qwen3_next", "head_dim": 256, "linear_num_key_heads": 16, "linear_num_value_heads": 32}
    | {"linear_key_head_dim": 128, "linear_value_head_dim": 128, "mtp_num_hidden_layers": 1},
    "seeing": {
        "model_type": "qwen3_vl",
        "text_config": SMALL | {"model_type": "qwen3_vl_text"},
        "vision_config": {"depth": 27, "hidden_size": 1152, "intermediate_size": 4304, "num_heads": 16}
        | {"patch_size": 16, "spatial_merge_size": 2, "temporal_patch_size": 2, "out_hidden_size": 1024},
    },
    "encoder": SMALL | {"model_type": "bert", "num_key_value_heads": 16, "max_position_embeddings": 512},
}


@pytest.fixture
def models(tmp_path):
    for name, config in MODELS.items():
        (tmp_path / f"{name}.json").write_text(json.dumps(config))
    return {name: str(tmp_path / f"{name}.json") for name in MODELS}


def run(model=QWEN, **options):
    return simulate(model, **{"input_len": 512, "output_len": 4, "requests": 4} | options)


def warned(found):
    return {warning["name"] for warning in found["warnings"]}


def pool(model=QWEN, **options):
    return run(model, **options)["pools"][-1]


def test_the_cache_is_what_weights_activations_and_buffers_leave():
    left = 0.92 * 60.96 * GIB - 32.76e9 * 2 / 4
    assert left - GIB < pool(tp=4)["kv_cache_tokens"] * 64 * 2 * 2 * 128 * 2 < left - 0.4 * GIB


def test_the_experts_buffers_are_twice_the_exported_size():
    command = "HCCL_BUFFSIZE={} vllm serve m -tp 16 -ep -q ascend --max-model-len 4096"
    small, large = (pool(DEEPSEEK, device="A3", serve_command=command.format(size)) for size in (200, 712))
    assert (small["kv_cache_tokens"] - large["kv_cache_tokens"]) * 61 * 576 * 2 == pytest.approx(GIB, rel=0.01)


def test_a_cache_that_is_a_little_short_is_a_doubt_and_one_that_is_far_short_a_refusal(tmp_path):
    tight = {"tp": 2, "settings": {"memory_fraction": 0.58}}
    room = pool(**tight, max_model_len=1024)["kv_cache_tokens"]
    verdicts = [warned(run(**tight, max_model_len=room + more)) for more in (-256, 1000, 9000)]
    assert [each & {"tight_memory", "will_not_start"} for each in verdicts] == [
        set(),
        {"tight_memory"},
        {"will_not_start"},
    ]
    with pytest.raises(InputError, match="may not start"):
        tune(
            QWEN,
            cards=2,
            **tight,
            max_model_len=room + 1000,
            input_len=64,
            output_len=4,
            trials=1,
            jobs=1,
            study=str(tmp_path / "study.db"),
        )


def test_a_310p_keeps_half_for_its_workspace(models):
    sizes = [pool(models["seeing"], device="310P3", settings={"memory_fraction": share}) for share in (0.4, 0.9)]
    gained = (sizes[1]["kv_cache_tokens"] - sizes[0]["kv_cache_tokens"]) * 8 * 2 * 2 * 128 * 2
    assert gained == pytest.approx(0.5 * 0.9 * 48 * GIB / 2, rel=0.01)


def test_a_pipeline_has_one_cache_and_overlaps_the_chunks_of_a_prompt():
    whole, staged = (run(input_len=32768, requests=1, output_len=1, tp=2, pp=pp) for pp in (1, 4))
    assert staged["pools"][0]["kv_cache_tokens"] > 4 * whole["pools"][0]["kv_cache_tokens"]
    # 16 equal chunks would pass four stages in 19 quarters of a chunk's time, but the later ones take longer.
    assert 19 / 64 < staged["mean_ttft_ms"] / whole["mean_ttft_ms"] < 1 / 2


def test_context_parallelism_spreads_blocks():
    options = {"device": "A3", "tp": 16, "ep": 16, "quant": "w8a8", "max_model_len": 4096}
    plain, spread = (pool(DEEPSEEK, **options, settings={"dcp": size}) for size in (1, 8))
    assert spread["block_tokens"] == 8 * 128
    assert spread["kv_cache_tokens"] == pytest.approx(8 * plain["kv_cache_tokens"], rel=0.02)


@pytest.mark.parametrize(("drafts", "hits"), [(0, 3 * 2048), (2, 2 * 2048)])
def test_a_hybrid_shares_prefixes_in_blocks_that_hold_a_state(models, drafts, hits):
    found = pool(models["hybrid"], input_len=8000, prefix_len=7000, requests=2, concurrency=1, draft_tokens=drafts)
    assert (found["block_tokens"], found["prefix_cache_tokens"]) == (2048, hits)


@pytest.mark.parametrize(
    ("version", "defaults"), [("0.18", (0.9, False)), ("0.23.0", (0.92, False)), ("0.35.0rc1", (0.92, True))]
)
def test_defaults_follow_the_release(models, version, defaults):
    found = run(models["hybrid"], engine_version=version)["settings"]
    assert (found["memory_fraction"], found["prefix_cache"]) == defaults


def test_default_limits_do_not_follow_the_card():
    plain, doubled = (run(device="950", settings={"throughput_mode": mode})["settings"] for mode in (None, True))
    assert [(each["max_num_batched_tokens"], each["max_num_seqs"]) for each in (plain, doubled)] == [
        (2048, 256),
        (4096, 512),
    ]


def test_graphs_are_whole_sequences_and_within_a_step():
    values = {"draft_tokens": 2, "max_num_seqs": 16, "max_num_batched_tokens": 40, "engine_version": "0.23"}
    assert graphs.graph_sizes(make_settings(values)) == (3, 6, 9, 18, 24, 33)


def test_a_block_size_that_the_engine_overrides_is_named():
    found = run(serve_command="vllm serve m -tp 4 --block-size 16")
    assert found["settings"]["block_size"] == 128 and "block_size" in warned(found)


def test_a_warm_prefix_is_never_computed():
    cold, warm = (pool(tp=4, replicas=2, prefix_len=384, warm_prefix=each) for each in (None, True))
    assert (cold["prefix_cache_tokens"], warm["prefix_cache_tokens"]) == (2 * 384, 4 * 384)


@pytest.mark.parametrize(
    ("ramp", "mean_gap"), [("linear", math.log(9) / 8), ("exponential", (1 - 1 / 9) / math.log(9))]
)
def test_a_ramp_takes_the_time_of_its_integral(ramp, mean_gap):
    load = make_load({"input_len": 8, "output_len": 8, "requests": 20_000, "rate": 1, "ramp_to": 9, "ramp": ramp})
    seconds = make_requests(load).seconds
    assert seconds[-1] == pytest.approx(20_000 * mean_gap, rel=0.03)
    assert np.diff(seconds)[-500:].mean() == pytest.approx(1 / 9, rel=0.15)


@pytest.mark.parametrize("asked", [{"output_len": 0}, {"serve_command": "vllm serve m --runner pooling"}])
def test_pooling_puts_out_no_tokens(asked):
    found = run(tp=4, max_model_len=512, **asked)
    assert (found["completed"], found["total_output_tokens"], found["mean_tpot_ms"]) == (4, 0, None)
    assert found["mean_e2el_ms"] == found["mean_ttft_ms"] > 0


def test_an_encoder_pools_whole_prompts_without_a_cache(models):
    found = run(models["encoder"], requests=500)
    assert found["completed"] == 500 and "pooling" in warned(found)
    assert not found["settings"]["chunked_prefill"] and "will_not_start" not in warned(found)


def test_images_add_tokens_and_the_time_of_their_encoding(models):
    seen = run(models["seeing"], images=2, image_size="640x320", requests=1)
    read = run(models["seeing"], input_len=512 + 2 * 20 * 10, requests=1)
    assert seen["total_input_tokens"] == read["total_input_tokens"]
    assert seen["mean_ttft_ms"] > read["mean_ttft_ms"] + 2
    assert "no_images" in warned(read) - warned(seen)


def test_a_vision_tower_takes_memory_unless_it_is_left_out(models):
    changes = ({}, {"profiles_images": False}, {"text_only": True})
    profiled, loaded, absent = (pool(models["seeing"], settings=each)["kv_cache_tokens"] for each in changes)
    assert profiled < loaded < absent


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"images": 1}, "takes no images"),
        ({"images": 1, "image_size": "large"}, "--image-size large"),
        ({"warm_prefix": True}, "needs --prefix-len"),
        ({"ramp_to": 3}, "needs --rate"),
        ({"output_len": 0.5}, "at least 1"),
        ({"output_len": 0, "engine": "mindie"}, "pooling is not a setting of mindie"),
    ],
)
def test_a_load_that_cannot_be_sent_is_refused(options, words):
    with pytest.raises(InputError, match=words):
        run(tp=4, **options)


def test_a_prompt_beyond_the_model_is_told_the_limit_and_the_remedy():
    (text,) = (each["text"] for each in run(tp=4, input_len=50_000)["warnings"] if each["name"] == "rejected")
    assert "40,960" in text and "rope scaling" in text
