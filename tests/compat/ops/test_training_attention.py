"""What npu_fusion_attention and its later versions have beyond plain attention, and the operators that join results."""

import itertools

import numpy
import pytest
import torch
from hypothesis import strategies as st

import torch_npu
from reference import FLOATS, assert_accurate, attention, band, check_with_gradients, given

PATTERN = torch.ones(2048, 2048, dtype=torch.bool).triu(1)
VERSIONS = ["npu_fusion_attention", "npu_fusion_attention_v2", "npu_fusion_attention_v3"]
LENGTHS = st.lists(st.tuples(st.integers(1, 9), st.integers(0, 9)), min_size=1, max_size=3)


def totals(queries, keys, kind=list):
    return {
        "actual_seq_qlen": kind(list(itertools.accumulate(queries))),
        "actual_seq_kvlen": kind(list(itertools.accumulate(keys))),
    }


def packed(q, k, v, scale, visible):
    return attention(*(each.transpose(0, 1) for each in (q, k, v)), scale, visible)[0].transpose(0, 1)


@given(name=st.sampled_from(VERSIONS), lengths=LENGTHS, dtype=FLOATS, layout=st.sampled_from(["", "TND"]))
def test_a_sink_is_one_more_score(name, lengths, dtype, layout):
    queries, keys = [new for new, _ in lengths], [new + old for new, old in lengths]
    tensors = [torch.randn(shape).to(dtype) for shape in ((sum(queries), 4, 8), *[(sum(keys), 2, 8)] * 2)]
    visible = torch.block_diag(*(band(3, *pair, 0, 0) for pair in zip(queries, keys, strict=True)))
    options = {"scale": 0.3, "sparse_mode": 3, "softmax_layout": layout, "atten_mask": PATTERN.npu()}
    options |= totals(queries, keys, torch.tensor if name.endswith("v3") else list)

    def plain(q, k, v, sink):
        k, v = (each.repeat_interleave(2, 1).transpose(0, 1) for each in (k, v))
        scores = (q.transpose(0, 1) @ k.mT * 0.3).masked_fill(~visible, -torch.inf)
        weights = torch.cat([scores, sink.view(4, 1, 1).expand(-1, len(q), 1)], -1).softmax(-1)
        return (weights[..., :-1] @ v).transpose(0, 1)

    def fused(q, k, v, sink):
        return getattr(torch_npu, name)(q, k, v, 4, "TND", sink=sink.float(), **options)[0]

    check_with_gradients(fused, plain, [*tensors, torch.randn(4).to(dtype)], magnitude=2)


@pytest.mark.parametrize("mode", [6, 7, 8])
def test_prefixes_and_parts_of_longer_sequences(mode):
    queries, keys, prefix = [3, 4, 2], [5, 4, 6], [4, 2, 5]
    modes = {6: [3, 3, 3], 7: [3, 3, 4], 8: [4, 2, 2]}[mode]
    blocks = [band(*each, 9, -1) for each in zip(modes, queries, keys, strict=True)]
    for block, length in zip(blocks, prefix, strict=True):
        block[:, : length * (mode == 6)] = True
    options = {"sparse_mode": mode, "prefix": prefix, "pre_tockens": 9, "next_tockens": -1, **totals(queries, keys)}
    check_with_gradients(
        lambda *own: torch_npu.npu_fusion_attention(*own, 2, "TND", atten_mask=PATTERN.npu(), scale=0.3, **options)[0],
        lambda *own: packed(*own, 0.3, torch.block_diag(*blocks)),
        [torch.randn(rows, 2, 8) for rows in (9, 15, 15)],
        magnitude=2,
    )


@pytest.mark.parametrize("kind", range(4))
def test_the_second_versions_biases_and_rope_inputs(kind):
    slopes, distances = torch.rand(2), (torch.arange(6) + 1 - torch.arange(3, 9)[:, None]).abs().double()
    options = {"scale": 0.3, "pse_type": kind, "q_start_idx": [3], "kv_start_idx": [1]}

    def fused(q, k, v, q_rope, k_rope, pse=None):
        more = {"query_rope": q_rope, "key_rope": k_rope, "pse": slopes.npu() if pse is None else pse}
        return torch_npu.npu_fusion_attention_v2(q, k, v, 2, "BNSD", **more, **options)[0]

    def plain(q, k, v, q_rope, k_rope, pse=None):
        bias = pse * 0.3**kind if kind < 2 else (-slopes.view(2, 1, 1) * distances ** (1 / (kind - 1))).to(q.dtype)
        return attention(torch.cat([q, q_rope], -1), torch.cat([k, k_rope], -1), v, 0.3, None, bias)[0]

    sizes = [8, 8, 8, 4, 4] + [6] * (kind < 2)
    check_with_gradients(fused, plain, [torch.randn(2, 2, 6, size) for size in sizes], magnitude=2)


