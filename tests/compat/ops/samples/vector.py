import torch

from samples import call, half


def calls():
    x, heads, table = half(4, 16), half(1, 2, 4, 64), half(1, 1, 4, 64)
    yield call("npu_rms_norm", x, x[0])
    yield call("npu_gemma_rms_norm", x, x[0])
    yield call("npu_add_rms_norm", x, x, x[0])
    yield call("npu_swiglu", x)
    yield call("npu_gelu", x, approximate="tanh")
    yield call("npu_fast_gelu", x)
    yield call("npu_geglu", x)
    yield call("npu_rotary_mul", heads, table, table)
    yield call("npu_interleave_rope", heads, table, table)
    yield call("npu_apply_rotary_pos_emb", heads, heads, table, table)
    yield call("npu_top_k_top_p", x, x[:, 0].abs(), torch.tensor([1, 2, 1, 3]).int())
