"""Turns the keys of a config into layers."""

import collections
from collections.abc import Mapping
from typing import Any

from foothill import _core
from foothill._llm.families import Traits
from foothill._llm.keys import Keys

MAX_LAYERS = 4096
MAX_PARAMETERS = 1e15

_FULL, _SLIDING, _LINEAR = "full_attention", "sliding_attention", "linear_attention"
_SAME_AS_FULL = ("attention", "deepseek_sparse_attention", "indexed_attention")
_PER_LAYER = ("head_dim", "num_attention_heads", "num_key_value_heads", "intermediate_size", "sliding_window")

# Keys that switch on a structure with no model here.
_UNMODELLED = (
    "add_cross_attention",
    "attention_chunk_size",
    "cross_attention_layers",
    "enable_moe_block",
    "hidden_size_per_layer_input",
    "is_encoder_decoder",
    "num_kv_shared_layers",
)


def _hidden(keys: Keys) -> int:
    return keys.size("hidden_size", "n_embd")


def _layer_types(keys: Keys, count: int) -> list[str]:
    if (listed := keys.items("layer_types", count)) is not None:
        types = [_FULL if entry in _SAME_AS_FULL else entry for entry in listed[:count]]
        for entry in types:
            if entry not in (_FULL, _SLIDING, _LINEAR):
                raise keys.error(f"layer_types: layers of type {str(entry)[:40]!r} are not modelled")
        return types
    for name, other in (("full_attention_interval", _LINEAR), ("sliding_window_pattern", _SLIDING)):
        if period := keys.count(name):
            return [other if (index + 1) % period else _FULL for index in range(count)]
    if keys.get("use_sliding_window") is False or not keys.count("sliding_window"):
        return [_FULL] * count
    return [_FULL if index < keys.count("max_window_layers") else _SLIDING for index in range(count)]


def _expert_count(keys: Keys) -> int:
    return keys.count("n_routed_experts", "num_experts", "num_local_experts", "moe_num_experts")


def _sparse_layers(keys: Keys, count: int) -> list[bool]:
    if not _expert_count(keys):
        return [False] * count
    if (listed := keys.items("mlp_layer_types", count)) is not None:
        return [entry != "dense" for entry in listed[:count]]
    first = keys.count("first_k_dense_replace", "moe_layer_start_index")
    dense = keys.items("mlp_only_layers") or []
    step = keys.size("decoder_sparse_step", "moe_layer_interval", otherwise=1)
    every = keys.size("moe_layer_freq", otherwise=1)
    return [
        index >= first and index not in dense and (index + 1) % step == 0 == index % every for index in range(count)
    ]


def _own_sizes(keys: Keys, count: int) -> list[tuple[tuple[str, int | None], ...]]:
    """For each layer, the keys that it has values of its own for."""
    given = keys.get("per_layer_config")
    if given is None:
        return [()] * count
    if not isinstance(given, dict) or not all(isinstance(own, dict) for own in given.values()):
        raise keys.error("per_layer_config must have an object for each layer that differs")
    if others := {name for own in given.values() for name in own} - set(_PER_LAYER):
        raise keys.error(f"per_layer_config: layers that differ in {min(others)[:40]!r} are not modelled")
    by_layer = {index.lstrip("0") or "0": own for index, own in given.items()}
    changes = (by_layer.get(str(index), {}) for index in range(count))
    # It is the newer spelling of global_head_dim.
    return [(("global_head_dim", None), *((name, keys.changed(own).size(name)) for name in own)) for own in changes]


def _latent(keys: Keys, mixer: _core.Mixer) -> int:
    mixer.form = _core.Form.latent
    mixer.key_heads = 1
    mixer.key_size, mixer.value_size = keys.size("qk_nope_head_dim"), keys.size("v_head_dim")
    mixer.query_rank, mixer.latent_rank = keys.count("q_lora_rank"), keys.size("kv_lora_rank")
    mixer.rotary_size = keys.count("qk_rope_head_dim")
    if keys.count("index_topk"):
        mixer.index_heads, mixer.index_size = keys.size("index_n_heads"), keys.size("index_head_dim")
        mixer.index_top = keys.size("index_topk")
    return mixer.query_rank + mixer.latent_rank + 2 * mixer.index_size


def _linear(keys: Keys, mixer: _core.Mixer) -> int:
    mixer.form = _core.Form.linear
    mixer.heads, mixer.key_heads = keys.size("linear_num_value_heads"), keys.size("linear_num_key_heads")
    mixer.key_size, mixer.value_size = keys.size("linear_key_head_dim"), keys.size("linear_value_head_dim")
    mixer.convolution_width = keys.size("linear_conv_kernel_dim", otherwise=4, most=64)
    channels = 2 * mixer.key_heads * mixer.key_size + mixer.heads * mixer.value_size
    return channels * mixer.convolution_width + 2 * mixer.heads + mixer.value_size


