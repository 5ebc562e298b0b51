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
    yield call("npu_add_rms_norm_cast", x, x, x[0])
    yield call("npu_layer_norm_eval", x, [16], x[0], x[1])
    yield call("npu_add_layer_norm", x, x, x[0], x[1], additional_output=True)
    yield call("npu_scaled_masked_softmax", heads, table > 0, 0.5)
    yield call("npu_clipped_swiglu", x, group_index=torch.tensor([1, 3]))
    yield call("npu_gelu_mul", x)
    for name in ("fast_gelu", "npu_silu", "npu_silu_"):
        yield call(name, x)
