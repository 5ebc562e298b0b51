"""The model families that are modelled, and what their configs leave unsaid."""

import dataclasses
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal

from foothill._io.errors import InputError
from foothill._llm import spellings
from foothill._llm.keys import Keys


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
    attention: Literal["softmax", "latent", "pooled"] = "softmax"
    encoder: bool = False
    dense_beside_experts: bool = False  # a layer with experts also has the dense MLP
    mixes_streams: bool = True  # hyper-connections also mix the residual's copies with each other
    respell: Callable[[Keys], Mapping[str, Any]] = lambda keys: {}


_TIED = {"tie_word_embeddings": True}
_PLAIN = Traits()
_QWEN2 = Traits({"attention_bias": True, "use_sliding_window": False}, output_bias=False)
_QWEN3 = Traits({"head_dim": 128, "use_sliding_window": False}, head_norms="shared")
_QWEN3_MOE = Traits({"use_sliding_window": False}, head_norms="shared")
_GATED_DELTA = Traits({"full_attention_interval": 4, "head_dim": 256}, head_norms="shared", output_gate=True)
_LATENT = Traits(attention="latent")
_GLM = Traits({"attention_bias": True, "head_dim": 128}, output_bias=False)
_GLM_MOE = Traits(output_bias=False)
_GEMMA = {**_TIED, "head_dim": 256, "vocab_size": 256_000}
_GEMMA3 = {**_GEMMA, "vocab_size": 262_208, "num_attention_heads": 8, "num_key_value_heads": 4, "sliding_window": 4096}
_ALL_BIASES = {"attention_bias": True, "mlp_bias": True}
_KIMI_DELTA = Traits(attention="latent", respell=spellings.kimi_delta)
_MINIMAX_M3 = Traits({"head_dim": 128}, head_norms="shared", respell=spellings.minimax_m3)
ENCODER = Traits(_ALL_BIASES, gated_mlp=False, layer_norm=True, learned_positions=True, encoder=True)

