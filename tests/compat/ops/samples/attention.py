import torch

from samples import Call, call, half


class Factory(Call):
    def on(self, device):
        return self.args, {"device": device}


def calls():
    heads, inference = half(1, 2, 4, 64), {"num_heads": 2, "input_layout": "BNSD"}
    tokens, totals, sink = half(8, 2, 64), torch.tensor([4, 8]), torch.randn(2)
    lists = {"actual_seq_qlen": [3, 8], "actual_seq_kvlen": [3, 8]}
    yield call("npu_fusion_attention", heads, heads, heads, 2, "BNSD", scale=0.1)
    yield call("npu_fusion_attention", tokens, tokens, tokens, 2, "TND", scale=0.1, sink=sink, **lists)
    yield call("npu_fusion_attention_v2", heads, heads, heads, 2, "BNSD", scale=0.1, pse=sink, pse_type=2)
    yield call("npu_fusion_attention_v3", heads, heads, heads, 2, "BNSD", scale=0.1)
    yield call(
        "npu_fusion_attention_v3", tokens, tokens, tokens, 2, "TND", host=[totals], **dict.fromkeys(lists, totals)
    )
    yield call("_npu_dropout_gen_mask.Tensor", heads, [3, 50], 0.3, 2, 0)
    yield Factory("npu_dropout_gen_mask", ([3, 50], 0.0), {})

    yield call("npu_fused_infer_attention_score", heads, heads, heads, **inference, softmax_lse_flag=True)
    yield call("npu_fused_infer_attention_score_v2", heads, heads, heads, num_query_heads=2, input_layout="BNSD")
    yield call("npu_prompt_flash_attention", heads, heads, heads, **inference, quant_scale2=torch.ones(1))
    yield call("npu_incre_flash_attention", heads[:, :, :1], heads, heads, **inference)
    cache, scale = torch.randint(-9, 9, (3, 2, 2, 32, 32), dtype=torch.int8), half(2, 1, 64)
    paged = {"block_table": torch.tensor([[2, 0]]).int(), "block_size": 32, "actual_seq_lengths_kv": [40]}
    scales = {"key_antiquant_scale": scale, "value_antiquant_scale": scale}
    yield call("npu_fused_infer_attention_score", half(1, 2, 1, 64), cache, cache, **inference, **paged, **scales)

    yield call("npu_attention_update", [torch.randn(4), torch.randn(4)], [half(4, 8), half(4, 8)], 1)
    part = half(4, 1, 32), torch.rand(1, 2, 4, 8), torch.rand(1, 2, 4, 8)
    yield call("npu_ring_attention_update", *part, *part)
    chosen, layouts = torch.ones(1, 2, 1, 1, dtype=torch.int8), {"q_input_layout": "BNSD", "kv_input_layout": "BNSD"}
    yield call("npu_block_sparse_attention", heads, heads, heads, chosen, [128, 128], num_key_value_heads=2, **layouts)
