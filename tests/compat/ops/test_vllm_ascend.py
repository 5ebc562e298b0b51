"""The operators in vllm-ascend's binary, and what else it needs of torch_npu, against plain PyTorch."""

import pytest
import torch
from torch.nn import functional

import torch_npu
from foothill._ops.vllm_ascend import PLUGIN
from support import python

OPS = PLUGIN.ops


def gated(x, limit, alpha=1, bias=0):
    gate, value = x.chunk(2, -1)
    if limit:
        gate, value = gate.clamp(max=limit), value.clamp(-limit, limit)
    return gate * (alpha * gate).sigmoid() * (value + bias)


def assert_quantised(results, expected):
    values, scales = (each.cpu() for each in results[:2])
    torch.testing.assert_close(scales, expected.abs().amax(-1) / 127, rtol=1e-3, atol=0)
    assert values.dtype == torch.int8 and (values - expected / scales[:, None]).abs().max() < 0.6


def test_norms():
    torch.manual_seed(0)
    x, y, gamma, beta = (torch.randn(shape).half() for shape in ((5, 64), (5, 64), 64, 64))

    def normed(x, gamma=gamma):
        return functional.rms_norm(x.float(), [64], gamma.float(), 1e-6)

    result, _, total = OPS.npu_add_rms_norm_bias(x.npu(), y.npu(), gamma.npu(), beta.npu())
    torch.testing.assert_close(
        (result.cpu(), total.cpu()), ((normed(x + y) + beta).half(), x + y), atol=4e-3, rtol=2e-3
    )
    narrow, wide = OPS.npu_rms_norm_cast(x.npu(), gamma.npu())
    torch.testing.assert_close(narrow.cpu(), normed(x).half(), atol=2e-3, rtol=2e-3)
    assert wide.dtype == torch.float32 and torch.equal(wide, narrow.float())
    quantised = OPS.npu_rms_norm_dynamic_quant(x.npu(), gamma.npu(), beta.npu(), beta.npu())
    assert_quantised(quantised, (normed(x) + beta) * beta)


@pytest.mark.parametrize("limit", [0, 1.5])
def test_the_first_half_of_quantised_experts(limit):
    torch.manual_seed(0)
    x, weight = torch.randint(-99, 99, (7, 32)).char(), torch.randint(-99, 99, (3, 32, 64)).char()
    weight_scale, x_scale, owners = torch.rand(3, 64) / 100, torch.rand(7) / 50, [0, 0, 2, 2, 2, 2, 2]
    sums = torch.einsum("tk,tkn->tn", x.float(), weight[owners].float())
    expected = gated(sums * weight_scale[owners] * x_scale[:, None], limit)
    x, weight, weight_scale, x_scale, ends = (
        each.npu() for each in (x, weight, weight_scale, x_scale, torch.tensor([2, 2, 7]))
    )
    for operator, weights, scales in (
        (OPS.grouped_matmul_swiglu_quant_weight_nz, weight, weight_scale),
        (OPS.grouped_matmul_swiglu_quant_weight_nz_tensor_list, list(weight), list(weight_scale)),
        (OPS.grouped_matmul_swiglu_quant_v2, [weight], [weight_scale]),
    ):
        assert_quantised(operator(x, weights, scales, x_scale, ends, swiglu_limit=limit), expected)


@pytest.mark.parametrize(("limit", "alpha", "bias"), [(0, 1, 0), (2, 1.7, 1)])
def test_mode_1_of_its_swiglu_takes_halves(limit, alpha, bias):
    torch.manual_seed(0)
    sums, scale = torch.randint(-99, 99, (4, 64)).int(), torch.rand(64) / 10
    options = {"quant_mode": 1, "swiglu_mode": 1, "clamp_limit": limit, "glu_alpha": alpha, "glu_bias": bias}
    results = OPS.npu_dequant_swiglu_quant(sums.npu(), weight_scale=scale.npu(), **options)
    assert_quantised(results, gated(sums * scale, limit, alpha, bias))


def test_a_print_is_made_at_each_replay(capsys):
    x, graph = torch.zeros(1, device="npu"), torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        OPS.device_print("x is")
        OPS.device_print_tensor(x.add_(1))
    graph.replay(), graph.replay()
    assert capsys.readouterr().out.splitlines() == ["x is", "tensor([1.])", "x is", "tensor([2.])"]


def test_what_is_not_built_is_absent_and_named():
    assert not hasattr(OPS, "dispatch_ffn_combine")
    with pytest.raises(NotImplementedError, match=r"_C_ascend\.dispatch_ffn_combine"):
        OPS.dispatch_ffn_combine()
    from acl.rt import memcpy

    with pytest.raises(NotImplementedError, match=r"acl\.rt\.memcpy"):
        memcpy()


def test_a_programs_own_acl_comes_first(tmp_path):
    (tmp_path / "acl.py").write_text("rules = 'mine'")
    source = """
        import torch, torch_npu, acl
        torch.ones(1, device="npu"), getattr(torch.accelerator, "empty_host_cache", list)()
        print(acl.rules)
    """
    assert python(source, PYTHONPATH=str(tmp_path)) == "mine"


def test_blocks_of_keys_and_values_may_alternate():
    torch.manual_seed(0)
    query, both = torch.randn(1, 2, 64).half().npu(), torch.randn(4, 2, 128, 128).half().npu()
    lengths = {"actual_seq_lengths": [1], "actual_seq_lengths_kv": [200], "block_size": 128}
    options = {"block_table": torch.tensor([[3, 1]]).int().npu(), "input_layout": "TND", "num_heads": 2, **lengths}

    def attend(key, value):
        return torch_npu.npu_fused_infer_attention_score(query, key, value, scale=0.1, **options)[0]

    assert torch.equal(attend(both[:, 0], both[:, 1]), attend(both[:, 0].contiguous(), both[:, 1].contiguous()))
    with pytest.raises(RuntimeError, match="not contiguous"):
        attend(both[:, 0].mT, both[:, 1])


def test_a_copy_with_no_weight_adds_nothing():
    rows = torch.tensor([[1, 2], [torch.nan, torch.inf]]).half().npu()
    weights = torch.tensor([[0.5, 0]]).half().npu()
    assert torch_npu.npu_moe_token_unpermute(rows, torch.tensor([0, 1]).int().npu(), weights).tolist() == [[0.5, 1]]
