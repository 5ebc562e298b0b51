import pytest
import torch
from hypothesis import strategies as st
from torch.nn.functional import normalize

import torch_npu
from reference import assert_accurate, device, given


def token_by_token(query, key, value, beta, g, states, lengths):
    outputs, states = [], list(states.double())
    owners = torch.arange(len(lengths)).repeat_interleave(lengths)
    for owner, *row in zip(owners, query, key, value, beta, g, strict=True):
        q, k, v, rate, log = (each.double().repeat_interleave(len(row[2]) // len(each), 0) for each in row)
        state = states[owner] * log.exp()[:, None, None]
        miss = v - torch.einsum("hvk,hk->hv", state, k)
        states[owner] = state + torch.einsum("h,hv,hk->hvk", rate, miss, k)
        outputs.append(torch.einsum("hvk,hk->hv", states[owner], q) / 4)
    return torch.stack(outputs), torch.stack(states)


def inputs(lengths, state_dtype=torch.float32):
    tokens = sum(lengths)
    query, key = (normalize(torch.randn(tokens, 2, 16), dim=-1).bfloat16() for _ in range(2))
    value, beta, g = torch.randn(tokens, 4, 8).bfloat16(), torch.rand(tokens, 4).bfloat16(), -torch.rand(tokens, 4)
    return [
        query,
        key,
        value,
        beta,
        g,
        torch.randn(len(lengths), 4, 8, 16).to(state_dtype),
        torch.tensor(lengths).int(),
    ]


def fused(*tensors):
    query, key, value, beta, g, states, lengths = map(device, tensors)
    options = {"beta": beta, "initial_state": states, "actual_seq_lengths": lengths, "scale": 0.25, "g": g}
    return torch_npu.npu_chunk_gated_delta_rule(query, key, value, **options)


@given(
    lengths=st.lists(st.sampled_from([0, 1, 5, 64, 150]), min_size=1, max_size=3).filter(any),
    dtype=st.sampled_from([torch.float32, torch.bfloat16]),
    decay=st.sampled_from([0, 0.1, 5]),
)
def test_it_follows_the_recurrence(lengths, dtype, decay):
    tensors = inputs(lengths, dtype)
    tensors[4] *= decay
    actual = fused(*tensors[:4], tensors[4] if decay else None, *tensors[5:])
    assert [each.dtype for each in actual] == [torch.bfloat16, dtype]
    for found, exact in zip(actual, token_by_token(*tensors), strict=True):
        assert_accurate(found, exact, magnitude=10)


@given(lengths=st.lists(st.integers(0, 4), min_size=1, max_size=3).filter(any), speculates=st.booleans())
def test_decoding_stores_a_state_for_each_token(lengths, speculates):
    *tensors, _, counts = inputs(lengths)
    pool, places = torch.randn(14, 4, 8, 16).bfloat16(), torch.randperm(14)[: sum(lengths)]
    accepted = (counts + 1) // 2 if speculates else None
    query, key, value, beta, g, states = map(device, (*tensors, pool))
    output = torch_npu.npu_recurrent_gated_delta_rule(
        *(query, key, value, states),
        beta=beta,
        g=g,
        scale=0.25,
        actual_seq_lengths=device(counts),
        ssm_state_indices=device(places.int()),
        num_accepted_tokens=device(accepted),
    )
    expected = pool.double()
    for index, rows in enumerate(torch.arange(sum(lengths)).split(lengths)):
        for done, row in enumerate(rows, 1):
            first = pool[places[rows[accepted[index] - 1 if speculates else 0]]]
            exact, last = token_by_token(*(each[rows[:done]] for each in tensors), first[None], torch.tensor([done]))
            expected[places[row]] = last[0]
            assert_accurate(output[row], exact[-1])
    assert_accurate(states, expected)


@pytest.mark.parametrize(
    ("index", "change", "words"),
    [
        (0, torch.Tensor.half, "query is float16"),
        (4, torch.Tensor.bfloat16, "g is bfloat16"),
        (5, lambda states: states.mT, "initial_state has the shape"),
        (6, torch.Tensor.long, "actual_seq_lengths is int64"),
        (6, lambda lengths: lengths.cumsum(0).int(), "must add up to 5"),
    ],
)
def test_refusals(index, change, words):
    tensors = inputs([2, 3])
    tensors[index] = change(tensors[index])
    with pytest.raises(RuntimeError, match=words):
        fused(*tensors)
