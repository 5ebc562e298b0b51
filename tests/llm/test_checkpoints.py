import json

import pytest

from foothill import InputError, _chips, _core, estimate
from foothill._llm.config import Served, model_from, read_model
from foothill._llm.deployment import deploy
from foothill._llm.schemes import scheme_in
from mutation import survives
from support import ROOT

DENSE, LATENT = (ROOT / "examples/models" / name for name in ("qwen3-32b", "deepseek-v3"))
DESCRIPTION, MODELOPT = "quant_model_description.json", "hf_quant_config.json"
MLP = 3 * 5120 * 25600  # weights of one of the dense model's 64 layers
ROUTED = 58 * 256 * 3 * 7168 * 2048  # of all the latent one's routed experts
FP8 = {"quantization_config": {"quant_method": "fp8", "weight_block_size": [128, 128]}}
INT4 = {"type": "int", "num_bits": 4, "group_size": 32}
INT8 = {"type": "int", "num_bits": 8, "group_size": None}


def checkpoint(folder, base=DENSE, files=None, **changes):
    folder.mkdir(parents=True, exist_ok=True)
    for name, data in {
        "config.json": json.loads((base / "config.json").read_text()) | changes,
        **(files or {}),
    }.items():
        (folder / name).write_text(json.dumps(data))
    return str(folder)


def saved(model, base=DENSE):
    """Bytes, against bf16."""
    return estimate(base, quant="bf16")["weight_bytes"] - estimate(model)["weight_bytes"]


def mlps(kind, layers, prefix="model"):
    names = ("gate_proj", "up_proj", "down_proj")
    return {f"{prefix}.layers.{layer}.mlp.{name}.weight": kind for layer in layers for name in names}


def says(model):
    return model.quant, model.kv_quant, model.method


@pytest.mark.parametrize(
    ("name", "scheme"),
    [
        ("Qwen/Qwen3-32B", None),
        ("/data/checkpoint400", None),
        ("DeepSeek-V3.1_w8a8mix_mtp", "w8a8"),
        ("/w8a8/Kimi-K2.6-W4A8/", "w4a8"),
        ("GLM-5.1-w4a4c8-mxfp4", "w4a4-mxfp4"),
        ("MiniMax-M3-MXFP8", "w8a8-mxfp8"),
        ("W4A8_MXFP", "w4a8-mxfp"),
        ("Qwen2.5-7B-GPTQ-Int8", "w8a16"),
        ("Qwen3-32B-AWQ", "w4a16"),
        ("Qwen3-32B-Int8", "w8a8"),
        ("Qwen3.5-35B-A3B-FP8-dynamic", "fp8"),
        ("DeepSeek-R1-FP4", "nvfp4"),
        ("gpt-oss-120b-BF16", "bf16"),
    ],
)
def test_a_name_tells_the_scheme(name, scheme):
    assert scheme_in(name) == scheme


def test_the_layers_of_a_description_are_counted(tmp_path):
    kinds = mlps("W8A8", range(40)) | mlps("W4A4_DYNAMIC", range(40, 60)) | mlps("FLOAT", range(60, 64))
    kinds |= {"model.layers.0.self_attn.q_proj.weight": "FLOAT", "model.layers.0.input_layernorm.weight": "FLOAT"}
    kinds |= mlps("FLOAT", [64]) | mlps("FLOAT", range(27), "vision_tower.encoder")
    model = checkpoint(tmp_path, files={DESCRIPTION: kinds | {"model_quant_type": "W8A8", "kv_cache_type": "C8"}})
    assert says(read_model(model)) == ("w4a4", "int8", "ascend")
    assert saved(model) == pytest.approx(MLP * (40 + 20 * 1.5), rel=1e-5)
    assert estimate(model, quant="W4A4") == estimate(model)
    assert estimate(model, quant="w8a8")["weight_bytes"] == estimate(DENSE, quant="w8a8")["weight_bytes"]
    assert estimate(model)["kv_cache_bytes"] * 2 == estimate(model, kv_quant="bf16")["kv_cache_bytes"]


def test_quantised_attention_narrows_a_latent_cache_unless_it_is_sparse(tmp_path):
    files = {DESCRIPTION: {"fa_quant_type": "FAKQuant", "model.layers.3.mlp.experts.7.up_proj.weight": "W8A8_DYNAMIC"}}
    assert says(read_model(checkpoint(tmp_path, LATENT, files))) == ("w8a8", "int8", "ascend")
    sparse = {"index_topk": 2048, "index_n_heads": 64, "index_head_dim": 128}
    assert read_model(checkpoint(tmp_path, LATENT, files, **sparse)).kv_quant is None
    assert read_model(checkpoint(tmp_path / "V3.2-w8a8c8", LATENT, **sparse)).kv_quant is None


