"""MoE routing, sampling, and the operators that only move data."""

import pytest
import torch
from hypothesis import strategies as st

import torch_npu
from reference import FLOATS, assert_accurate, check_with_gradients, device, given

TOKENS, CHOICES, FLAG = st.integers(0, 9), st.integers(1, 3), st.booleans()
EXPERTS = 5


def routed(tokens, choices, dtype):
    experts = torch.randint(EXPERTS, (tokens, choices), dtype=torch.int32)
    flat = experts.flatten().tolist()
    return torch.randn(tokens, 7).to(dtype), experts, flat, sorted(range(len(flat)), key=flat.__getitem__)


@given(tokens=TOKENS, choices=CHOICES, dtype=FLOATS, limit=st.sampled_from([None, 0, 2]))
def test_permute_and_unpermute(tokens, choices, dtype, limit):
    x, experts, _, order = routed(tokens, choices, dtype)
    sources, places = (
        [choice // choices for choice in order][: limit or None],
        [order.index(choice) for choice in range(len(order))],
    )
    check_with_gradients(
        lambda x: torch_npu.npu_moe_token_permute(x, experts.npu(), limit)[0], lambda x: x[sources], [x]
    )
    indices = torch_npu.npu_moe_token_permute(x.npu(), experts.npu(), limit)[1]
    assert (indices.dtype, indices.tolist()) == (torch.int32, places)
    check_with_gradients(
        lambda rows, probs: torch_npu.npu_moe_token_unpermute(rows, indices, probs),
        lambda rows, probs: (rows[places].view(tokens, choices, 7) * probs[..., None]).sum(1),
        [torch.randn(tokens * choices, 7).to(dtype), torch.rand(tokens, choices).to(dtype)],
    )


@given(
    tokens=TOKENS,
    choices=CHOICES,
    dtype=FLOATS,
    first=st.integers(0, 2),
    tally=st.integers(0, 2),
    scatter=FLAG,
    quantised=FLAG,
)
def test_init_routing(tokens, choices, dtype, first, tally, scatter, quantised):
    x, experts, flat, order = routed(tokens, choices, dtype)
    others = [choice for choice in order if flat[choice] >= 4] + [at for at, each in enumerate(flat) if each < first]
    order = [choice for choice in order if first <= flat[choice] < 4]
    rows, index, counts, scales = torch_npu.npu_moe_init_routing_v2(
        x.npu(),
        experts.npu(),
        expert_num=EXPERTS,
        active_expert_range=[first, 4],
        expert_tokens_num_flag=True,
        expert_tokens_num_type=tally,
        row_idx_type=int(scatter),
        quant_mode=1 if quantised else -1,
    )
    expected = x[[choice // choices for choice in order]].npu()
    if quantised:
        expected, expected_scales = (each.npu() for each in torch_npu.npu_dynamic_quant(expected.cpu()))
        assert torch.equal(scales[: len(order)], expected_scales)
    assert rows.shape == (len(flat), 7) and torch.equal(rows[: len(order)], expected)
    gather = [order.index(choice) if choice in order else -1 for choice in range(len(flat))]
    assert index.tolist() == (order + others if scatter else gather)
    each = [flat.count(expert) for expert in range(first, 4)]
    pairs = [[first + at, count] for at, count in enumerate(each) if count]
    assert (
        counts.tolist()
        == [[sum(each[: at + 1]) for at in range(len(each))], each, pairs + [[0, 0]] * (EXPERTS - len(pairs))][tally]
    )


def test_init_routing_cuts_and_pads_to_the_capacity():
    x, experts = torch.tensor([[1.0], [2], [3], [4]]).npu(), torch.tensor([[2], [0], [2], [2]]).int().npu()
    rows, index, *_ = torch_npu.npu_moe_init_routing_v2(x, experts, expert_num=3, expert_capacity=2, drop_pad_mode=1)
    assert (rows[..., 0].tolist(), index.tolist()) == ([[2, 0], [0, 0], [1, 3]], [4, 0, 5, -1])


@given(tokens=TOKENS, choices=CHOICES, dtype=FLOATS)
def test_gating(tokens, choices, dtype):
    x, finished = torch.rand(tokens, EXPERTS).argsort().to(dtype), torch.rand(tokens) < 0.3
    weights, experts, rows = torch_npu.npu_moe_gating_top_k_softmax(x.npu(), finished.npu(), choices)
    top = x.double().softmax(-1).topk(choices)
    assert_accurate(weights, top.values)
    assert experts.tolist() == top.indices.masked_fill(finished[:, None], EXPERTS).tolist()
    assert rows.tolist() == [[j * tokens + t for j in range(choices)] for t in range(tokens)]


@given(k=st.one_of(st.none(), st.integers(1, 12)), p=st.sampled_from([0.0, 0.3, 0.9, 1.0]), dtype=FLOATS)
def test_top_k_top_p(k, p, dtype):
    logits, limit = (torch.randperm(10) / 4).to(dtype), torch.tensor([p]).to(dtype)
    kept = sorted(logits.tolist())[-(k or 10) :]
    running = torch.tensor(kept, dtype=torch.float64).softmax(0).cumsum(0)
    kept = [value for value, total in zip(kept, running, strict=True) if total > 1 - limit.item()] + kept[-1:]
    actual = torch_npu.npu_top_k_top_p(logits[None].npu(), limit.npu(), k and torch.tensor([k]).int().npu())
    assert actual[0].tolist() == [value if value in kept else -torch.inf for value in logits.tolist()]


@pytest.mark.parametrize("mode", ["Norm", "PA_NZ"])
def test_scatter_into_a_paged_cache(mode):
    tokens, slots = torch.randn(2, 3, 2, 16).half(), [9, -1, 2]
    caches = torch.zeros((2, 3, 4, 2, 16) if mode == "Norm" else (2, 3, 4, 4, 8)).half().npu()
    torch_npu.npu_scatter_pa_kv_cache(*tokens.npu(), *caches, torch.tensor(slots).npu(), cache_mode=mode)
    expected = torch.zeros(2, 12, 32).half()
    expected[:, [9, 2]] = tokens[:, [0, 2]].flatten(2)
    with pytest.raises(RuntimeError, match="slot_mapping"):
        torch_npu.npu_scatter_pa_kv_cache(*tokens.npu(), *caches, torch.tensor([0, 1, 12]).npu(), cache_mode=mode)
    assert torch.equal((caches if mode == "Norm" else caches.transpose(2, 3)).reshape(2, 12, 32).cpu(), expected)


@given(depth=st.integers(1, 3), dtype=FLOATS, strided=FLAG)
def test_scatter_nd(depth, dtype, strided):
    x, indices = torch.randn(3, 4, 5).to(dtype), torch.tensor([[2, 0, 4], [0, 3, 1], [-1, -1, -1]])[:, :depth]
    updates, target = torch.randn(3, *x.shape[depth:]).to(dtype), device(x, strided)
    copied = torch_npu.npu_scatter_nd_update(target, indices.npu(), updates.npu())
    assert torch.equal(target.cpu(), x)
    assert torch_npu.npu_scatter_nd_update_(target, indices.npu(), updates.npu()) is target
    assert target._version > 0
    for index, update in zip(indices[:2].tolist(), updates, strict=False):  # the last is padding
        x[tuple(index)] = update
    assert torch.equal(target.cpu(), x) and torch.equal(copied, target)


def test_confusion_transpose_and_dtype_cast():
    x = [torch.randn(2, 3, 4)]
    check_with_gradients(
        lambda x: torch_npu.npu_confusion_transpose(x, (2, 0, 1), (8, 3), True),
        lambda x: x.permute(2, 0, 1).reshape(8, 3),
        x,
    )
    check_with_gradients(
        lambda x: torch_npu.npu_confusion_transpose(x, (1, 2, 0), (4, 2, 3), False),
        lambda x: x.view(4, 2, 3).permute(1, 2, 0),
        x,
    )
    assert torch.equal(torch_npu.npu_dtype_cast(x[0].npu(), torch.bfloat16).cpu(), x[0].bfloat16())


def test_formats(monkeypatch):
    x, nz = torch.randn(16, 16).npu(), torch_npu.Format.FRACTAL_NZ
    with pytest.warns(UserWarning, match="allow_internal_format"):
        assert torch_npu.get_npu_format(torch_npu.npu_format_cast(x, nz)) == torch_npu.Format.ND
    monkeypatch.setattr(torch.npu.config, "allow_internal_format", True)
    cast = torch_npu.npu_format_cast(x, nz)
    assert torch.equal(cast, x) and [torch_npu.get_npu_format(each) for each in (cast.data, x)] == [29, 2]
    assert torch_npu.npu_format_cast_(x, 29) is x and torch_npu.get_npu_format(x) == nz
