import torch

from samples import call, half


def calls():
    x, weight = half(4, 16), torch.ones(16, 8, dtype=torch.int8)
    yield call("npu_format_cast", x, 2)
    yield call("npu_format_cast_", x, 2)
    yield call("npu_dtype_cast", x, torch.float32)
    yield call("npu_quant_matmul", weight.T, weight, torch.ones(8), output_dtype=torch.float16)
    yield call("npu_weight_quant_batchmatmul", x, weight, half(8))
    yield call("npu_grouped_matmul", [x], [half(2, 16, 8)], group_list=torch.tensor([1, 4]), split_item=2, group_type=0)
    yield call("npu_transpose_batchmatmul", half(2, 3, 4), half(2, 4, 5), perm_y=[1, 0, 2])
    yield call("npu_dynamic_quant", x, smooth_scales=x[0])
    yield call("npu_quantize", x, x[0], None, torch.qint8)
    yield call("npu_trans_quant_param", torch.ones(3))
