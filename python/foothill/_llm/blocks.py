"""Turns the keys of one layer into its attention and its MLP."""

from foothill import _core
from foothill._llm.families import Traits
from foothill._llm.keys import Keys

MAX_PARAMETERS = 1e15

FULL, SLIDING, LINEAR = "full_attention", "sliding_attention", "linear_attention"

_TOP_K = ("num_experts_per_tok", "num_experts_per_token", "moe_k", "moe_topk", "top_k_experts")
_INDEXED_STRIDE = 4  # with a longer one, attention sees all of the pooled keys


def hidden_size(keys: Keys) -> int:
    return keys.size("hidden_size", "n_embd")


def expert_count(keys: Keys) -> int:
    return keys.count("n_routed_experts", "num_experts", "num_local_experts", "moe_num_experts")


def _indexer(keys: Keys, mixer: _core.Mixer) -> None:
    kind = keys.get("indexer_types")
    if keys.count("index_topk") and kind != "none":
        mixer.index_top = keys.size("index_topk") * max(1, mixer.stride)
        if kind != "shared":
            mixer.index_heads, mixer.index_size = keys.size("index_n_heads"), keys.size("index_head_dim")


def _latent(keys: Keys, traits: Traits, mixer: _core.Mixer) -> int:
    mixer.form = _core.Form.latent
    mixer.key_heads = 1
    mixer.key_size = keys.size("qk_nope_head_dim")
    mixer.value_size = keys.size("v_head_dim", otherwise=max(1, hidden_size(keys) // mixer.heads))
    mixer.query_rank, mixer.latent_rank = keys.count("q_lora_rank"), keys.size("kv_lora_rank")
    mixer.rotary_size = keys.count("qk_rope_head_dim")
    mixer.output_gate = traits.output_gate or keys.flag("mla_use_output_gate")
    _indexer(keys, mixer)
    mixer.stride = keys.count("index_kpool") if mixer.index_heads else 0
    return mixer.query_rank + mixer.latent_rank + (2 + mixer.stride) * mixer.index_size


def _pooled(keys: Keys, mixer: _core.Mixer) -> int:
    mixer.form = _core.Form.pooled
    mixer.key_heads = 1
    mixer.key_size = mixer.value_size = keys.size("head_dim")
    mixer.query_rank, mixer.rotary_size = keys.size("q_lora_rank"), keys.count("qk_rope_head_dim")
    mixer.output_groups, mixer.output_rank = keys.size("o_groups", most=mixer.heads), keys.size("o_lora_rank")
    mixer.window, mixer.stride = keys.size("sliding_window"), keys.count("compress_ratios")
    if mixer.stride == _INDEXED_STRIDE:
        _indexer(keys, mixer)
    pooling = (mixer.overlap * mixer.stride + 1) * (mixer.key_size + mixer.index_size) if mixer.stride else 0
    return mixer.query_rank + mixer.key_size + mixer.heads + pooling


def _linear(keys: Keys, mixer: _core.Mixer) -> int:
    mixer.form = _core.Form.linear
    mixer.heads = keys.size("linear_num_value_heads", "linear_num_heads")
    mixer.key_heads = keys.size("linear_num_key_heads", "linear_num_heads")
    mixer.key_size = keys.size("linear_key_head_dim", "linear_head_dim")
    mixer.value_size = keys.size("linear_value_head_dim", "linear_head_dim")
    mixer.convolution_width = keys.size("linear_conv_kernel_dim", otherwise=4, most=64)
    mixer.decay_rank = keys.count("linear_head_dim")  # Kimi's delta attention
    mixer.output_gate = not mixer.decay_rank or keys.flag("use_full_rank_gate")
    channels = 2 * mixer.key_heads * mixer.key_size + mixer.heads * mixer.value_size
    return channels * mixer.convolution_width + (1 + max(1, mixer.decay_rank)) * mixer.heads + mixer.value_size


def _softmax(keys: Keys, traits: Traits, mixer: _core.Mixer, layer_type: str) -> int:
    mixer.key_heads = keys.size("num_key_value_heads", otherwise=mixer.heads)
    mixer.key_size = keys.size("head_dim", "kv_channels", otherwise=max(1, hidden_size(keys) // mixer.heads))
    if layer_type == SLIDING:
        mixer.window = keys.count("sliding_window")
    else:
        mixer.key_size = keys.size("global_head_dim", otherwise=mixer.key_size)
        mixer.values_are_keys = keys.flag("attention_k_eq_v")
        if mixer.values_are_keys:
            mixer.key_heads = keys.size("num_global_key_value_heads", otherwise=mixer.key_heads)
    if mixer.heads % mixer.key_heads:
        raise keys.error(f"num_key_value_heads ({mixer.key_heads}) must divide num_attention_heads ({mixer.heads})")
    mixer.value_size = mixer.key_size
    mixer.output_gate, mixer.causal = traits.output_gate, not traits.encoder
    _indexer(keys, mixer)

    head_norms = "shared" if traits.head_norms == "none" and keys.flag("use_qk_norm") else traits.head_norms
    mixer.norms = {"none": _core.Norms.none, "shared": _core.Norms.by_head, "each": _core.Norms.across_heads}[
        head_norms
    ]
    small = {"none": 0, "shared": 2, "each": mixer.heads + mixer.key_heads}[head_norms] * mixer.key_size
    if keys.flag("attention_bias", "qkv_bias", "use_bias", "bias"):
        small += (mixer.heads + 2 * mixer.key_heads) * mixer.key_size + traits.output_bias * hidden_size(keys)
    return small + 2 * mixer.index_size


def _mlp(keys: Keys, traits: Traits, mlp: _core.Mlp, sparse: bool) -> int:
    hidden, small = hidden_size(keys), 0
    mlp.gated = traits.gated_mlp
    if not sparse or traits.dense_beside_experts:
        usual = None if mlp.gated else 4 * hidden
        mlp.size = keys.count("dense_intermediate_size") or keys.size("intermediate_size", "n_inner", otherwise=usual)
    if sparse:
        mlp.experts = expert_count(keys)
        mlp.top_k = keys.size(*_TOP_K, most=mlp.experts)
        mlp.expert_size = keys.size("moe_intermediate_size", "intermediate_size")
        mlp.expert_rank = keys.count("routed_expert_hidden_size")
        shared = keys.count("n_shared_experts", "num_shared_experts", "moe_num_shared_experts") * mlp.expert_size
        mlp.size = mlp.size or shared or keys.count("shared_expert_intermediate_size", "shared_intermediate_size")
        if keys.flag("enable_moe_block"):  # three more norms, and the router's scales
            small = 4 * hidden + mlp.experts
    if keys.flag("mlp_bias", "use_bias"):
        small += max(1, mlp.experts) * ((1 + mlp.gated) * (mlp.expert_size or mlp.size) + hidden)
    return small


def layers_of(keys: Keys, traits: Traits, layer_type: str, sparse: bool, count: int) -> _core.Layers:
    """The functions that fill in a part return its small parameters: biases and norms."""
    hidden, layers = hidden_size(keys), _core.Layers()
    layers.count, layers.norms = count, traits.norms
    mixer, mlp = layers.mixer, layers.mlp
    mixer.heads = keys.size("num_attention_heads", "n_head")
    if layer_type == LINEAR:
        small = _linear(keys, mixer)
    elif traits.attention == "pooled":
        small = _pooled(keys, mixer)
    elif traits.attention == "latent" and keys.get("use_mla") is not False:
        small = _latent(keys, traits, mixer)
    else:
        small = _softmax(keys, traits, mixer, layer_type)
    small += _mlp(keys, traits, mlp, sparse) + traits.layer_norm * traits.norms * hidden
    if (streams := keys.size("hc_mult", otherwise=1, most=64)) > 1:
        small += 2 * (2 + streams * traits.mixes_streams) * streams * (streams * hidden + 1)
    sizes = mixer.key_size + mixer.value_size + mixer.rotary_size + mixer.index_size + mixer.output_rank
    widths = (mixer.heads + mixer.key_heads + mixer.index_heads) * sizes + mlp.size + mlp.experts * mlp.expert_size
    ranks = hidden + mixer.query_rank + mixer.latent_rank + mixer.output_rank + mixer.decay_rank + mlp.expert_rank
    if count * ranks * widths > MAX_PARAMETERS:
        raise keys.error(f"the sizes come to more than {MAX_PARAMETERS:.0e} parameters")
    layers.small_parameters = small
    return layers
