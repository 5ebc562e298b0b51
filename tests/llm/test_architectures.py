"""Parameter counts from a config, against the model that transformers builds from it."""

import json
import re

import pytest
import torch
import transformers

from foothill._llm.config import read_model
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
    if name in transformers.models.auto.modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
)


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
    counted["Qwen3-VL-8B-Instruct"] = counted["Qwen3-8B"]
    configs = {path.parent.name: json.loads(path.read_text()) for path in folder.glob("*/config.json")}
    decoders = [name for name in counted if "model_type" in configs.get(name, {})]
    assert len(decoders) >= 10
    for name in decoders:
        expected = int(counted[name].replace(",", ""))
        assert read_model(str(folder / name)).architecture.parameters == pytest.approx(expected, rel=1e-5), name
