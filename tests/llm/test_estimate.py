import json

import pytest

from foothill import InputError, estimate
from foothill._install.environment import machine_settings
from mutation import survives
from support import ROOT

DENSE, LATENT = (ROOT / "examples/models" / name for name in ("qwen3-32b", "deepseek-v3"))


def changed(folder, base=DENSE, **changes):
    (folder / "config.json").write_text(json.dumps(json.loads((base / "config.json").read_text()) | changes))
    return folder


def test_memory_of_a_dense_model_by_hand():
    report = estimate(DENSE, tp=4, batch=3, input_len=900, output_len=100)
    assert report["parameters"] == 32_762_123_264
    assert report["weight_bytes"] == pytest.approx(2 * report["parameters"] / 4, rel=1e-3)
    assert report["kv_cache_bytes"] == 3 * 1000 * 64 * 2 * (8 // 4) * 128 * 2


def test_a_latent_cache_is_not_split_and_can_be_quantised():
    layout = {"tp": 8, "ep": 32, "quant": "w8a8", "batch": 4, "input_len": 900, "output_len": 100}
    assert estimate(LATENT, **layout)["kv_cache_bytes"] == 1000 * 61 * (512 + 64) * 2
    assert estimate(LATENT, **layout, kv_quant="int8")["kv_cache_bytes"] == 1000 * 61 * (512 + 64)


def test_a_window_bounds_the_cache_and_the_time(tmp_path):
    model = changed(tmp_path, use_sliding_window=True, sliding_window=256, max_window_layers=0)
    short, long = (estimate(model, tp=2, input_len=length) for length in (1000, 30_000))
    assert (short["kv_cache_bytes"], short["decode_seconds"]) == (long["kv_cache_bytes"], long["decode_seconds"])


def test_decode_waits_for_the_weights_and_prefill_for_the_cube():
    report = estimate(DENSE, tp=2, input_len=4096)
    chip = report["device"]
    assert (report["prefill"]["bound"], report["decode"]["bound"]) == ("compute", "memory")
    assert 1 < report["decode_seconds"] / (report["weight_bytes"] / chip["memory_bytes_per_second"]) < 2
    assert 1 < report["prefill_seconds"] / (report["prefill"]["matmul_flops"] / chip["cube_bf16_flops"]) < 3


def test_the_largest_batch_is_the_last_that_fits():
    largest = estimate(DENSE, tp=2)["max_batch"]
    assert [estimate(DENSE, tp=2, batch=batch)["fits"] for batch in (largest, largest + 1)] == [True, False]


@pytest.mark.parametrize("model", [DENSE, LATENT])
def test_every_remedy_fits(foothill, model):
    shown = foothill("estimate", model, "--device", "910B4", "--json", "a.json")
    assert "DOES NOT FIT" in shown.out and "Prefill" not in shown.out
    with open("a.json") as file:
        remedies = json.load(file)["would_fit"]
    assert remedies
    for remedy in remedies:
        assert "Fits" in foothill("estimate", model, "--device", "910B4", *remedy.partition(" (")[0].split()).out


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        ("--tp 3", "does not divide 64 attention heads. --tp can be 1, 2, 4, 8"),
        ("--ep 2", "has none"),
        ("--pp 65", "64 layers"),
        ("--quant w3", "--quant w3"),
        ("--batch 0", "--batch 0"),
        ("--input-len 99999999", "at most|must be from"),
        ("--calibration nowhere", "nowhere"),
    ],
)
def test_bad_flags(foothill, flags, named):
    shown = foothill("estimate", DENSE, *flags.split())
    assert shown.status == 2 and any(words in shown.err for words in named.split("|"))


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"model_type": "mamba"}, "model_type mamba.* is not modelled"),
        ({"layer_types": ["conv"] * 64}, "'conv' are not modelled"),
        ({"hidden_size": None}, "hidden_size is missing"),
        ({"num_key_value_heads": 7}, "num_key_value_heads"),
    ],
)
def test_bad_configs(tmp_path, changes, named):
    with pytest.raises(InputError, match=f"config.json: .*{named}"):
        estimate(changed(tmp_path, **changes))


@pytest.mark.parametrize("base", [DENSE, LATENT])
def test_mutated_configs_give_a_time_or_a_clear_error(tmp_path, base):
    def read():
        assert 0 < estimate(tmp_path)["decode_seconds"] < 1e9

    unset = ["layer_types", "sliding_window", "text_config", "quantization_config", "index_topk", "mlp_only_layers"]
    survives(changed(tmp_path, base, **dict.fromkeys([*unset, "per_layer_config"])) / "config.json", read, 400)


def test_an_encoder_has_no_decode_step_and_no_cache(tmp_path):
    sizes = {"hidden_size": 768, "num_hidden_layers": 12, "num_attention_heads": 12, "intermediate_size": 3072}
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "bert", "vocab_size": 30522, **sizes}))
    report = estimate(tmp_path, input_len=256)
    assert (report["decode"], report["output_len"], report["kv_cache_bytes"]) == (None, 0, 0)
    assert report["fits"] and report["prefill_seconds"] > 0 and "generates no tokens" in report["notes"][0]


def test_without_output_there_is_no_decode_step(foothill):
    shown = foothill("estimate", DENSE, "--tp", "2", "--output-len", "0", "--html", "a.html")
    assert shown.status == 0 and "Prefill" in shown.out and "Decode" not in shown.out
    assert estimate(DENSE, tp=2, output_len=0)["decode"] is None


@pytest.mark.parametrize(("device", "gib"), [("910B4", 29.49), ("910B3", 60.96), ("A3", 61.27)])
def test_the_usable_memory_is_what_cards_report(device, gib):
    report = estimate(DENSE, device=device)
    assert (report["device"]["memory_bytes"] - report["runtime_bytes"]) / 2**30 == pytest.approx(gib, abs=0.005)


def test_a_310p_waits_for_its_memory_and_runs_no_program():
    report = estimate(DENSE, device="310P3", tp=2)
    assert report["fits"] and 1 < report["decode_seconds"] / (report["weight_bytes"] / 204e9) < 2
    assert 1 < report["prefill_seconds"] / (report["prefill"]["matmul_flops"] / 70e12) < 4
    assert "No measurement" in report["notes"][0] and "runs as fp16" in report["notes"][1]
    with pytest.raises(InputError, match="foothill cannot run programs as a 310P"):
        machine_settings("310P")


def test_times_and_rates_lie_in_their_ranges():
    report = estimate(str(ROOT / "examples/models/qwen3-32b"), tp=4)
    for name in ("prefill", "decode"):
        phase = report[name]
        ends = [part["predicted_range_seconds"] for part in phase["parts"]]
        low, high = report[f"{name}_range_seconds"]
        assert [low, high] == pytest.approx([sum(each) for each in zip(*ends, strict=True)])
        assert low < phase["predicted_seconds"] < high
        assert phase["tokens_range_per_second"][0] < phase["tokens_per_second"] < phase["tokens_range_per_second"][1]
