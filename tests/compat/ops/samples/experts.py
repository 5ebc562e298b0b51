import torch

from samples import call, half


def calls():
    x, experts = half(4, 16), torch.tensor([[0, 2], [1, 2], [0, 1], [2, 0]]).int()
    yield call("npu_moe_gating_top_k_softmax", x, None, 2)
    yield call("npu_moe_token_permute", x, experts)
    yield call("npu_moe_token_unpermute", half(8, 16), torch.arange(8).int(), half(4, 2))
    yield call("npu_moe_init_routing_v2", x, experts, expert_num=3, quant_mode=1, expert_tokens_num_type=2)
