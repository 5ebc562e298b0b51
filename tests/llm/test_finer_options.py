"""What `estimate` takes beyond a plain batch on a plain layout."""

import json

import pytest

from foothill import InputError, estimate
from support import ROOT

DENSE, LATENT = (ROOT / "examples/models" / name for name in ("qwen3-32b", "deepseek-v3"))
SPREAD = {"tp": 2, "ep": 32, "quant": "w8a8", "batch": 64}
TABLE = 151_936 * 5120


def parts(phase):
    return {part["name"]: part for part in phase["parts"]}


def test_a_context_is_the_first_part_of_a_longer_prompt():
    first, rest, whole = (
        estimate(DENSE, tp=2, input_len=n, context_len=c) for n, c in ((3000, 0), (1000, 3000), (4000, 0))
    )
    flops = [each["prefill"]["attention_flops"] for each in (first, rest, whole)]
    assert flops[0] + flops[1] == pytest.approx(flops[2])
    assert (rest["kv_cache_bytes"], rest["decode_seconds"]) == (whole["kv_cache_bytes"], whole["decode_seconds"])


def test_drafts_are_checked_and_made():
    plain, drafting = estimate(LATENT, **SPREAD), estimate(LATENT, **SPREAD, draft_tokens=2)
    assert drafting["decode"]["matmul_flops"] == pytest.approx(3 * plain["decode"]["matmul_flops"], rel=0.01)
    assert "draft head" in parts(drafting["decode"]) and drafting["weight_bytes"] > plain["weight_bytes"]


@pytest.mark.parametrize(
    ("part", "elements"),
    [("embedding", TABLE), ("head", TABLE), ("o_proj", 64 * 8192 * 5120), ("mlp", 64 * 3 * 5120 * 25600)],
)
@pytest.mark.parametrize("size", [1, 8])
def test_a_part_split_otherwise_has_other_weights_and_the_same_arithmetic(part, elements, size):
    usual, own = (estimate(DENSE, tp=2, dp=4, batch=64, part_tp=given) for given in (None, {part: size}))
    assert own["weight_bytes"] - usual["weight_bytes"] == 2 * elements * (1 / size - 1 / 2)
    assert own["decode"]["matmul_flops"] == usual["decode"]["matmul_flops"]
    if size > 2:
        assert own["decode"]["seconds_by_bound"]["communication"] > usual["decode"]["seconds_by_bound"]["communication"]


def test_experts_by_hand():
    def weights(**changes):
        return estimate(LATENT, **SPREAD | changes)["weight_bytes"]

    expert = 58 * 3 * 7168 * 2048
    assert weights(redundant_experts=32) - weights() == expert
    assert weights(part_tp={"shared_experts": 1}) - weights() == expert / 2
    assert weights(ep=16, dp=16, part_tp={"experts": 1}) - weights() == 8 * expert
    assert weights() - weights(part_quant={"head": "w8a8"}) == 129_280 * 7168 / 2


def test_the_first_layers_alone_and_a_split_cache():
    assert "experts" not in parts(estimate(LATENT, layers=3)["decode"])
    whole, split = (estimate(LATENT, **SPREAD, dcp=dcp) for dcp in (1, 2))
    assert whole["kv_cache_bytes"] == 2 * split["kv_cache_bytes"]


def test_images_add_tokens_and_their_encoding(tmp_path):
    vision = {"depth": 4, "hidden_size": 1152, "intermediate_size": 4304, "num_heads": 16, "patch_size": 16}
    vision |= {"spatial_merge_size": 2, "temporal_patch_size": 2, "out_hidden_size": 5120}
    text = json.loads((DENSE / "config.json").read_text()) | {"model_type": "qwen3_vl_text"}
    (tmp_path / "config.json").write_text(
        json.dumps({"model_type": "qwen3_vl", "text_config": text, "vision_config": vision})
    )
    seeing, reading = estimate(tmp_path, tp=2, images=2, image_size="640x320"), estimate(tmp_path, tp=2, input_len=1424)
    assert seeing["image_tokens"] == 2 * 20 * 10 and seeing["kv_cache_bytes"] == reading["kv_cache_bytes"]
    assert parts(seeing["prefill"]).keys() - parts(reading["prefill"]).keys() == {"image encoder"}


def test_the_command_shows_them(foothill):
    words = "--tp 2 --dp 2 --part-tp head=4,mlp=1 --part-quant mlp=w8a8 --context-len 2000 --reserved-gib 10"
    printed = foothill("estimate", DENSE, *words.split()).out
    assert "--part-tp head=4 --part-tp mlp=1 --part-quant mlp=w8a8" in printed
    assert "after 2,000 cached" in printed and "runtime 10.0 GiB" in printed
    assert "write PART=N" in foothill("estimate", DENSE, "--part-tp", "head").err


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"part_tp": {"head": 4}}, "must divide the 1 devices"),
        ({"part_tp": {"experts": 1}}, "no such part"),
        ({"part_tp": {"tail": 1}}, "the parts are"),
        ({"part_quant": {"mlp": "w3"}}, "unknown scheme"),
        ({"redundant_experts": 2}, "needs --ep"),
        ({"layers": 65}, "from 1 to 64"),
        ({"images": 1}, "takes no images"),
        ({"steps": 4}, "--steps: not for"),
    ],
)
def test_bad_options_are_named(options, named):
    with pytest.raises(InputError, match=named):
        estimate(DENSE, **options)
