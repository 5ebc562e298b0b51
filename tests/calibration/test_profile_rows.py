"""What single rows of a profile are taken for. Work is checked against counts by hand, and never times."""

import pytest
import torch

from foothill import _core
from foothill._calibration import kernels
from foothill._calibration.kernels import Kernel, Unusable, work_of
from foothill._calibration.readers import names, vector

CACHE = "2048,128,8,128"


def kernel(kind, inputs, outputs, types="DT_BF16", formats="", **sizes):
    return Kernel(kind, inputs, types, formats, outputs, types.partition(";")[0], tuple(sizes.items()))


def test_every_operator_of_pytorchs_that_a_kernel_names_exists():
    ops = [each.split()[0].removeprefix("aten::") for each in names._KERNELS if each.startswith("aten::")]
    assert [op for op in [*ops, *names._NAMESAKES.split()] if not hasattr(torch.ops.aten, op)] == []


def test_a_type_is_listed_once():
    listed = [
        names.key_of(kind)
        for each in (names._KERNELS, kernels._OWN_READERS)
        for kind in " ".join(each.values()).split()
    ]
    assert len(set(listed)) == len(listed)


@pytest.mark.parametrize(
    ("kind", "op"),
    [
        ("ConcatV2D", "aten::cat"),
        ("MulAiCore", "aten::mul"),
        ("Log2", "aten::log2"),
        ("GeluGradV2", "aten::gelu_backward"),
        ("ForeachAddcdivScalarList", "aten::_foreach_addcdiv"),
        ("GemmaRmsNorm", "npu::npu_gemma_rms_norm"),
        ("DequantSwigluQuant", "npu::npu_dequant_swiglu_quant"),
        ("ReshapeAndCacheNdKernel", "atb::_npu_reshape_and_cache"),
        ("muls_add_kernel_0", "mindiesd::muls_add"),
    ],
)
def test_a_type_finds_its_operator(kind, op):
    assert names.look_up(names.SIGNATURES, kind).split()[0] == op


@pytest.mark.parametrize("kind", ["Mystery", "GeluAndMore", "MyMatmulThing", "ScatterNd", "RingAttentionOfMine"])
def test_an_unknown_type_is_not_priced(kind):
    with pytest.raises(Unusable, match="unknown type"):
        kernels.read(kernel(kind, "64,64;64,64", "64,64"))


@pytest.mark.parametrize(
    ("row", "elements"),
    [
        (kernel("ScatterPaKvCache", f"8,8,128;{CACHE};8;8,8,128;{CACHE}", f"{CACHE};{CACHE}"), 4 * 8 * 8 * 128),
        (kernel("ReshapeAndCacheNdKernel", f"8,8,128;8,8,128;{CACHE};{CACHE};8", ""), 4 * 8 * 8 * 128),
        (kernel("ScatterNdUpdate", "225920,128;9,1;9,128", "225920,128"), 2 * 9 * 128),
        (kernel("GatherV2", "151936,1024;9;1", "9,1024"), 2 * 9 * 1024),
        (kernel("Slice", "4096,8,512;3;3", "4096,8,128"), 2 * 4096 * 8 * 128),
        (kernel("split_qkv_rmsnorm_rope_kernel", "8,6144;40960,128", "8,4096;8,1024;8,1024"), 8 * (2 * 6144 + 128)),
    ],
    ids=lambda each: getattr(each, "type", ""),
)
def test_only_the_rows_of_a_cache_or_a_table_are_touched(row, elements):
    assert work_of(row).memory_bytes == pytest.approx(2 * elements, rel=0.01)


@pytest.mark.parametrize(
    ("shape", "order", "run"),
    [((4, 6, 32), (1, 0, 2), 32), ((4, 6, 32), (0, 2, 1), 1), ((8, 8, 5, 3), (1, 0, 2, 3), 15), ((8, 8), (1, 0), 1)],
)
def test_what_a_transpose_keeps_together(shape, order, run):
    assert vector._transposed_run(list(shape), [shape[axis] for axis in order]) == run


@pytest.mark.parametrize("keepdim", [False, True])
@pytest.mark.parametrize("dim", range(3))
def test_a_reduction_shows_its_axis(dim, keepdim):
    result = torch.empty(4, 6, 8).sum(dim, keepdim).shape
    assert vector._reduced_axis([4, 6, 8], list(result)) == {"dim": dim}


IMAGE, FILTERS, RESULT = "4,4,64,64,16", "36,8,16,16", "4,8,32,32,16"  # 64 channels to 128, 3 x 3, in strides of 2
DENSE = 2 * 4 * 32 * 32 * 128 * 64 * 9


