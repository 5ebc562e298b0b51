"""`foothill estimate` on a diffusers pipeline. tests/stacks/test_denoisers.py sets it beside diffusers itself."""

import json
import shutil
import sys

import pytest

from foothill import InputError, estimate
from mutation import survives
from support import ROOT, execute

WAN = ROOT / "examples/models/wan2.1-14b"
HD = {"height": 720, "width": 1280}


def transformer(folder, name, **config):
    (folder / "config.json").write_text(json.dumps({"_class_name": name, **config}))
    return folder


def part(report, name):
    return next(each for each in report["pass"]["parts"] if each["name"] == name)


@pytest.mark.parametrize(
    ("name", "config", "published"),
    [
        ("FluxTransformer2DModel", {"guidance_embeds": True}, 11_901_408_320),
        ("QwenImageTransformer2DModel", {}, 20_430_401_088),
        ("WanTransformer3DModel", {}, 14_288_491_584),
        ("HunyuanVideoTransformer3DModel", {}, 12_821_012_544),
    ],
)
def test_parameters_are_the_checkpoints(tmp_path, name, config, published):
    assert estimate(transformer(tmp_path, name, **config))["parameters"] == published


def test_attention_and_the_whole_video_by_hand():
    report, tokens = estimate(WAN, **HD), 21 * 45 * 80
    assert report["tokens"] == tokens
    assert part(report, "attention")["flops"] == pytest.approx(40 * 4 * tokens * (tokens + 512) * 5120, rel=0.01)
    assert report["total_seconds"] == pytest.approx(100 * report["pass"]["predicted_seconds"] + report["vae_seconds"])


def test_devices_share_the_tokens_or_the_passes():
    alone, shared = estimate(WAN, **HD), estimate(WAN, **HD, ulysses=4, guidance_parallel=True)
    assert shared["devices"] == 8 and 7 < alone["step_seconds"] / shared["step_seconds"] < 8
    assert shared["weight_bytes"] == alone["weight_bytes"]


def test_a_cache_gains_by_its_hits_and_takes_memory():
    plain, cached = estimate(WAN), estimate(WAN, cache="attention", cache_hits=14)
    assert cached["denoising_seconds"] == pytest.approx(
        36 * cached["step_seconds"] + 14 * cached["cached_step_seconds"]
    )
    assert cached["cache_bytes"] == 2 * 40 * plain["tokens"] * 5120 * 2
    half = estimate(WAN, cache_blocks="20:40")
    assert half["cached_step_seconds"] == pytest.approx(plain["step_seconds"] / 2, rel=0.02)


def test_both_transformers_count_unless_one_is_offloaded(tmp_path):
    both = shutil.copytree(WAN, tmp_path / "wan2.2")
    index = {"transformer": ["diffusers", "Wan"], "transformer_2": ["diffusers", "Wan"]}
    (both / "model_index.json").write_text(json.dumps(index))
    one, two = estimate(WAN, **HD), estimate(both, **HD, device="910B4")
    assert two["weight_bytes"] == 2 * one["weight_bytes"] and not two["fits"]
    assert "--offload blocks" in two["would_fit"]
    assert estimate(both, offload="model")["weight_bytes"] == one["weight_bytes"]


def test_options_are_ranked_and_each_is_what_its_flags_give(foothill):
    options = estimate(WAN, **HD)["options"]
    gains = {option["flags"]: option["gain"] for option in options}
    assert list(gains.values()) == sorted(gains.values(), reverse=True)
    assert gains["--attention sparse --sparsity 0.8"] > gains["--attention laser"] > gains["--compile"] > 1
    for option in options:
        done = foothill("estimate", WAN, "--height", 720, "--width", 1280, *option["flags"].split(), "--json", "-")
        assert json.loads(done.out)["total_seconds"] == pytest.approx(option["total_seconds"])


def test_laser_attention_is_said_to_be_unmeasured():
    assert any("No measurement backs" in note for note in estimate(WAN, attention="laser")["notes"])


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"ulysses": 3}, "does not divide 40 heads"),
        ({"tp": 2}, "--tp: not for"),
        ({"cache_hits": 50}, "--cache-hits 50"),
        ({"cache_blocks": "5:99"}, "--cache-blocks"),
        ({"attention": "laser", "device": "950"}, "needs an A2"),
        ({"height": 4}, "tokens"),
    ],
)
def test_bad_options_are_named(options, named):
    with pytest.raises(InputError, match=named):
        estimate(WAN, **options)


@pytest.mark.parametrize("file", ["model_index.json", "transformer/config.json"])
def test_damaged_configs(tmp_path, file):
    folder = shutil.copytree(WAN, tmp_path / "wan")
    survives(folder / file, lambda: estimate(folder, frames=1, steps=1), count=40)


def test_it_needs_no_torch_and_its_reports_can_be_compared(foothill):
    source = f"import foothill, sys; foothill.estimate({str(WAN)!r}); assert 'torch' not in sys.modules"
    assert execute([sys.executable, "-c", source]).returncode == 0
    foothill("estimate", WAN, "--json", "a.json")
    foothill("estimate", WAN, "--ulysses", 2, "--json", "b.json")
    assert "communication" in foothill("diff", "a.json", "b.json").out