@pytest.mark.parametrize("name", VERSIONS)
def test_dropout_keeps_the_bits_of_the_generated_mask(name):
    q, k = torch.randn(2, 2, 3, 9, 8)
    mask = torch_npu._npu_dropout_gen_mask(q.npu(), [2, 3, 9, 9], 0.25, 7, 0)
    kept = torch.from_numpy(numpy.unpackbits(mask.cpu().numpy(), count=486, bitorder="little")).view(2, 3, 9, 9)
    assert len(mask) == 64 and 0.65 < kept.float().mean() < 0.85

    def fused(*own, **options):
        return getattr(torch_npu, name)(*own, 3, "BNSD", scale=0.3, keep_prob=0.75, **options)[0]

    def plain(q, k, v):
        return (q @ k.mT * 0.3).softmax(-1) * kept / 0.75 @ v

    torch.npu.manual_seed(7)
    assert torch.equal(torch_npu.npu_dropout_gen_mask([2, 3, 9, 9], 0.25, device="npu"), mask)
    torch.npu.manual_seed(7)
    check_with_gradients(fused, plain, [q, k, k.clone()], magnitude=2)
    if not name.endswith("v3"):
        assert_accurate(fused(q.npu(), k.npu(), k.npu(), dropout_mask=mask), plain(q.double(), k.double(), k.double()))


def test_packed_statistics_are_stored_by_head_and_trailing_zeros_skip():
    q = torch.randn(8, 2, 16).npu()

    def run(ends, **options):
        return torch_npu.npu_fusion_attention(q, q, q, 2, "TND", actual_seq_qlen=ends, actual_seq_kvlen=ends, **options)

    by_token, found = run([3, 8], softmax_layout="TND"), run([3, 8, 0, 0])
    assert torch.equal(found[0], by_token[0]) and (found[3].shape, found[3].dtype) == ((0,), q.dtype)
    for own, plain in zip(found[1:3], by_token[1:3], strict=True):
        assert torch.equal(own.flatten(), torch.cat([part.transpose(0, 1).flatten() for part in plain.split([3, 5])]))
    with pytest.raises(RuntimeError, match="softmax_layout"):
        torch_npu.npu_fusion_attention(q, q, q, 2, "BSH", softmax_layout="TND")


def test_the_third_versions_out_forms():
    q, ops = torch.randn(1, 2, 5, 8).npu(), torch.ops.npu
    given_ = q, q, q, 2, "BNSD"
    expected = ops.npu_fusion_attention_v3(*given_)
    out = [*ops._npu_fusion_attention_v3_infer_output(*given_), *map(torch.empty_like, expected[3:])]
    ops.npu_fusion_attention_v3.out(*given_, workspace=ops._npu_fusion_attention_v3_get_max_workspace(*given_), out=out)
    saved = dict(zip(("attention_in", "softmax_max", "softmax_sum"), expected, strict=False))
    gradients = ops._npu_fusion_attention_grad_v3_infer_output(q, q, q)
    ops.npu_fusion_attention_grad_v3.out(q, *given_, **saved, out=gradients)
    torch.testing.assert_close([out, gradients], [expected, ops.npu_fusion_attention_grad_v3(q, *given_, **saved)])


@pytest.mark.parametrize(("layout", "statistics"), [("SBH", ""), ("TND", ""), ("TND", "TND")])
def test_a_ring_update_joins_two_halves_of_the_keys(layout, statistics):
    q, k, v = (torch.randn(rows, 2, 16).npu() for rows in (8, 12, 12))

    def run(keys, values):
        lengths = totals([3, 5], [len(keys) // 2] * 2) if layout == "TND" else {}
        return torch_npu.npu_fusion_attention(q, keys, values, 2, layout, softmax_layout=statistics, **lengths)[:3]

    options = {
        "actual_seq_qlen": torch.tensor([0, 3, 8]).npu(),
        "input_layout": layout,
        "input_softmax_layout": statistics,
    }
    found = torch_npu.npu_ring_attention_update(*run(k[::2], v[::2]), *run(k[1::2], v[1::2]), **options)
    torch.testing.assert_close(found, run(k, v))


@given(parts=st.integers(1, 4), dtype=FLOATS)
def test_attention_update(parts, dtype):
    sums, outputs = torch.randn(parts, 5) * 9, torch.randn(parts, 5, 8).to(dtype)
    without_keys = torch.full((5,), torch.inf).npu(), outputs[0].npu()
    output, total = torch_npu.npu_attention_update([*sums.npu(), without_keys[0]], [*outputs.npu(), without_keys[1]], 1)
    assert_accurate(output, (sums.double().softmax(0)[..., None] * outputs).sum(0), magnitude=2)
    assert_accurate(total, sums.double().logsumexp(0))


@pytest.mark.parametrize("layout", ["BNSD", "TND"])
def test_block_sparse_attention(layout):
    chosen = torch.rand(2, 4, 3, 2) < 0.6
    visible = chosen.repeat_interleave(16, 2).repeat_interleave(128, 3)[..., :40, :150]
    options = {"q_input_layout": layout, "kv_input_layout": layout, "num_key_value_heads": 2, "scale_value": 0.3}
    options |= {"actual_seq_lengths": [40, 40], "actual_seq_lengths_kv": [150, 150]}

    def arrange(tensor):
        return tensor.transpose(1, 2).flatten(0, 1) if layout == "TND" else tensor

    check_with_gradients(
        lambda *own: torch_npu.npu_block_sparse_attention(
            *map(arrange, own), chosen.char().npu(), [16, 128], **options
        )[0],
        lambda *own: arrange(attention(*own, 0.3, visible)[0]),
        [torch.randn(2, *shape, 16).half() for shape in ((4, 40), (2, 150), (2, 150))],
        magnitude=2,
    )
