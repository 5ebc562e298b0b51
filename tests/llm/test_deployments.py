"""What a device holds and does under each layout, against figures worked out by hand."""

import json
from pathlib import Path

import pytest

from foothill import InputError, _core
from foothill._calibration import store
from foothill._llm import vision
from foothill._llm.config import model_from
from foothill._llm.deployment import deploy
from support import ROOT

GIB = 1 << 30
DENSE, LATENT = (
    json.loads((ROOT / "examples/models" / name / "config.json").read_text()) for name in ("qwen3-32b", "deepseek-v3")
)
SPARSE = LATENT | {"index_topk": 2048, "index_n_heads": 64, "index_head_dim": 128}
# fmt: off
POOLED = LATENT | {
    "model_type": "deepseek_v4", "num_hidden_layers": 3, "compress_ratios": [0, 4, 128], "head_dim": 512, "hc_mult": 4,
    "o_groups": 16, "o_lora_rank": 1024, "sliding_window": 128, "index_topk": 512, "index_n_heads": 64,
    "index_head_dim": 128,
}
SEEING = {"model_type": "qwen3_vl", "text_config": DENSE, "vision_config": {
    "depth": 27, "hidden_size": 1152, "intermediate_size": 4304, "num_heads": 16, "patch_size": 16,
    "spatial_merge_size": 2, "temporal_patch_size": 2, "deepstack_visual_indexes": [8, 16, 24],
}}
# fmt: on


def model(config):
    return model_from("model", Path("config.json"), config)


def placed(config, **layout):
    return deploy(model(config), store.cost_model("910B3", None), **layout)


def test_a_draft_head_is_one_more_layer():
    config, layout = LATENT | {"num_nextn_predict_layers": 1}, {"tp": 16, "ep": 16}
    plain, drafting = placed(config, **layout), placed(config, **layout, drafts=True)
    longer = placed(config | {"num_hidden_layers": 62}, **layout)
    assert drafting.kv_bytes_per_token() == plain.kv_bytes_per_token() * 62 / 61
    assert drafting.weight_bytes() == longer.weight_bytes() + 2 * 2 * 7168 * 7168


def test_without_such_a_layer_the_draft_head_is_dense():
    added = placed(LATENT, tp=16, ep=16, drafts=True).weight_bytes() - placed(LATENT, tp=16, ep=16).weight_bytes()
    assert 0 < added < 2 * 256 * 3 * 2048 * 7168 / 16 / 4


def test_context_parallelism_spreads_the_cache_and_the_experts():
    whole = placed(LATENT, tp=8, ep=8)
    spread = placed(LATENT, tp=8, dp=1, ep=16, dcp=8, pcp=2)
    assert spread.kv_bytes_per_token() == whole.kv_bytes_per_token() / 16
    assert whole.weight_bytes() - spread.weight_bytes() == 58 * 2 * 256 * 3 * 2048 * 7168 / 16
    assert placed(LATENT, tp=8, dp=1, ep=16, dcp=16, pcp=2).kv_bytes_per_token() == spread.kv_bytes_per_token()


def test_context_parallelism_pays_only_for_long_sequences():
    whole, spread = placed(LATENT, tp=16), placed(LATENT, tp=16, dcp=16)
    short, long = _core.Span(8, 1, 100), _core.Span(8, 1, 150_000)
    assert spread.attention_seconds(short) > whole.attention_seconds(short)
    assert spread.attention_seconds(long) < whole.attention_seconds(long)
    prompt = [_core.Span(1, 32_768)]
    assert 0.5 < placed(DENSE, tp=4, pcp=2).step_seconds(prompt, 1) / placed(DENSE, tp=4).step_seconds(prompt, 1) < 0.7


@pytest.mark.parametrize(("config", "tp", "dcp"), [(LATENT, 8, 3), (LATENT, 8, 16), (DENSE, 8, 2), (DENSE, 16, 4)])
def test_only_copies_of_a_cache_can_split_it(config, tp, dcp):
    with pytest.raises(InputError, match=f"--dcp {dcp} does not divide"):
        placed(config, tp=tp, dcp=dcp)


def test_the_indexer_has_a_cache_of_its_own():
    assert placed(SPARSE, index_quant="int8").kv_bytes_per_token() == 61 * (2 * 576 + 128)
    assert placed(SPARSE, tp=8, dcp=8).kv_bytes_per_token() == 61 * (2 * 576 / 8 + 2 * 128)
    sharing = placed(SPARSE | {"indexer_types": ["full"] + ["shared"] * 60})
    assert sharing.kv_bytes_per_token() == 61 * 2 * 576 + 2 * 128
    span = _core.Span(8, 1, 150_000)
    assert sharing.attention_seconds(span) < placed(SPARSE).attention_seconds(span) / 2


def test_pooled_layers_keep_a_window_and_a_key_for_each_stride():
    pooled = placed(POOLED, tp=8)
    assert pooled.kv_bytes_per_token() == (1024 + 128) / 4 + 1024 / 128
    waiting = 8 * 2 * 2 * 4 * (512 + 128) + 128 * 2 * 4 * 512
    assert pooled.kv_bytes(4096) == 4096 * pooled.kv_bytes_per_token() + 3 * 128 * 1024 + waiting


def test_a_pipeline_is_as_full_as_its_fullest_stage():
    # The stages have 31 and 30 layers, but three of the first's are dense.
    last = LATENT | {"num_hidden_layers": 30, "first_k_dense_replace": 0, "tie_word_embeddings": True}
    assert placed(LATENT, tp=8, pp=2).weight_bytes() == placed(last, tp=8).weight_bytes()


def test_an_encoder_has_no_cache_and_sees_every_token():
    decoder = DENSE | {"num_key_value_heads": 64}
    encoder = placed(decoder | {"model_type": "bert"})
    assert (encoder.caches(), encoder.kv_bytes(512)) == ([], 0)
    steps = (each.step_kernels([_core.Span(1, 512)], 0) for each in (encoder, placed(decoder)))
    flops = [sum(work.times * work.cube_flops for work in step if work.part == "attention") for step in steps]
    assert flops[0] == pytest.approx(2 * flops[1], rel=0.01)


def test_a_tower_takes_what_a_server_logs():
    loaded, left_out = placed(SEEING, tp=2), placed(SEEING, tp=2, towers=False)
    assert loaded.weight_bytes() == pytest.approx(31.46 * GIB, rel=0.01)
    assert left_out.weight_bytes() == placed(DENSE, tp=2).weight_bytes()
    assert vision.profile_bytes(model(SEEING), loaded, 2048) == pytest.approx(2.8 * GIB, rel=0.2)
    assert vision.profile_bytes(model(SEEING), left_out, 2048) == 0


def test_an_image_has_a_token_for_each_32_pixels_square_up_to_a_limit():
    sizes = ((1, 1), (1024, 768), (8000, 8000))
    tokens, seconds = zip(*(vision.image_cost(model(SEEING), placed(SEEING), *size) for size in sizes), strict=True)
    assert tokens == (1, 32 * 24, 16_384)
    assert 0 < seconds[0] < seconds[1] < seconds[2] * 768 / 16_384
    with pytest.raises(InputError, match="takes no images"):
        vision.image_cost(model(DENSE), placed(DENSE), 64, 64)
