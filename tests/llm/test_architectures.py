"""Parameter counts from a config, against the model that transformers builds from it."""

import json
import re
from pathlib import Path

import pytest
import torch
import transformers

from foothill import InputError
from foothill._llm.config import model_from, read_model
from foothill._llm.families import FAMILIES
from support import SHARED

# Small enough that a missing norm or bias shows.
SIZES = {
    "vocab_size": 100,
    "hidden_size": 64,
    "intermediate_size": 96,
    "moe_intermediate_size": 24,
    "num_hidden_layers": 4,
    "num_attention_heads": 8,
    "num_experts_per_tok": 2,
    "pad_token_id": 0,
}
OWN_SIZES = {
    "gpt2": {"vocab_size": 100, "n_embd": 64, "n_layer": 4, "n_head": 8},
    "gemma4": {
        "enable_moe_block": True,
        "num_experts": 4,
        "top_k_experts": 2,
        "hidden_size_per_layer_input": 0,
        "global_head_dim": 32,
        "attention_k_eq_v": True,
        "num_global_key_value_heads": 1,
    },
}
# The others have remote code, or share their traits with one of these.
BUILT = sorted(
    name
    for family in FAMILIES
    for name in [family if f"{family}_text" not in transformers.CONFIG_MAPPING else f"{family}_text"]
    if name in transformers.models.auto.modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES and not FAMILIES[family].encoder
)
SMALL = {key: size for key, size in SIZES.items() if "expert" not in key and "moe" not in key}
SMALL_TEXT = SMALL | {"num_key_value_heads": 2, "head_dim": 8}


def architecture(config):
    return model_from("model", Path("config.json"), config).architecture


def built(class_name, config):
    """What foothill makes of a config, and the parameters that transformers builds from it."""
    with torch.device("meta"):
        model = getattr(transformers, class_name)(config)
    found = architecture(json.loads(config.to_json_string(use_diff=False)) | {"architectures": [class_name]})
    return found, sum(parameter.numel() for parameter in model.parameters())


@pytest.mark.parametrize("model_type", BUILT)
def test_parameters_are_those_of_transformers(tmp_path, model_type):
    kind = transformers.CONFIG_MAPPING[model_type]
    sizes = {key: size for key, size in SIZES.items() if key in kind().to_dict()}
    if hasattr(kind(), "num_key_value_heads"):
        sizes["num_key_value_heads"] = 8 if hasattr(kind(), "kv_lora_rank") else 2
    if kind().to_dict().get("head_dim", 0) is None:
        sizes["head_dim"] = 16
    config = kind(**sizes | OWN_SIZES.get(model_type.removesuffix("_text"), {}))
    with torch.device("meta"):
        model = transformers.AutoModelForCausalLM.from_config(config)
    config.to_json_file(tmp_path / "config.json", use_diff=False)
    expected = sum(parameter.numel() for parameter in model.parameters())
    assert read_model(str(tmp_path)).architecture.parameters == pytest.approx(expected, rel=1e-3)


@pytest.mark.skipif(not SHARED.exists(), reason="needs the published configs")
def test_published_models():
    folder = SHARED / "data/models"
    counted = dict(re.findall(r"^\|([\w.-]+)\|.*\|([\d,]{9,})\|$", (folder / "SOURCES.md").read_text(), re.MULTILINE))
    configs = {path.parent.name: json.loads(path.read_text()) for path in folder.glob("*/config.json")}
    decoders = [name for name in counted if "model_type" in configs.get(name, {})]
    assert len(decoders) >= 10
    for name in decoders:
        expected = int(counted[name].replace(",", ""))
        assert read_model(str(folder / name)).architecture.parameters == pytest.approx(expected, rel=1e-5), name
    rounded = {"DeepSeek-V4-Flash": 284e9, "DeepSeek-V4-Pro": 1.6e12, "Gemma-4-26B-A4B": 25.8e9, "MiniMax-M3": 428e9}
    for name, expected in rounded.items():
        assert read_model(str(folder / name)).architecture.parameters == pytest.approx(expected, rel=0.02), name


@pytest.mark.parametrize(
    ("model_type", "class_name"),
    [
        ("bert", "BertModel"),
        ("xlm-roberta", "XLMRobertaForSequenceClassification"),
        ("qwen3", "Qwen3ForSequenceClassification"),
        ("qwen3", "Qwen3Model"),
    ],
)
def test_encoders_and_classifiers_have_no_lm_head(model_type, class_name):
    config = transformers.CONFIG_MAPPING[model_type](**SMALL_TEXT if model_type == "qwen3" else SMALL)
    found, expected = built(class_name, config)
    assert not found.generates
    assert found.parameters == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    ("model_type", "class_name", "vision"),
    [
        ("gemma3", "Gemma3ForConditionalGeneration", {"vision_use_head": False}),
        ("glm4v", "Glm4vForConditionalGeneration", {"out_hidden_size": 4096}),
        ("internvl", "InternVLForConditionalGeneration", {}),
        ("llava_onevision", "LlavaOnevisionForConditionalGeneration", None),
        ("mistral3", "Mistral3ForConditionalGeneration", None),
        ("qwen2_5_vl", "Qwen2_5_VLForConditionalGeneration", {"hidden_size": 1280, "out_hidden_size": 4096}),
        ("qwen2_vl", "Qwen2VLForConditionalGeneration", {"hidden_size": 4096}),
        ("qwen2_audio", "Qwen2AudioForConditionalGeneration", None),
    ],
)
def test_towers_are_those_of_transformers(model_type, class_name, vision):
    parts = {"text_config": SMALL_TEXT | {"hidden_size": 4096, "head_dim": 512, "num_hidden_layers": 1}}
    config = transformers.CONFIG_MAPPING[model_type](**parts | ({"vision_config": vision} if vision else {}))
    found, expected = built(class_name, config)
    assert found.towers[0].parameters > found.parameters / 2
    assert found.parameters == pytest.approx(expected, rel=0.01)