@pytest.mark.parametrize(
    ("config", "scheme", "expert_bytes"),
    [
        (
            {
                "quant_method": "compressed-tensors",
                "config_groups": {"all": {"targets": ["Linear"], "weights": INT4}},
                "ignore": ["lm_head", "re:.*self_attn.*", "re:.*shared_experts.*", r"re:.*mlp\.(gate|up|down)_proj.*"],
            },
            "w4a16",
            0.5 + 4 / 32,
        ),
        (
            {
                "quant_method": "compressed-tensors",
                "config_groups": {"a": {"targets": [r"re:.*\.experts\."], "weights": INT8, "input_activations": INT8}},
            },
            "w8a8",
            1,
        ),
        (
            {
                "quant_method": "awq",
                "group_size": 64,
                "modules_to_not_convert": [
                    "self_attn",
                    "*.shared_experts",
                    *(f"model.layers.{n}.mlp" for n in range(3)),
                ],
            },
            "w4a16",
            0.5 + 4 / 64,
        ),
    ],
)
def test_a_config_may_narrow_the_routed_experts_alone(tmp_path, config, scheme, expert_bytes):
    model = checkpoint(tmp_path, LATENT, quantization_config=config)
    assert says(read_model(model)) == (scheme, None, config["quant_method"])
    assert saved(model, LATENT) == pytest.approx(ROUTED * (2 - expert_bytes), rel=1e-5)


def test_groups_of_a_config_differ_and_it_names_the_cache(tmp_path):
    groups = {
        "rest": {"targets": ["Linear"], "weights": INT8, "input_activations": INT8},
        "mlp": {"targets": ["re:.*mlp.*"], "weights": INT4, "input_activations": INT8},
    }
    config = {"quant_method": "compressed-tensors", "config_groups": groups, "kv_cache_scheme": INT8}
    model = read_model(checkpoint(tmp_path, quantization_config=config))
    assert says(model) == ("w4a8", "int8", "compressed-tensors")
    assert (model.parts["attention"].scheme, model.parts["mlp"].scheme) == ("w8a8", "w4a8")


def test_experts_have_a_type_of_their_own(tmp_path):
    plain = checkpoint(tmp_path / "a", LATENT, **FP8)
    model = checkpoint(tmp_path / "b", LATENT, **FP8, expert_dtype="fp4")
    assert estimate(model)["quant"] == "fp8"
    assert saved(model, LATENT) - saved(plain, LATENT) == pytest.approx(ROUTED * (0.5 - 1 / 32), rel=1e-5)


def test_modelopt_has_a_file_of_its_own(tmp_path):
    layers = {f"model.layers.{n}.mlp": {"quant_algo": "NVFP4" if n < 16 else "FP8"} for n in range(48)}
    found = {"quant_algo": "MIXED_PRECISION", "kv_cache_quant_algo": "FP8", "quantized_layers": layers}
    model = checkpoint(tmp_path, files={MODELOPT: {"quantization": found}})
    assert says(read_model(model)) == ("nvfp4", "fp8", "modelopt")
    assert saved(model) == pytest.approx(MLP * (32 + 16 * (1.5 - 1 / 16)), rel=1e-5)


@pytest.mark.parametrize(
    ("name", "method", "expected"),
    [
        ("/weights/model", None, ("fp8", None, "fp8")),
        ("/w8a8/model", None, ("fp8", None, "fp8")),
        ("/weights/model", "ascend", ("w8a8", None, "ascend")),
        ("/w4a8/model", "ascend", ("w4a8", None, "ascend")),
        ("/weights/V3-w4a8c8/", None, ("w4a8", "int8", "ascend")),
        ("/hub/models--a--V3-w8a8c8-mxfp8/snapshots/0a1b", None, ("w8a8-mxfp8", "fp8", "ascend")),
        ("/weights/V3-BF16", None, ("bf16", None, None)),
        ("/weights/V3-BF16", "fp8", ("fp8", None, "fp8")),
        ("/weights/V3-AWQ", None, ("w4a16", None, "awq")),
        ("/weights/V3-W4A8-llm-compressor", None, ("w4a8", None, "compressed-tensors")),
    ],
)
def test_the_served_name_wins_over_the_base_model(tmp_path, name, method, expected):
    model = read_model(checkpoint(tmp_path / "base", LATENT, **FP8), Served(name, method=method))
    assert says(model) == expected
    assert says(model_from(model.name, model.path, json.loads(json.dumps(model.config)))) == expected


