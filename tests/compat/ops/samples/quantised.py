import torch

from foothill._ops.dtypes import NUMBERS
from samples import call, half

E4M3, FP4, HIFLOAT8 = torch.float8_e4m3fn, NUMBERS["float4_e2m1fn_x2"], NUMBERS["hifloat8"]


def integers(*shape, dtype=torch.int8):
    return torch.randint(0, 8, shape, dtype=dtype)


def calls():
    x, weight, experts, ends = half(4, 16), integers(16, 8), integers(2, 16, 8), torch.tensor([1, 4])
    rows, gamma, ones = integers(4, 16), x[0], torch.ones(16)
    yield call("npu_format_cast", x, 2)
    yield call("npu_format_cast_", x, 2)
    yield call("_npu_format_cast", x, 2)
    yield call("npu_dtype_cast", x, torch.float32)
    yield call("_npu_dtype_cast", x, torch.float32)

    yield call("npu_quant_matmul", weight.T, weight, torch.ones(8), output_dtype=torch.float16)
    yield call("npu_weight_quant_batchmatmul", x, weight, half(8))
    yield call("npu_transpose_batchmatmul", half(2, 3, 4), half(2, 4, 5), batch_split_factor=2)
    yield call("npu_quant_matmul_dequant", x, integers(8, 16), torch.ones(8))
    yield call("npu_grouped_matmul", [x], [half(2, 16, 8)], group_list=ends, split_item=2, group_type=0)
    yield call("npu_grouped_matmul_swiglu_quant", rows, experts, ends, torch.ones(2, 8), torch.ones(4))
    yield call("npu_grouped_matmul_swiglu_quant_v2", rows, [experts], [torch.ones(2, 8)], torch.ones(4), ends)
    yield call("npu_quant_grouped_matmul_dequant", x, integers(2, 8, 16), torch.ones(2, 8), ends)
    yield call("npu_grouped_matmul_add", torch.ones(2, 16, 16), x, x, ends)
    yield call("npu_grouped_matmul_add_", torch.ones(32, 16), x, x, ends)

    yield call("npu_trans_quant_param", torch.ones(3))
    yield call("npu_convert_weight_to_int4pack", weight.int())
    yield call("npu_quantize", x, x[0], None, torch.qint8)
    yield call("npu_anti_quant", weight.int(), torch.ones(64))
    yield call("npu_dynamic_quant", x, smooth_scales=x[0])
    yield call("npu_dynamic_quant_asymmetric", x, dst_type=torch.quint4x2)
    yield call("npu_dynamic_block_quant", half(2, 3, 130))
    yield call("npu_kronecker_quant", half(3, 4, 8), half(4, 4), half(8, 8))

    yield call("npu_dequant_swiglu_quant", rows.int(), weight_scale=ones, activation_scale=ones[:4], quant_mode=1)
    yield call("npu_swiglu_quant", x, smooth_scales=torch.ones(2, 8), group_index=ends.int(), quant_mode=1)
    yield call("npu_rms_norm_quant", x, gamma, gamma, half(1), integers(1))
    yield call("npu_add_rms_norm_quant", x, x, gamma, ones, None, None, ones)
    yield call("npu_add_rms_norm_dynamic_quant", x, x, gamma)


def calls_on_950():
    x, ends, fp4 = half(4, 64), torch.tensor([1, 4]), integers(4, 32, dtype=torch.uint8)

    def powers(*shape):
        return integers(*shape, 2, dtype=torch.uint8) + 120

    bytes8, scaled = integers(8, 8), {"output_dtype": torch.bfloat16}
    yield call("npu_quant_matmul", bytes8, bytes8, torch.ones(8), x1_dtype=HIFLOAT8, x2_dtype=HIFLOAT8, **scaled)
    grouped = {"group_list": ends, "split_item": 2, "group_type": 0, "scale": [torch.ones(2, 8)]}
    yield call("npu_grouped_matmul", [x.to(E4M3)], [half(2, 64, 8).to(E4M3)], **grouped, **scaled)
    yield call("npu_dual_level_quant_matmul", fp4, fp4, torch.ones(4, 1), torch.ones(1, 4), powers(4, 1), powers(4, 1))
    sides, orders = (half(4, 2, 64).to(E4M3), half(2, 64, 8).to(E4M3)), {"perm_x1": [1, 0, 2], "perm_x2": [0, 1, 2]}
    scales = {"x1_scale": powers(4, 2, 1), "x2_scale": powers(2, 1, 8)}
    yield call("npu_transpose_quant_batchmatmul", *sides, torch.bfloat16, **scales, **orders)
    gradient = torch.ones(2, 32, 32), fp4.T, fp4, torch.ones(2, 32), ends
    yield call("npu_add_quant_gmm_", *gradient, x1_scale=torch.ones(2), x1_dtype=HIFLOAT8, x2_dtype=HIFLOAT8)

    yield call("npu_dtype_cast", x, FP4)
    yield call("npu_dynamic_quant", x, dst_type=HIFLOAT8, quant_mode="perchannel")
    yield call("npu_dynamic_mx_quant", x, axis=0)
    yield call("npu_dynamic_mx_quant_with_dual_axis", x)
    yield call("npu_dynamic_block_mx_quant", x)
    yield call("npu_dynamic_dual_level_mx_quant", x)
    yield call("npu_grouped_dynamic_mx_quant", x, ends.int(), dst_type=FP4)
    yield call("npu_anti_mx_quant", fp4, powers(4, 1), src_type=FP4)
    yield call("npu_swiglu_mx_quant", x)
    yield call("npu_rms_norm_dynamic_mx_quant", x, x[0])
    yield call("npu_add_rms_norm_dynamic_mx_quant", x, x, x[0])
