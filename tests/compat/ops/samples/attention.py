from samples import call, half


def calls():
    heads, inference = half(1, 2, 4, 64), {"num_heads": 2, "input_layout": "BNSD"}
    yield call("npu_fusion_attention", heads, heads, heads, 2, "BNSD", scale=0.1)
    yield call("npu_fused_infer_attention_score", heads, heads, heads, **inference, softmax_lse_flag=True)
    yield call("npu_fused_infer_attention_score_v2", heads, heads, heads, num_query_heads=2, input_layout="BNSD")
    yield call("npu_prompt_flash_attention", heads, heads, heads, **inference)
    yield call("npu_incre_flash_attention", heads[:, :, :1], heads, heads, **inference)