# fmt: off
REMOTE = {
    "GLM-4-9B": (9_399_951_360, {
        "model_type": "chatglm", "hidden_size": 4096, "ffn_hidden_size": 13696, "num_layers": 40, "kv_channels": 128,
        "num_attention_heads": 32, "multi_query_attention": True, "multi_query_group_num": 2, "add_qkv_bias": True,
        "padded_vocab_size": 151552, "architectures": ["ChatGLMModel"],
    }),
    "Qwen-7B": (7_721_324_544, {
        "model_type": "qwen", "hidden_size": 4096, "intermediate_size": 22016, "num_hidden_layers": 32,
        "num_attention_heads": 32, "kv_channels": 128, "vocab_size": 151936,
    }),
    "MiniCPM-2B": (2_724_880_896, {
        "architectures": ["MiniCPMForCausalLM"], "hidden_size": 2304, "intermediate_size": 5760,
        "num_hidden_layers": 40, "num_attention_heads": 36, "vocab_size": 122753,
    }),
    "openPangu-Embedded-7B": (8_030_887_936, {
        "model_type": "PanguEmbedded", "hidden_size": 4096, "intermediate_size": 12800, "num_hidden_layers": 34,
        "num_attention_heads": 32, "num_key_value_heads": 8, "bias": True, "vocab_size": 153376,
    }),
    "Llama-2-7B, as a bare language part": (6_738_415_616, {
        "model_type": "internvl_chat", "architectures": ["InternVLChatModel"], "llm_config": {"model_type": "llama"},
    }),
}
# fmt: on


@pytest.mark.parametrize(("expected", "config"), REMOTE.values(), ids=REMOTE)
def test_families_with_keys_of_their_own(expected, config):
    found = architecture(config)
    assert (found.parameters, found.generates) == (expected, True)


@pytest.mark.parametrize(
    ("model_type", "own"),
    [
        ("deepseek_v4", {"compress_ratios": [0, 4, 128, 4]}),
        ("hunyuan_v1_moe", {"head_dim": 8, "num_experts": 4, "moe_topk": [2] * 4}),
        ("kimi_linear", {"linear_attn_config": {"kda_layers": [1, 2, 4], "full_attn_layers": [3], "num_heads": 4}}),
        (
            "minimax_m3_vl_text",
            {
                "moe_layer_freq": [0, 1, 1, 1],
                "sparse_attention_config": {"sparse_attention_freq": [0, 0, 1, 1], "sparse_index_dim": 512},
            },
        ),
    ],
)
def test_a_checkpoint_spells_its_layers_otherwise_than_transformers(model_type, own):
    kind = transformers.CONFIG_MAPPING[model_type]
    sizes = SMALL | {"num_key_value_heads": 1 if model_type == "deepseek_v4" else 8}
    with torch.device("meta"):
        model = transformers.AutoModelForCausalLM.from_config(kind(**sizes | json.loads(json.dumps(own))))
    config = {key: value for key, value in kind(**sizes).to_dict().items() if key != "layer_types"} | own
    if "moe_layer_freq" in own:
        del config["mlp_layer_types"]
    expected = sum(parameter.numel() for parameter in model.parameters())
    assert architecture(config).parameters == pytest.approx(expected, rel=1e-3)


YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 32_768}


@pytest.mark.parametrize(
    ("keys", "positions"),
    [
        ({"max_position_embeddings": 32_768, "seq_length": 8192}, 8192),
        ({"max_position_embeddings": 2048, "model_max_length": 4096}, 4096),
        ({"max_position_embeddings": 40_960, "rope_scaling": YARN}, 131_072),
        ({"max_position_embeddings": 131_072, "rope_parameters": {"full_attention": YARN}}, 131_072),
        ({"max_position_embeddings": 4096, "rope_scaling": {"type": "dynamic", "factor": 2.5}}, 10_240),
        ({"max_position_embeddings": 4096, "rope_scaling": {"rope_type": "llama3", "factor": 8}}, 4096),
        ({"max_position_embeddings": 4096, "rope_scaling": {"factor": 8}, "model_type": "gemma3_text"}, 4096),
    ],
)
def test_positions_are_those_of_vllm(keys, positions):
    assert architecture(SMALL_TEXT | {"model_type": "llama"} | keys).max_positions == positions


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ({"seq_length": 64, "rope_scaling": {"type": "linear", "factor": "2"}}, "factor of the rope scaling"),
        ({"seq_length": 64, "rope_scaling": "yarn"}, "rope_scaling must be an object"),
        ({"model_type": "deepseek_v4"}, "compress_ratios is missing"),
        ({"indexer_types": [[]] * 4}, "indexer_types must have"),
        ({"num_experts": 4, "moe_layer_freq": [1]}, "moe_layer_freq must be a list"),
    ],
)
def test_a_bad_key_is_named(keys, problem):
    with pytest.raises(InputError, match=problem):
        architecture(SMALL_TEXT | {"model_type": "llama"} | keys)
