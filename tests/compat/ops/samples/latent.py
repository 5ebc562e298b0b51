import torch

from samples import call, half


def calls():
    x, cache = half(4, 16), half(2, 4, 2, 8)
    yield call(
        "npu_chunk_gated_delta_rule",
        *[x.view(4, 1, 16).bfloat16()] * 3,
        beta=x[:, :1].bfloat16(),
        initial_state=torch.zeros(1, 1, 16, 16),
        actual_seq_lengths=torch.tensor([4]).int(),
        scale=0.25,
    )
    yield call("npu_scatter_pa_kv_cache", cache[0], cache[1], cache, cache, torch.arange(4), cache_mode="Norm")
    yield call("npu_scatter_nd_update_", x, torch.tensor([[1]]), x[:1])
    yield call("npu_scatter_nd_update", x, torch.tensor([[1]]), x[:1])
    yield call("npu_confusion_transpose", x, (1, 0), (8, 8), True)
