"""Operators that are not built: what they say, and their shapes where a run has no values."""

import functools
import re

import pytest
import torch
from test_wheel import NODES, described, shape_functions, vendor_schemas
from torch._subclasses import FakeTensorMode

import samples
import torch_npu
from foothill._ops.no_gradient import has_gradient
from foothill._ops.npu import OPERATORS
from foothill._ops.registry import Namespace
from foothill._ops.unbuilt import shapeless, skipped
from support import run_source
from vendor import torch_npu_folder


def h(*shape, dtype=torch.float16):
    return torch.empty(shape, dtype=dtype, device="meta")


f, i8, i32 = (functools.partial(h, dtype=dtype) for dtype in (torch.float32, torch.int8, torch.int32))
X, HEADS, ONES = h(4, 32), h(2, 3, 16, 32), [1, 1]
IMAGE = (h(2, 4, 9, 9), h(4, 4, 3, 3), None)
LORA = (X, h(4, 64), h(2, 1, 32, 16), i32(4), h(2, 1, 16, 64))
SCATTER = (i8(2, 8, 32), i32(2), h(2, 1, 32, dtype=torch.bfloat16), h(32, dtype=torch.bfloat16))

# Arguments, of which a last dictionary is the keywords.
BY_THE_WHEEL = {
    "npu_linear": (X, h(8, 32)),
    "npu_bmmV2": (h(2, 4, 8), h(2, 8, 3), []),
    "npu_fused_matmul": (X, h(32, 8)),
    "npu_ffn": (X, h(2, 32, 128), h(2, 64, 32), "swiglu", {"expert_tokens": [1, 3]}),
    "npu_batch_gather_matmul": LORA,
    "npu_batch_gather_matmul_": LORA,
    "npu_mhc_pre": (h(5, 4, 32), f(24, 128), f(3), f(24)),
    "npu_lstm_cell": (X, h(32, 64), h(16, 64), h(4, 16), h(4, 16)),
    "npu_matmul_compress_dequant": (i8(4, 32), i8(100), i8(8), i32(1, 8), h(1, 8, dtype=torch.uint64)),
    "npu_quant_matmul_gelu": (i32(4, 4), i32(4, 2), f(4), f(16)),
    "npu_quant_matmul_reduce_sum": (i8(2, 4, 32), i8(2, 32, 8), {"x1_scale": f(2, 4), "x2_scale": h(8)}),
    "npu_conv2d": (*IMAGE, [2, 1], ONES, ONES, 1),
    "npu_convolution": (*IMAGE, [2, 1], ONES, ONES, 1),
    "npu_convolution_transpose": (*IMAGE, ONES, [1, 0], [2, 1], ONES, 1),
    "npu_quant_conv2d": (i8(2, 4, 9, 9), i8(4, 4, 3, 3), h(4, dtype=torch.long), ONES, ONES, ONES, 1, 0, "rint", 5),
    "npu_fused_attention_score": (HEADS, HEADS, HEADS, h(2, 1, 16, 16), 0.1, 1.0),
    "npu_fused_attention_score_fwd": (HEADS, HEADS, HEADS, h(2, 1, 16, 16), 0.1, 1.0),
    "npu_multi_head_attention": (*[h(32, 32)] * 6, h(2, 2, 16, 16), h(32, 32), *[None] * 5, 2, 16, 16, 16, 0.1, True),
    "npu_fused_floyd_attention": (h(1, 2, 3, 4, 32), *[h(1, 2, 3, 5, 32)] * 2, *[h(1, 2, 5, 4, 32)] * 2),
    "npu_dense_lightning_indexer_softmax_lse": (h(2, 5, 8, 128), h(2, 7, 1, 128), h(2, 5, 8)),
    "npu_add_rms_norm_v2": (X, X, h(32)),
    "npu_add_rms_norm_v2_functional": (X, X, h(32)),
    "npu_deep_norm": (X, X, h(32), h(32)),
    "npu_group_norm_silu": (HEADS, f(3), f(3), 3),
    "npu_group_norm_swish": (HEADS, 3, h(3), h(3)),
    "batch_norm_reduce": (HEADS, 1e-5),
    "npu_softmax_cross_entropy_with_logits": (X, X),
    "npu_mhc_sinkhorn": (f(2, 5, 4, 4), {"out_flag": 1}),
    "_npu_dropout": (h(5, 33), 0.1),
    "npu_dropout_with_add_softmax": (X, X, 1.0, 0.1, -1),
    "npu_gelu_quant": (X, {"dst_type": 1}),
    "npu_rms_norm_quant_v2": (X, h(32), h(32), {"offset": None, "beta": None, "dst_dtype": 16}),
    "npu_group_quant": (X, f(2, 32), i32(2), {"dst_dtype": torch.quint4x2}),
    "npu_quant_max": (X, f(1)),
    "npu_grouped_dynamic_block_quant": (h(4, 200), i32(2)),
    "npu_dequant_bias": (i32(4, 32), f(32), None, None),
    "npu_quant_scatter_": SCATTER,
    "npu_scatter_list": ([X, X], i32(2), h(2, 1, 32), None),
    "npu_moe_update_expert": (i32(4, 2), i32(8, 3)),
    "npu_gather_sparse_index": (X, i32(2, 3)),
    "npu_reshape": (X, [8, 16]),
    "npu_transpose": (HEADS, [0, 2, 3, 1]),
}
# With the first result.
BY_THE_MANUAL = {
    "npu_conv3d": ((h(1, 2, 5, 5, 5), h(4, 2, 3, 3, 3), None, [1] * 3, [0] * 3, [1] * 3, 1), h(1, 4, 3, 3, 3)),
    "npu_top_k_top_p_sample": ((X, i32(4), h(4)), h(4, dtype=torch.long)),
    "npu_one_hot": ((i32(4), {"depth": 5}), f(4, 5)),
    "npu_pad": ((h(1, 4), [1, 1, 0, 2]), h(3, 6)),
    "npu_slice": ((X, [1, 2], [2, -1]), h(2, 30)),
    "npu_broadcast": ((h(3, 1), [3, 4]), h(3, 4)),
    "npu_max": ((HEADS, 2), h(2, 3, 32)),
    "npu_mish": ((X,), X),
    "npu_hans_encode": ((X, {"out": [i32(256), h(64), h(32), h(32)]}), i32(256)),
}


