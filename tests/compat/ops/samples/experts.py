import torch

from samples import call, half

EXPERTS = torch.tensor([[0, 2], [1, 2], [0, 1], [2, 0]]).int()
COUNTED = {"expert_num": 3, "expert_tokens_num_flag": True}


def calls():
    x, rows, places = half(4, 16), half(8, 16), torch.arange(8).int()
    flags = torch.zeros(4, 3, dtype=torch.bool).scatter(1, EXPERTS.long(), True)
    yield call("npu_moe_gating_top_k", x, 2, bias=x[0], k_group=2, group_count=4, group_select_mode=1, norm_type=1)
    yield call("npu_moe_gating_top_k_softmax", x, None, 2)
    yield call("npu_moe_gating_top_k_softmax_v2", x, k=2, output_softmax=True)
    yield call("npu_moe_token_permute", x, EXPERTS)
    yield call("npu_moe_token_unpermute", rows, places, half(4, 2))
    yield call("npu_moe_token_unpermute_grad", rows, rows, places)
    yield call("npu_moe_token_permute_with_routing_map", x, flags, num_out_tokens=8)
    for name in ("npu_moe_token_unpermute_with_routing_map", "_npu_moe_token_unpermute_with_routing_map"):
        yield call(name, rows, places, [4, 16], probs=half(4, 3), routing_map=flags)
    yield call("npu_moe_init_routing", x, places.view(2, 4).T, EXPERTS, 3)
    yield call("npu_moe_init_routing_v2", x, EXPERTS, quant_mode=1, expert_tokens_num_type=2, **COUNTED)
    yield call("npu_moe_init_routing_v2", x, EXPERTS, expert_num=3, drop_pad_mode=1, expert_capacity=2)
    yield call("npu_moe_init_routing_quant", x, EXPERTS, expert_num=3, expert_tokens_num_mode=1)
    yield call("npu_moe_compute_expert_tokens", places // 3, 3)
    yield call("npu_moe_re_routing", rows, torch.tensor([[1, 3], [2, 2]]), per_token_scales=torch.rand(8))
    yield call("npu_moe_finalize_routing", rows, x, None, half(3, 16), half(4, 2), places, EXPERTS)
    weight, routes = torch.ones(2, 16, 32, dtype=torch.int8), {"logit": torch.rand(8), "row_index": places // 2}
    scales = {"scale": torch.rand(2, 32), "pertoken_scale": torch.rand(8)}
    yield call(
        "npu_grouped_matmul_finalize_routing",
        rows.char(),
        weight,
        torch.tensor([4, 4]),
        output_bs=4,
        **routes,
        **scales,
    )


def calls_on_950():
    yield call("npu_moe_init_routing_v2", half(4, 96), EXPERTS, quant_mode=9, **COUNTED)
    yield call("npu_moe_init_routing_v2", half(4, 96), EXPERTS, quant_mode=3, **COUNTED)