def test_files_win_over_names_and_are_kept_in_the_config(tmp_path):
    assert says(read_model(checkpoint(tmp_path / "a-w4a8c8"))) == ("w4a8", "int8", "ascend")
    served = checkpoint(tmp_path / "b-w4a8c8", files={DESCRIPTION: mlps("W8A8", range(60)) | mlps("FLOAT", [63])})
    model = read_model(str(DENSE), Served(served))
    again = model_from(model.name, tmp_path / "gone", json.loads(json.dumps(model.config)))
    assert says(again) == says(read_model(served)) == ("w8a8", None, "ascend")
    assert again.parts == model.parts == read_model(served).parts != {}


def test_a_scheme_by_name_keeps_four_bits_for_the_routed_experts():
    wide, narrow = (estimate(LATENT, quant=quant)["weight_bytes"] for quant in ("w8a8", "w4a8"))
    assert wide - narrow == pytest.approx(ROUTED * (0.5 - 8 / 256))


@pytest.mark.parametrize(("device", "arithmetic"), [("A3", "bfloat16"), ("950", "float8_e4m3fn")])
def test_small_floats_are_widened_where_the_chip_lacks_them(device, arithmetic):
    placed = deploy(read_model(str(DENSE)), _core.CostModel(_chips.resolve(device)), quant="mxfp8")
    assert placed.layout.mlp.arithmetic == arithmetic
    assert any("widened" in note for note in estimate(DENSE, device=device, quant="mxfp8")["notes"]) == (device == "A3")


def test_overrides_merge_a_part_and_replace_any_other_value(tmp_path):
    text = json.loads((DENSE / "config.json").read_text()) | {"more": {"a": 1, "b": 2}}
    (tmp_path / "config.json").write_text(json.dumps({"text_config": text, "more": {"a": 1, "b": 2}}))
    overrides = {"text_config": {"num_hidden_layers": 4, "more": {"a": 3}}, "more": {"a": 3}}
    model = read_model(str(tmp_path), Served(overrides=overrides))
    assert model.architecture.layers == 4
    assert (model.config["text_config"]["more"], model.config["more"]) == ({"a": 3, "b": 2}, {"a": 3})


@pytest.mark.parametrize(
    ("files", "changes", "named"),
    [
        ({DESCRIPTION: []}, {}, f"{DESCRIPTION}: this must be a JSON object"),
        ({DESCRIPTION: mlps(8, [0])}, {}, f"{DESCRIPTION}: model.layers.0.mlp.gate_proj.weight must be a kind"),
        ({DESCRIPTION: mlps("W2A16", [0])}, {}, "is quantised as 'w2a16', which is not modelled"),
        (
            {},
            {"quantization_config": {"quant_method": "fp8", "ignore": ["re:("]}},
            "'re:.' is not a regular expression",
        ),
    ],
)
def test_bad_checkpoints(tmp_path, files, changes, named):
    with pytest.raises(InputError, match=named):
        estimate(checkpoint(tmp_path, files=files, **changes))


@pytest.mark.parametrize("name", [DESCRIPTION, MODELOPT, "config.json"])
def test_mutated_files_give_a_size_or_a_clear_error(tmp_path, name):
    def read():
        assert deploy(read_model(str(tmp_path)), _core.CostModel(_chips.resolve("A3"))).weight_bytes() > 0

    groups = {"a": {"targets": ["re:.*mlp"], "weights": INT4, "input_activations": INT8}}
    config = {"quant_method": "compressed-tensors", "config_groups": groups, "ignore": ["a"], "kv_cache_scheme": INT8}
    files = {
        DESCRIPTION: mlps("W4A8_DYNAMIC", [0]) | {"group_size": 256, "kv_cache_type": "C8"},
        MODELOPT: {"quantization": {"exclude_modules": ["a*"], "quantized_layers": {"mlp": {"quant_algo": "FP8"}}}},
    }
    own = {name: files[name]} if name in files else {}
    checkpoint(tmp_path, files=own, num_hidden_layers=2, quantization_config=config)
    survives(tmp_path / name, read, 200)