SPACE = Namespace("without_values", has_rows=False)  # not npu, since this process has values
defined = functools.cache(lambda: skipped.define(SPACE))


def results(function, arguments):
    *args, kwargs = arguments if isinstance(arguments[-1], dict) else (*arguments, {})
    return [(each.shape, each.dtype) for each in samples.tensors_in(function(*args, **kwargs))]


def test_every_operator_of_the_wheel_is_named_once():
    assert sorted([*OPERATORS, *skipped.RULES, *shapeless.NAMES]) == sorted(vendor_schemas())


@pytest.mark.parametrize("owner", [torch_npu, torch.ops.npu])
@pytest.mark.parametrize(("name", "runs"), [("npu_ffn", True), ("npu_roi_align", False), ("one_", True)])
def test_an_unbuilt_operator_says_so(owner, name, runs):
    assert not hasattr(owner, name)
    with pytest.raises(NotImplementedError, match=f"^{name} is an operator of torch_npu 2.13") as raised:
        getattr(owner, name)
    assert ("--no-values" in str(raised.value)) == runs


def test_so_does_one_of_atb():
    with pytest.raises(NotImplementedError, match=r"^npu_mla_preprocess is an operator of torch_npu 2\.13"):
        torch_npu.atb.npu_mla_preprocess(X)


@pytest.mark.parametrize("owner", [torch_npu, torch.ops.npu])
def test_a_misspelt_name_is_no_operator(owner):
    with pytest.raises(AttributeError, match=r"has no attribute 'npu_rms_nrom'$") as raised:
        _ = owner.npu_rms_nrom
    assert raised.type is AttributeError


def test_schemas():
    ours = {(name, key): described(own) for name, op in defined().items() for key, own in op._schemas.items()}
    assert ours == {(name, key): described(vendor_schemas()[name][key]) for name, key in ours}


def test_gradients_are_where_the_device_has_them():
    nodes = set(re.findall(r"(\w+)backward0", (torch_npu_folder() / NODES).read_text().lower()))
    ours = {name for name, op in defined().items() if has_gradient(getattr(op, op.overloads()[0]))}
    theirs = {name for name in defined() if name.replace("_", "").lower() in nodes}
    assert ours ^ theirs == {"npu_fused_attention_score"}  # the vendor's calls its _fwd


@pytest.mark.parametrize("name", BY_THE_WHEEL)
def test_shapes_of_the_wheel(name):
    assert results(defined()[name], BY_THE_WHEEL[name]) == results(shape_functions()[0][name], BY_THE_WHEEL[name])


@pytest.mark.parametrize("name", BY_THE_MANUAL)
def test_shapes_of_the_manual(name):
    arguments, expected = BY_THE_MANUAL[name]
    assert results(defined()[name], arguments)[0] == (expected.shape, expected.dtype)


def test_fake_tensors():
    with FakeTensorMode():
        x = torch.empty(4, 32, device="npu")
        y = defined()["npu_linear"](x, x)
    assert (y.shape, y.device) == ((4, 4), x.device)


def test_a_run_without_values(tmp_path):
    source = """
        import torch, torch_npu
        def ones(*shape):
            return torch.ones(shape, device="npu", dtype=torch.float16)
        x, weight = ones(8, 64).requires_grad_(), ones(32, 64).requires_grad_()
        y = torch_npu.npu_mish(torch.ops.npu.npu_linear(x, weight))
        y.sum().backward()
        assert (x.grad.shape, weight.grad.shape) == (x.shape, weight.shape)
        x.grad.tolist()
        torch_npu.npu_ffn(ones(4096, 4096), ones(4096, 2048), ones(1024, 4096), "swiglu")
        torch_npu.npu_conv2d(ones(1, 4, 8, 8), ones(2, 4, 3, 3), None, [1, 1], [0, 0], [1, 1], 1)
        torch_npu.npu_top_k_top_p_sample(ones(2, 8), ones(2).int(), ones(2))[0].tolist()
        scores = ones(4, 4)
        assert torch_npu.npu_attn_softmax_(scores) is scores
        with torch.npu.stream(torch.npu.Stream()):
            scores.tolist()
    """
    run = run_source(tmp_path, source, "--no-values", "--keep-going")
    assert run.report["exit_status"] == 0, run.stderr
    work = {op["name"][5:]: (op["launches"], op["cube_flops"]) for op in run.report["ops"] if "npu::" in op["name"]}
    assert work == {
        "npu_linear": (1, 2 * 8 * 64 * 32),
        "_npu_linear_backward": (1, 4 * 8 * 64 * 32),
        "npu_ffn": (1, 2 * 4096 * 4096 * (2048 + 1024)),
        "npu_conv2d": (1, 2 * (2 * 6 * 6) * (4 * 3 * 3)),
    } | dict.fromkeys(("npu_mish", "_npu_mish_backward", "npu_top_k_top_p_sample", "npu_attn_softmax_"), (1, 0))
    assert [read["source"] for read in run.report["skipped_reads"]] == re.findall(r"\S.*tolist\(\)", source)
    assert [race["first"]["op"] for race in run.report["races"]] == ["npu::npu_attn_softmax_"]