@pytest.mark.parametrize(
    ("kind", "inputs", "formats", "output", "flops"),
    [
        ("Conv2D", f"{IMAGE};{FILTERS};128", "NC1HWC0;FRACTAL_Z;ND", RESULT, DENSE),
        ("Conv2D", "4,8,64,64,8;72,8,16,8", "NC1HWC0;FRACTAL_Z", "4,16,32,32,8", DENSE),
        ("Conv2D", "4,64,64,64;128,64,3,3", "NCHW;NCHW", "4,128,32,32", DENSE),
        ("Conv2D", "4,64,64,64;3,3,64,128", "NHWC;HWCN", "4,32,32,128", DENSE),
        ("Conv2D", f"{IMAGE};36,4,16,16", "NC1HWC0;FRACTAL_Z", RESULT, DENSE / 2),
        ("Conv2D", f"{IMAGE};36,1,16,16", "NC1HWC0;FRACTAL_Z", IMAGE, 2 * 4 * 64**3 * 9),
        ("Conv2DBackpropInput", f"4;{FILTERS};{RESULT}", "ND;FRACTAL_Z;NC1HWC0", IMAGE, DENSE),
        ("Conv2DBackpropFilterV3", f"{IMAGE};4;{RESULT}", "NC1HWC0;ND;NC1HWC0", FILTERS, DENSE),
        ("Conv2DTranspose", f"4;{RESULT};{FILTERS}", "ND;NC1HWC0;FRACTAL_Z", IMAGE, DENSE),
        ("Conv3DV2", "4,5,4,64,64,16;108,8,16,16", "NDC1HWC0;FRACTAL_Z_3D", "4,5,8,32,32,16", DENSE * 5 * 3),
    ],
)
def test_convolutions_in_any_format(kind, inputs, formats, output, flops):
    assert work_of(kernel(kind, inputs, output, "FLOAT16", formats)).cube_flops == flops


@pytest.mark.parametrize(
    "row",
    [
        kernel("MatMulV2", "16,4,16,16;32,4,16,16", "32,16,16,16", formats="FRACTAL_NZ;FRACTAL_NZ"),
        kernel("WeightQuantBatchMatmulV2", "64,256;256,64;512", "64,512", "FLOAT16;INT32;FLOAT16"),
        kernel("TransposeBatchMatMul", "16,4,256;4,256,512", "16,4,512"),
        kernel("GroupedMatmulSwigluQuant", "64,256;4,16,16,16,32;4,512", "64,256", "INT8;INT8;FLOAT"),
        kernel("GroupedMatmul", "6656,256;4,256,512", "6656,512", filled_rows=64),
    ],
    ids=lambda each: each.type,
)
def test_products(row):
    assert work_of(row).cube_flops == pytest.approx(2 * 64 * 256 * 512)


PAGED = "DT_BF16;DT_BF16;DT_BF16;INT64;INT32"


@pytest.mark.parametrize(
    ("inputs", "types", "sizes", "pairs", "assumed"),
    [
        ("2,32,1,128;2,8,4096,128;2,8,4096,128", "FLOAT16", {}, 2 * 4096, ""),
        ("2,1000,32,128;2,77,32,128;2,77,32,128", "FLOAT16", {}, 2 * 1000 * 77, ""),
        ("999,32,128;999,8,128;999,8,128;2048,2048;1", "FLOAT16;FLOAT16;FLOAT16;BOOL;INT64", {}, 999 * 500, ""),
        ("600,32,128;600,8,128;600,8,128;3", PAGED, {}, 3 * 200 * 200, "equal length"),
        ("4,32,128;900,128,1024;900,128,1024;4;4,16", PAGED, {}, 4 * 16 * 128, "upper bound"),
        ("4,32,128;900,128,1024;900,128,1024;4;4,16", PAGED, {"length": 700, "sparse_mode": 3}, 4 * 700, ""),
        ("512,32,128;900,128,8,128;900,128,8,128;1;1,16", PAGED, {}, 512 * 512, "lower bound"),
    ],
)
def test_inference_attention(inputs, types, sizes, pairs, assumed):
    row = kernel("FusedInferAttentionScore", inputs, inputs.partition(";")[0], types, **sizes)
    found = kernels.read(row)
    assert found.works[0].cube_flops == 4 * 32 * 128 * pairs
    assert assumed in found.assumed and bool(assumed) == bool(found.assumed)
    if assumed:
        with pytest.raises(Unusable, match="only by assuming"):
            work_of(row)


def test_a_matmul_with_a_collective_is_both():
    (product, exchange), assumed = kernels.read(kernel("AllGatherMatmul", "16,256;256,512", "64,512"))
    assert product.cube_flops == 2 * 64 * 256 * 512 and not assumed
    assert exchange.memory_bytes == _core.collective_work(_core.Collective.all_gather, 2 * 64 * 256, 4).memory_bytes


def test_a_database_gives_a_share_of_a_reduce_scatter_and_a_probe_the_whole():
    of_database = work_of(kernel("hcom_reduceScatter_", "", "", message_bytes=1000, ranks=8))
    of_probe = work_of(kernel("hcom_reduceScatter", "", "", message_bytes=8000, ranks=8))
    gathered = work_of(kernel("hcom_allGather_", "", "", message_bytes=1000, ranks=8))
    assert of_database.memory_bytes == of_probe.memory_bytes == gathered.memory_bytes
