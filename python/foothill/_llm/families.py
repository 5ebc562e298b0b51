"""The model families that are modelled, and what their configs leave unsaid."""

import dataclasses
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from foothill._io.errors import InputError


@dataclasses.dataclass(frozen=True)
class Traits:
    defaults: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # for keys that a config may omit
    norms: int = 2  # in a layer
    head_norms: Literal["none", "shared", "each"] = "none"  # on queries and keys: one weight for all heads, or each's
    output_bias: bool = True  # whether attention_bias also covers the output projection
    gated_mlp: bool = True
    layer_norm: bool = False  # norms have a bias
    learned_positions: bool = False
    output_gate: bool = False
    latent: bool = False


_TIED = {"tie_word_embeddings": True}
_PLAIN = Traits()
_QWEN2 = Traits({"attention_bias": True, "use_sliding_window": False}, output_bias=False)
_QWEN3 = Traits({"head_dim": 128, "use_sliding_window": False}, head_norms="shared")
_QWEN3_MOE = Traits({"use_sliding_window": False}, head_norms="shared")
_GATED_DELTA = Traits({"full_attention_interval": 4, "head_dim": 256}, head_norms="shared", output_gate=True)
_LATENT = Traits(latent=True)
_GLM = Traits({"attention_bias": True, "head_dim": 128}, output_bias=False)
_GLM_MOE = Traits(output_bias=False)
_GEMMA = {**_TIED, "head_dim": 256, "vocab_size": 256_000}
_GEMMA3 = {**_GEMMA, "vocab_size": 262_208, "num_attention_heads": 8, "num_key_value_heads": 4, "sliding_window": 4096}
_ALL_BIASES = {"attention_bias": True, "mlp_bias": True}

# By model_type, without a trailing "_text".
FAMILIES: dict[str, Traits] = {
    "baichuan": _PLAIN,
    "bailing_moe": _PLAIN,
    "deepseek": _PLAIN,
    "deepseek_v2": _LATENT,
    "deepseek_v3": _LATENT,
    "deepseek_v32": _LATENT,
    "ernie4_5": Traits({**_TIED, "head_dim": 128}),
    "ernie4_5_moe": Traits(_TIED),
    "gemma": Traits(_GEMMA),
    "gemma2": Traits({**_GEMMA, "sliding_window_pattern": 2}, norms=4),
    "gemma3": Traits({**_GEMMA3, "sliding_window_pattern": 6}, norms=4, head_norms="shared"),
    "gemma4": Traits({**_GEMMA, "global_head_dim": 512, "sliding_window_pattern": 6}, norms=4, head_norms="shared"),
    "glm": _GLM,
    "glm4": dataclasses.replace(_GLM, norms=4),
    "glm4_moe": _GLM_MOE,
    "glm4_moe_lite": _LATENT,
    "glm4v": dataclasses.replace(_GLM, norms=4),
    "glm4v_moe": _GLM_MOE,
    "glm_moe_dsa": _LATENT,
    "gpt2": Traits({**_TIED, **_ALL_BIASES}, gated_mlp=False, layer_norm=True, learned_positions=True),
    "gpt_neox": Traits(_ALL_BIASES, gated_mlp=False, layer_norm=True),
    "gpt_oss": Traits({**_ALL_BIASES, "head_dim": 64, "sliding_window_pattern": 2}),
    "granite": _PLAIN,
    "granitemoe": _PLAIN,
    "hunyuan_v1_dense": Traits(head_norms="shared"),
    "internlm2": _PLAIN,
    "internlm3": _PLAIN,
    "kimi_k2": _LATENT,
    "llama": _PLAIN,
    "mimo": _QWEN2,
    "minimax_m2": Traits({"head_dim": 128}, head_norms="each"),
    "ministral": _PLAIN,
    "ministral3": _PLAIN,
    "mistral": _PLAIN,
    "mixtral": _PLAIN,
    "olmo2": Traits(head_norms="each"),
    "olmo3": Traits({"sliding_window_pattern": 4}, head_norms="each"),
    "olmoe": Traits(head_norms="each"),
    "phi3": _PLAIN,
    "qwen2": _QWEN2,
    "qwen2_5_vl": _QWEN2,
    "qwen2_moe": _QWEN2,
    "qwen2_vl": _QWEN2,
    "qwen3": _QWEN3,
    "qwen3_5": _GATED_DELTA,
    "qwen3_5_moe": _GATED_DELTA,
    "qwen3_moe": _QWEN3_MOE,
    "qwen3_next": _GATED_DELTA,
    "qwen3_vl": _QWEN3,
    "qwen3_vl_moe": _QWEN3_MOE,
    "seed_oss": dataclasses.replace(_QWEN2, defaults={"attention_bias": True, "head_dim": 128}),
    "smollm3": Traits({**_TIED, "use_sliding_window": False}),
    "starcoder2": Traits({**_TIED, **_ALL_BIASES}, gated_mlp=False, layer_norm=True),
}

_DECODER_CLASS = re.compile(r"(ForCausalLM|ForConditionalGeneration|LMHeadModel)$")
_TEXT_PARTS = ("thinker_config", "text_config", "llm_config", "language_config")


def text_part(config: dict[str, Any]) -> dict[str, Any]:
    """The language part of a config, which may be all of it."""
    for name in _TEXT_PARTS:
        if isinstance(config.get(name), dict):
            return text_part(config[name])
    return config


def identify(path: Path, config: Mapping[str, Any], text: Mapping[str, Any]) -> tuple[str, Traits]:
    """`text` is the language part of `config`, or all of it."""
    listed = text.get("architectures") or config.get("architectures")
    class_name = str(listed[0] if listed and isinstance(listed, list) else config.get("_class_name", ""))
    model_type = text.get("model_type") or config.get("model_type")
    if model_type is None and (stem := _DECODER_CLASS.sub("", class_name).lower()):
        model_type = next((name for name in FAMILIES if name.replace("_", "") == stem), None)
    family = str(model_type).removesuffix("_text")
    if family in FAMILIES:
        return family, FAMILIES[family]
    if model_type is None and not class_name:
        raise InputError(f"{path}: there is no model_type, so this is not a transformers config")
    named = ", ".join(filter(None, [class_name, model_type and f"model_type {model_type}"]))[:200]
    raise InputError(
        f"{path}: the architecture ({named}) is not modelled. `foothill run --no-values` prices any PyTorch model "
        f"from a script. From a config alone, foothill knows {', '.join(FAMILIES)}"
    )
