import torch

from samples import call, half


def calls():
    tokens, cache, latent, mask = half(5, 2, 16), half(4, 16, 2, 16), half(4, 16, 1, 16), half(32, 32)
    table, lengths, contexts = (torch.tensor(each).int() for each in ([[3, 1], [0, 2]], [2, 3], [20, 7]))
    step, slots = tokens[:2], torch.tensor([3, 40, 7, 8, 9]).int()
    sizes = {"num_kv_heads": 2, "num_heads": 2, "scale_value": 0.25}

    def atb(name, *args, **kwargs):
        return call(f"atb::{name}", *args, host=[lengths, contexts], **kwargs)

    paged = {"block_table": table, "context_lens": contexts, **sizes}
    yield atb("_npu_paged_attention", step, cache, cache, **paged, out=step)
    yield atb("_npu_paged_attention_mla", step, cache, **paged, mla_vheadsize=16, out=step)
    yield atb("_npu_paged_attention_v2.out", step, cache, table, [20, 7], value_cache=cache, **sizes, out=step)
    for name in ("_npu_paged_attention_splitfuse", "_npu_paged_attention_splitfuse_v2", "_npu_flash_attention_qlens"):
        yield atb(name, tokens, cache, cache, mask=mask, seq_len=lengths, **paged, out=tokens)
    yield atb(
        "_npu_flash_attention_prefix_v2.out", tokens, cache, cache, table, mask, [2, 3], [20, 7], **sizes, out=tokens
    )
    yield atb("npu_self_attention_prefix_encoder", tokens, cache, cache, table, [2, 3], [20, 7], 2, 0.25, 2)

    for name in ("_npu_flash_attention", "_npu_flash_attention_v3"):
        yield atb(name, tokens, tokens, tokens, mask, lengths, **sizes, out=tokens)
    for name in ("_npu_flash_attention_unpad", "_npu_flash_attention_unpad_v2"):
        yield atb(name, tokens, tokens, tokens, lengths, **sizes, out=tokens)
    yield atb("_npu_flash_attention_v2.out", tokens, tokens, tokens, [2, 3], mask=half(2, 3, 3), **sizes, out=tokens)

    yield atb("npu_ring_mla", *[tokens] * 5, mask, lengths, 2, 2, pre_out=tokens, prev_lse=torch.randn(2, 5))
    yield atb("npu_multi_head_latent_attention", step, step, latent, latent, table, [20, 7], 2, 0.25, 1)

    yield atb("_npu_reshape_and_cache", tokens, tokens, cache, cache, slots)
    yield atb("_npu_reshape_and_cache_siso", tokens, cache, slots)
    yield atb("npu_paged_cache_load.out", cache, cache, table, lengths.clone(), key=tokens, value=tokens)
    yield atb("_npu_rotary_embedding", slots, tokens.flatten(1), tokens.flatten(1), 16, half(64, 16), True)
    yield atb("_npu_matmul_add_fp32", half(2, 4), half(2, 4), torch.randn(4, 4))
    yield atb("_npu_group_topk", half(3, 16), 2, 4, 2)
