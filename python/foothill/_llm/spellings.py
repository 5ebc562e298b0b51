"""Puts the keys that are a family's own into the common spelling. Each function gives the keys to add."""

from typing import Any

from foothill._llm.keys import Keys

MAX_LAYERS = 4096


def layer_count(keys: Keys) -> int:
    return keys.size("num_hidden_layers", "n_layer", "num_layers", most=MAX_LAYERS)


def _renamed(keys: Keys, **names: str) -> dict[str, Any]:
    return {common: keys.get(own) for common, own in names.items() if keys.get(own) is not None}


def chatglm(keys: Keys) -> dict[str, Any]:
    grouped = {"num_key_value_heads": "multi_query_group_num"} if keys.flag("multi_query_attention") else {}
    return _renamed(
        keys, vocab_size="padded_vocab_size", intermediate_size="ffn_hidden_size", qkv_bias="add_qkv_bias", **grouped
    )


def fused_mlp(keys: Keys) -> dict[str, Any]:
    """The size is that of the gate and the up projection together."""
    return {"intermediate_size": keys.size("intermediate_size") // 2}


def pangu(keys: Keys) -> dict[str, Any]:
    return _renamed(
        keys,
        kv_lora_rank="attention_kv_lora_dim",
        q_lora_rank="attention_q_lora_dim",
        qk_nope_head_dim="attention_qk_dim",
        qk_rope_head_dim="attention_qk_rope_dim",
        v_head_dim="attention_v_dim",
        first_k_dense_replace="num_dense_layers",
        n_routed_experts="num_routed_experts",
        num_nextn_predict_layers="num_mtp_layers",
    )


def deepseek_v4(keys: Keys) -> dict[str, Any]:
    count = layer_count(keys)
    strides = keys.items("compress_ratios", count)
    if strides is None:
        if (types := keys.items("layer_types", count)) is None:
            raise keys.error("compress_ratios is missing")
        rates = keys.part("compress_rates", {"compressed_sparse_attention": 4, "heavily_compressed_attention": 128})
        strides = [rates.count(str(entry)) for entry in types]
    return {"compress_ratios": strides, "layer_types": ["sliding_attention"] * count}


def minimax_m3(keys: Keys) -> dict[str, Any]:
    count, sparse = layer_count(keys), keys.part("sparse_attention_config")
    keys = keys.changed(
        _renamed(
            sparse,
            index_n_heads="sparse_num_index_heads",
            index_head_dim="sparse_index_dim",
            index_block_size="sparse_block_size",
            index_topk_blocks="sparse_topk_blocks",
        )
    )
    types = keys.items("layer_types", count) or ["full_attention"] * count
    indexed = sparse.items("sparse_attention_freq", count) or [entry != "full_attention" for entry in types]
    return {
        **_renamed(keys, index_n_heads="index_n_heads", index_head_dim="index_head_dim"),
        "index_topk": keys.count("index_topk_blocks") * keys.count("index_block_size"),
        "indexer_types": ["full" if entry else "none" for entry in indexed],
        "layer_types": None,
    }


def kimi_delta(keys: Keys) -> dict[str, Any]:
    """The lists of layers count from 1."""
    linear, sparse = keys.part("linear_attn_config"), keys.part("dsa_config")
    found = _renamed(
        linear,
        linear_num_heads="num_heads",
        linear_head_dim="head_dim",
        linear_conv_kernel_dim="short_conv_kernel_size",
        use_full_rank_gate="use_full_rank_gate",
    )
    if (listed := linear.items("kda_layers")) is not None and keys.get("layer_types") is None:
        numbers = range(1, layer_count(keys) + 1)
        found["layer_types"] = ["linear_attention" if number in listed else "full_attention" for number in numbers]
    return found | _renamed(
        sparse, index_topk="index_topk", index_head_dim="index_head_dim", index_n_heads="index_num_heads"
    )
