import torch

import foothill._ops.vllm_ascend  # noqa: F401
from samples import call, half


def calls():
    x, gamma = half(4, 32), half(32)
    yield call("_C_ascend::npu_add_rms_norm_bias", x, x, gamma, gamma)
    for name in ("npu_rms_norm_cast", "npu_gemma_rms_norm", "npu_rms_norm_dynamic_quant"):
        yield call(f"_C_ascend::{name}", x, gamma)

    rows, weight, scale = (
        torch.randint(-9, 9, (6, 32)).char(),
        torch.randint(-9, 9, (2, 32, 64)).char(),
        torch.rand(2, 64),
    )
    rest = torch.rand(6), torch.tensor([2, 6])
    for name in ("grouped_matmul_swiglu_quant", "grouped_matmul_swiglu_quant_weight_nz"):
        yield call(f"_C_ascend::{name}", rows, weight, scale, *rest)
    yield call("_C_ascend::grouped_matmul_swiglu_quant_weight_nz_tensor_list", rows, list(weight), list(scale), *rest)
    yield call("_C_ascend::grouped_matmul_swiglu_quant_v2", rows, [weight], [scale], *rest)
    yield call("_C_ascend::npu_dequant_swiglu_quant", rows.int(), weight_scale=torch.rand(32), quant_mode=1)
    yield call("_C_ascend::npu_scatter_nd_update_sk", half(8, 32), torch.tensor([[3], [0], [7], [1]]), x)