# By model_type, without a trailing "_text".
FAMILIES: dict[str, Traits] = {
    "aria": _PLAIN,
    "aria_moe_lm": _PLAIN,
    "baichuan": _PLAIN,
    "bailing_moe": _PLAIN,
    "bert": ENCODER,
    "chatglm": Traits(output_bias=False, respell=spellings.chatglm),
    "deepseek": _PLAIN,
    "deepseek_ocr": _LATENT,
    "deepseek_ocr2": Traits({"use_mla": False}, attention="latent"),
    "deepseek_v2": _LATENT,
    "deepseek_v3": _LATENT,
    "deepseek_v32": _LATENT,
    "deepseek_v4": Traits({"qk_rope_head_dim": 64}, attention="pooled", respell=spellings.deepseek_v4),
    "deepseek_vl_v2": _LATENT,
    "ernie4_5": Traits({**_TIED, "head_dim": 128}),
    "ernie4_5_moe": Traits(_TIED),
    "gemma": Traits(_GEMMA),
    "gemma2": Traits({**_GEMMA, "sliding_window_pattern": 2}, norms=4),
    "gemma3": Traits({**_GEMMA3, "sliding_window_pattern": 6}, norms=4, head_norms="shared"),
    "gemma4": Traits(
        {**_GEMMA, "global_head_dim": 512, "sliding_window_pattern": 6},
        norms=4,
        head_norms="shared",
        dense_beside_experts=True,
    ),
    "glm": _GLM,
    "glm4": dataclasses.replace(_GLM, norms=4),
    "glm4_moe": _GLM_MOE,
    "glm4_moe_lite": _LATENT,
    "glm4v": dataclasses.replace(_GLM, norms=4),
    "glm4v_moe": _GLM_MOE,
    "glm5_next": _KIMI_DELTA,
    "glm_moe_dsa": _LATENT,
    "gpt2": Traits({**_TIED, **_ALL_BIASES}, gated_mlp=False, layer_norm=True, learned_positions=True),
    "gpt_neox": Traits(_ALL_BIASES, gated_mlp=False, layer_norm=True),
    "gpt_oss": Traits({**_ALL_BIASES, "head_dim": 64, "sliding_window_pattern": 2}),
    "granite": _PLAIN,
    "granitemoe": _PLAIN,
    "hunyuan_v1_dense": Traits(head_norms="shared"),
    "hunyuan_v1_moe": Traits(head_norms="shared", dense_beside_experts=True),
    "hy_v3": Traits({"head_dim": 128}, head_norms="shared"),
    "hy_v4": Traits(attention="latent", output_gate=True, mixes_streams=False),
    "internlm": Traits({"bias": True}),
    "internlm2": _PLAIN,
    "internlm3": _PLAIN,
    "kimi_k2": _LATENT,
    "kimi_linear": _KIMI_DELTA,
    "llama": _PLAIN,
    "mimo": _QWEN2,
    "minicpm": Traits(_TIED),
    "minicpm3": Traits(_TIED, attention="latent"),
    "minicpmo": _PLAIN,
    "minicpmv": _PLAIN,
    "minimax_m2": Traits({"head_dim": 128}, head_norms="each"),
    "minimax_m3": _MINIMAX_M3,
    "minimax_m3_vl": _MINIMAX_M3,
    "ministral": _PLAIN,
    "ministral3": _PLAIN,
    "mistral": _PLAIN,
    "mixtral": _PLAIN,
    "molmo": Traits(output_bias=False, respell=spellings.fused_mlp),
    "nemotron": Traits(gated_mlp=False, layer_norm=True),
    "olmo2": Traits(head_norms="each"),
    "olmo3": Traits({"sliding_window_pattern": 4}, head_norms="each"),
    "olmoe": Traits(head_norms="each"),
    "paddleocr_vl": Traits({"head_dim": 128}),
    "pangu_ultra_moe": Traits(norms=4, attention="latent", respell=spellings.pangu),
    "PanguEmbedded": _PLAIN,
    "PanguProMoE": Traits({"attention_bias": True}),
    "phi3": _PLAIN,
    "phi3_v": _PLAIN,
    "qwen": dataclasses.replace(_QWEN2, respell=spellings.fused_mlp),
    "qwen2": _QWEN2,
    "qwen2_5_omni": _QWEN2,
    "qwen2_5_vl": _QWEN2,
    "qwen2_moe": _QWEN2,
    "qwen2_vl": _QWEN2,
    "qwen3": _QWEN3,
    "qwen3_5": _GATED_DELTA,
    "qwen3_5_moe": _GATED_DELTA,
    "qwen3_asr": _QWEN3,
    "qwen3_moe": _QWEN3_MOE,
    "qwen3_next": _GATED_DELTA,
    "qwen3_omni_moe": _QWEN3_MOE,
    "qwen3_vl": _QWEN3,
    "qwen3_vl_moe": _QWEN3_MOE,
    "roberta": ENCODER,
    "seed_oss": dataclasses.replace(_QWEN2, defaults={"attention_bias": True, "head_dim": 128}),
    "smollm3": Traits({**_TIED, "use_sliding_window": False}),
    "starcoder2": Traits({**_TIED, **_ALL_BIASES}, gated_mlp=False, layer_norm=True),
    "xlm-roberta": ENCODER,
}

# transformers saves a text_config without the keys that have their class's default.
_LLAMA_SIZES = {"hidden_size": 4096, "num_hidden_layers": 32, "num_attention_heads": 32, "vocab_size": 32_000}
_QWEN_SIZES = {**_LLAMA_SIZES, "intermediate_size": 22_016, "vocab_size": 151_936, "max_position_embeddings": 32_768}
_NESTED_DEFAULTS = {
    "gemma3": {"max_position_embeddings": 131_072},
    "llama": {**_LLAMA_SIZES, "intermediate_size": 11_008, "max_position_embeddings": 2048},
    "mistral": {**_LLAMA_SIZES, "intermediate_size": 14_336, "num_key_value_heads": 8},
    "qwen2": _QWEN_SIZES,
    "qwen3": _QWEN_SIZES,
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
        model_type = next((name for name in FAMILIES if name.replace("_", "").lower() == stem), None)
    family = str(model_type).removesuffix("_text")
    if family in FAMILIES:
        traits, nested = FAMILIES[family], _NESTED_DEFAULTS.get(family, {}) if text is not config else {}
        return family, dataclasses.replace(traits, defaults={**nested, **traits.defaults})
    if model_type is None and not class_name:
        raise InputError(f"{path}: there is no model_type, so this is not a transformers config")
    named = ", ".join(filter(None, [class_name, model_type and f"model_type {model_type}"]))[:200]
    raise InputError(
        f"{path}: the architecture ({named}) is not modelled. `foothill run --no-values` prices any PyTorch model "
        f"from a script. From a config alone, foothill knows {', '.join(FAMILIES)}"
    )