def _softmax(keys: Keys, traits: Traits, mixer: _core.Mixer, layer_type: str) -> int:
    mixer.key_heads = keys.size("num_key_value_heads", otherwise=mixer.heads)
    mixer.key_size = keys.size("head_dim", otherwise=max(1, _hidden(keys) // mixer.heads))
    if layer_type == _SLIDING:
        mixer.window = keys.count("sliding_window")
    else:
        mixer.key_size = keys.size("global_head_dim", otherwise=mixer.key_size)
        mixer.values_are_keys = keys.flag("attention_k_eq_v")
        if mixer.values_are_keys:
            mixer.key_heads = keys.size("num_global_key_value_heads", otherwise=mixer.key_heads)
    if mixer.heads % mixer.key_heads:
        raise keys.error(f"num_key_value_heads ({mixer.key_heads}) must divide num_attention_heads ({mixer.heads})")
    mixer.value_size = mixer.key_size
    mixer.output_gate = traits.output_gate

    head_norms = "shared" if traits.head_norms == "none" and keys.flag("use_qk_norm") else traits.head_norms
    small = {"none": 0, "shared": 2, "each": mixer.heads + mixer.key_heads}[head_norms] * mixer.key_size
    if keys.flag("attention_bias", "qkv_bias", "use_bias"):
        small += (mixer.heads + 2 * mixer.key_heads) * mixer.key_size + traits.output_bias * _hidden(keys)
    return small


def _mlp(keys: Keys, traits: Traits, mlp: _core.Mlp, sparse: bool) -> int:
    mlp.gated = traits.gated_mlp
    if sparse:
        mlp.experts = _expert_count(keys)
        mlp.top_k = keys.size("num_experts_per_tok", "moe_k", most=mlp.experts)
        mlp.expert_size = keys.size("moe_intermediate_size", "intermediate_size")
        shared = keys.count("n_shared_experts", "num_shared_experts", "moe_num_shared_experts") * mlp.expert_size
        mlp.size = shared or keys.count("shared_expert_intermediate_size", "shared_intermediate_size")
    else:
        mlp.size = keys.size("intermediate_size", "n_inner", otherwise=None if mlp.gated else 4 * _hidden(keys))
    if not keys.flag("mlp_bias", "use_bias"):
        return 0
    return max(1, mlp.experts) * ((1 + mlp.gated) * (mlp.expert_size or mlp.size) + _hidden(keys))


def _layers(keys: Keys, traits: Traits, layer_type: str, sparse: bool, count: int) -> _core.Layers:
    """The functions that fill in a part return its small parameters: biases and norms."""
    layers = _core.Layers()
    layers.count, layers.norms = count, traits.norms
    layers.mixer.heads = keys.size("num_attention_heads", "n_head")
    if layer_type == _LINEAR:
        small = _linear(keys, layers.mixer)
    elif traits.latent:
        small = _latent(keys, layers.mixer)
    else:
        small = _softmax(keys, traits, layers.mixer, layer_type)
    small += _mlp(keys, traits, layers.mlp, sparse) + traits.layer_norm * traits.norms * _hidden(keys)
    mixer, mlp = layers.mixer, layers.mlp
    widths = (mixer.heads + mixer.index_heads) * (
        mixer.key_size + mixer.value_size + mixer.rotary_size + mixer.index_size
    )
    ranks = _hidden(keys) + mixer.query_rank + mixer.latent_rank
    if count * ranks * (widths + mlp.size + mlp.experts * mlp.expert_size) > MAX_PARAMETERS:
        raise keys.error(f"the sizes come to more than {MAX_PARAMETERS:.0e} parameters")
    layers.small_parameters = small
    return layers


def architecture_of(keys: Keys, traits: Traits, config: Mapping[str, Any] | None = None) -> _core.Architecture:
    """`keys` are those of the language part of `config`."""
    for name in _UNMODELLED:
        if keys.get(name):
            raise keys.error(f"a model with {name} is not modelled; `foothill run --no-values` prices it from a script")
    model = _core.Architecture()
    model.hidden, model.vocabulary = _hidden(keys), keys.size("vocab_size", most=1 << 24)
    model.max_positions = keys.size("max_position_embeddings", "n_positions", otherwise=1 << 20, most=1 << 30)
    model.tied_embeddings = keys.flag("tie_word_embeddings")
    model.small_parameters = model.hidden * (traits.learned_positions * model.max_positions + traits.layer_norm)
    model.draft_layers = keys.count("num_nextn_predict_layers", "mtp_num_hidden_layers", "num_mtp_modules")
    count = keys.size("num_hidden_layers", "n_layer", most=MAX_LAYERS)
    each = zip(_own_sizes(keys, count), _layer_types(keys, count), _sparse_layers(keys, count), strict=True)
    model.stack = [
        _layers(keys.changed(dict(sizes)), traits, layer_type, sparse, times)
        for (sizes, layer_type, sparse), times in collections.Counter(each).items()
    ]
    return model
