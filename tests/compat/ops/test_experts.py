"""The routing operators of serving engines and of Megatron."""

import ml_dtypes
import pytest
import torch
from hypothesis import strategies as st

import torch_npu
from reference import FLOATS, assert_accurate, check_with_gradients, given

TOKENS, CHOICES, FLAG = st.integers(1, 9), st.integers(1, 3), st.booleans()
EXPERTS = 5


def chosen(tokens, choices):
    return torch.rand(tokens, EXPERTS).argsort()[:, :choices].int()


@given(tokens=TOKENS, k=CHOICES, dtype=FLOATS, sigmoid=FLAG, renorm=FLAG, by_two=FLAG, kept=st.integers(1, 4))
def test_gating_by_groups(tokens, k, dtype, sigmoid, renorm, by_two, kept):
    x, bias = torch.randn(tokens, 12).to(dtype), torch.rand(12).to(dtype)
    options = {"k_group": kept, "group_count": 4, "group_select_mode": int(by_two), "norm_type": int(sigmoid)}

    def scores(x):
        return x.sigmoid() if sigmoid else x.softmax(1)

    def best(row):
        groups = sorted(range(4), key=lambda group: -sum(sorted(row[3 * group : 3 * group + 3])[-1 - by_two :]))
        return sorted((expert for expert in range(12) if expert // 3 in groups[:kept]), key=lambda at: -row[at])[:k]

    def plain(x):
        weights = scores(x).gather(1, experts)
        return 2.5 * (weights / weights.sum(1, keepdim=True) if sigmoid or renorm else weights)

    def fused(x):
        return torch_npu.npu_moe_gating_top_k(
            x, k, bias=bias.npu(), renorm=int(renorm), out_flag=True, routed_scaling_factor=2.5, **options
        )

    experts = torch.tensor([best(row) for row in (scores(x.double()) + bias).tolist()])
    assert fused(x.npu())[1].tolist() == experts.tolist()
    assert_accurate(fused(x.npu())[2], scores(x.double()))
    check_with_gradients(lambda x: fused(x)[0], plain, [x], magnitude=1)


def test_gating_by_a_table():
    x, table = torch.randn(2, 4), torch.tensor([[0, 1], [3, 2], [1, 3]])
    weights, experts, _ = torch_npu.npu_moe_gating_top_k(
        x.npu(), 2, input_ids=torch.tensor([2, 1]).npu(), tid2eid=table.npu()
    )
    assert experts.tolist() == [[1, 3], [3, 2]]
    assert_accurate(weights, x.double().softmax(1).gather(1, table[[2, 1]]))


@given(tokens=TOKENS, k=CHOICES, dtype=FLOATS, renorm=FLAG)
def test_softmax_before_or_after_the_choice(tokens, k, dtype, renorm):
    x = torch.rand(tokens, EXPERTS).argsort().to(dtype)
    weights, experts, whole = torch_npu.npu_moe_gating_top_k_softmax_v2(
        x.npu(), k=k, renorm=int(renorm), output_softmax=True
    )
    top = x.double().softmax(1).topk(k)
    assert experts.tolist() == top.indices.tolist()
    assert_accurate(weights, top.values / top.values.sum(1, keepdim=True) if renorm else top.values)
    assert_accurate(whole, torch.empty(0) if renorm else x.double().softmax(1))


@given(tokens=TOKENS, k=CHOICES, dtype=FLOATS)
def test_the_first_routing_operators_make_a_layer(tokens, k, dtype):
    x, skip, bias = (torch.randn(rows, 7).to(dtype) for rows in (tokens, tokens, EXPERTS))
    weights, experts, numbers = torch_npu.npu_moe_gating_top_k_softmax(torch.randn(tokens, EXPERTS).npu(), None, k)
    rows, places, in_order = torch_npu.npu_moe_init_routing(x.npu(), numbers, experts, tokens)
    assert in_order.tolist() == sorted(experts.flatten().tolist())
    ends = torch_npu.npu_moe_compute_expert_tokens(in_order, EXPERTS)
    assert ends.tolist() == [(experts <= expert).sum().item() for expert in range(EXPERTS)]
    rows = rows * (2.0 ** in_order[:, None]).to(dtype)
    total = torch_npu.npu_moe_finalize_routing(rows, skip.npu(), None, bias.npu(), weights, places, experts)
    each = x.double()[:, None] * 2.0 ** experts.cpu()[..., None] + bias[experts.cpu()]
    assert_accurate(total, skip + (each * weights.cpu()[..., None]).sum(1))


def test_finalize_skips_dropped_choices_in_either_order():
    rows = torch.tensor([[[1.0], [2]], [[4], [8]]]).npu()
    for mode, places in ((1, [0, 1, 3, -1]), (3, [0, 3, 1, -1])):
        total = torch_npu.npu_moe_finalize_routing(rows, *[None] * 4, torch.tensor(places).int().npu(), None, mode, 2)
        assert total.tolist() == [[9], [2]]


def test_routing_with_static_quantisation():
    x, experts = torch.tensor([[1.0], [2], [90]]).npu(), torch.tensor([[2], [0], [2]]).int().npu()
    options = {"scale": torch.tensor([2.0]).npu(), "offset": torch.ones(1).npu(), "expert_num": 3, "quant_mode": 0}
    rows, places, ends, counts, _ = torch_npu.npu_moe_init_routing_quant(
        x, experts, expert_tokens_num_mode=1, **options
    )
    assert [each.tolist() for each in (rows, places, ends, counts)] == [
        [[5], [3], [127]],
        [1, 0, 2],
        [1, 1, 3],
        [1, 0, 2],
    ]


def test_routing_to_mx_and_of_mx():
    x, experts, order = torch.randn(3, 64).half(), torch.tensor([[2], [0], [1]]).int(), [1, 2, 0]
    rows, _, _, scales = torch_npu.npu_moe_init_routing_v2(x, experts, expert_num=3, quant_mode=3)
    blocks = x[order].double().view(3, 2, 32)
    powers = 2 ** (blocks.abs().amax(2, keepdim=True).log2().floor() - 8)
    expected = (blocks / powers).clamp(-448, 448).numpy().astype(ml_dtypes.float8_e4m3fn).astype(float)
    assert (rows.float().tolist(), scales.float().tolist()) == (
        expected.reshape(3, 64).tolist(),
        powers[..., 0].tolist(),
    )
    again = torch_npu.npu_moe_init_routing_v2(rows, experts, scale=scales[:, None], expert_num=3)
    assert torch.equal(again[0].float(), rows.float()[order])
    assert torch.equal(again[3].float(), scales.float()[order, None])


@pytest.mark.parametrize(("idx_type", "index"), [(0, [0, 4, 1, 2, 3, 5]), (1, [0, 2, 3, 4, 1, 5])])
def test_re_routing(idx_type, index):
    scales, counts = torch.arange(6.0).npu(), torch.tensor([[1, 3], [1, 1]]).npu()
    found = torch_npu.npu_moe_re_routing(scales[:, None].half(), counts, per_token_scales=scales, idx_type=idx_type)
    assert [each.flatten().tolist() for each in found] == [[0, 4, 1, 2, 3, 5]] * 2 + [index, [2, 4]]


@given(counts=st.lists(st.integers(0, 3), min_size=3, max_size=3), int4=FLAG, shared=FLAG)
def test_grouped_product_summed_by_token(counts, int4, shared):
    x, weight = torch.randint(-128, 128, (10, 16)).char(), torch.randint(-8, 8, (3, 16, 8)).char()
    scale, per_token, logit, extra = torch.rand(3, 8), torch.rand(10), torch.rand(10), torch.randn(2, 8).bfloat16()
    tokens, offset = torch.randint(4, (10,)), torch.rand(3, 1, 8) * int4
    given = {"w": weight, "scale": scale, "pertoken_scale": per_token, "logit": logit, "row_index": tokens}
    if int4:
        packed = ((weight.int() & 15) << torch.arange(0, 32, 4).int()).sum(2, keepdim=True).int()
        bias = 8 * weight.sum(1) * scale
        given |= {"w": packed, "scale": scale.view(torch.int32).long()[:, None], "bias": bias, "offset": offset}
    given |= {"x": x, "group_list": torch.tensor(counts)} | ({"shared_input": extra} if shared else {})
    total = torch_npu.npu_grouped_matmul_finalize_routing(
        **{name: each.npu() for name, each in given.items()},
        shared_input_weight=0.5,
        shared_input_offset=1,
        output_bs=4,
    )
    expected = torch.zeros(4, 8, dtype=torch.float64)
    expected[1:3] += 0.5 * extra * shared
    for row, expert in enumerate(torch.arange(3).repeat_interleave(torch.tensor(counts))):
        matrix = weight[expert].double() * scale[expert] + offset[expert]
        expected[tokens[row]] += x[row].double() @ matrix * per_token[row] * logit[row]
    assert_accurate(total, expected, magnitude=100)


@given(tokens=TOKENS, choices=CHOICES, dtype=FLOATS, padded=FLAG)
def test_permute_and_unpermute_by_a_map(tokens, choices, dtype, padded):
    flags = torch.zeros(tokens, EXPERTS, dtype=torch.bool).scatter(1, chosen(tokens, choices).long(), True)
    x, probs, capacity = torch.randn(tokens, 7).to(dtype), torch.rand(tokens, EXPERTS).to(dtype), min(tokens, 2)
    queues = [sorted(range(tokens), key=lambda token: not column[token]) for column in flags.T.tolist()]
    lengths = [capacity] * EXPERTS if padded else flags.sum(0).tolist()
    pairs = [(token, expert) for expert in range(EXPERTS) for token in queues[expert][: lengths[expert]]]
    sources, experts = torch.tensor(pairs).T

    def permuted(x, probs):
        return torch_npu.npu_moe_token_permute_with_routing_map(
            x, flags.npu(), probs=probs, num_out_tokens=len(pairs), drop_and_pad=padded
        )

    def joined(rows, weights, *_):
        return torch.cat([rows, weights[:, None]], 1)

    check_with_gradients(
        lambda x, probs: joined(*permuted(x, probs)),
        lambda x, probs: joined(x[sources], probs[sources, experts]),
        [x, probs],
    )
    check_with_gradients(lambda x: permuted(x, None)[0], lambda x: x[sources], [x])
    indices = permuted(x.npu(), None)[2]
    assert indices.tolist() == (sources.tolist() if padded else [pairs.index(pair) for pair in sorted(pairs)])
    check_with_gradients(
        lambda rows, probs: torch_npu.npu_moe_token_unpermute_with_routing_map(
            rows, indices, x.shape, probs=probs, routing_map=flags.npu(), drop_and_pad=padded
        ),
        lambda rows, probs: rows.new_zeros(x.shape).index_add(0, sources, rows * probs[sources, experts, None]),
        [torch.randn(len(pairs), 7).to(dtype), probs],
    )
