import pytest
import torch
from hypothesis import strategies as st

import torch_npu
from reference import HALVES, assert_accurate, attention, band, given
from torch_npu.op_plugin.atb._atb_ops import _register_atb_extensions

LENGTHS = st.lists(st.tuples(st.integers(1, 20), st.integers(0, 20)), min_size=1, max_size=3)
SIZES = {"num_heads": 4, "num_kv_heads": 2, "scale_value": 0.2}


def host(lengths):
    return torch.tensor(lengths, dtype=torch.int32)


def exact(query, key, value, queries, keys, mode=0):
    """For packed tokens. The log-sum-exp is [heads, tokens]."""
    visible = torch.block_diag(*(band(mode, *pair, 0, 0) for pair in zip(queries, keys, strict=True)))
    output, log_sum = attention(*(each.double().transpose(0, 1) for each in (query, key, value)), 0.2, visible)
    return output.transpose(0, 1), log_sum


def cached(keys, dtype, heads=2):
    """Packed keys and values, the caches that ATB wrote them to, and the table."""
    table = torch.randperm(3 * len(keys)).view(-1, 3).int()
    slots = torch.cat(
        [(row[:, None] * 16 + torch.arange(16)).flatten()[:count] for row, count in zip(table, keys, strict=True)]
    )
    tokens = torch.randn(2, sum(keys), heads, 16).to(dtype)
    caches = [torch.zeros(table.numel(), 16, heads, 16, dtype=dtype).npu() for _ in tokens]
    torch_npu._npu_reshape_and_cache(*tokens.npu(), *caches, slots.int().npu())
    return tokens, caches, table.npu()


@given(
    lengths=st.lists(st.integers(1, 20), min_size=1, max_size=3),
    dtype=HALVES,
    form=st.sampled_from(["", "_v3", "_unpad", "_unpad_v2"]),
)
def test_flash_attention(lengths, dtype, form):
    tensors = [torch.randn(sum(lengths), heads, 16).to(dtype) for heads in (4, 2, 2)]
    mask = torch.full((20, 20), 1 if dtype == torch.bfloat16 else -torch.inf, dtype=dtype).triu(1)
    masks, out = [] if "unpad" in form else [mask.npu()], torch.empty_like(tensors[0]).npu()
    getattr(torch_npu, f"_npu_flash_attention{form}")(
        *(each.npu() for each in tensors), *masks, host(lengths), **SIZES, out=out
    )
    assert_accurate(out, exact(*tensors, lengths, lengths, 3 if masks else 0)[0])


@given(lengths=LENGTHS, dtype=HALVES)
def test_chunks_over_a_paged_cache(lengths, dtype):
    queries, keys = [new for new, _ in lengths], [new + old for new, old in lengths]
    (tokens, caches, table), query = cached(keys, dtype), torch.randn(sum(queries), 4, 16).to(dtype)
    positions = torch.cat([torch.arange(old, old + new) for new, old in lengths])
    mask, expected = (
        ((torch.arange(40) > positions[:, None]) * -1e4).to(dtype).npu(),
        exact(query, *tokens, queries, keys, 3)[0],
    )
    inputs, on_host = (query.npu(), *caches, table), {"seq_len": host(queries), "context_lens": host(keys)}
    for name in ("_npu_paged_attention_splitfuse", "_npu_paged_attention_splitfuse_v2", "_npu_flash_attention_qlens"):
        getattr(torch_npu, name)(*inputs, mask=mask, **on_host, **SIZES, out=(out := torch.empty_like(inputs[0])))
        assert_accurate(out, expected)
    assert_accurate(torch_npu.atb.npu_self_attention_prefix_encoder(*inputs, queries, keys, 4, 0.2, 2), expected)
    out = torch.empty_like(out)
    assert_accurate(
        torch_npu.atb._npu_flash_attention_prefix_v2(*inputs, mask, queries, keys, **SIZES, out=out), expected
    )
    loaded = torch_npu.atb.npu_paged_cache_load(*caches, table, host(keys).npu())
    assert torch.equal(torch.stack(loaded).cpu(), tokens)


@given(keys=st.lists(st.integers(1, 40), min_size=1, max_size=3), dtype=HALVES)
def test_decoding(keys, dtype):
    ((key, value), caches, table), ones = cached(keys, dtype), [1] * len(keys)
    query, rope = torch.randn(2, len(keys), 4, 16).to(dtype)
    paged, out = {"block_table": table, "context_lens": host(keys), **SIZES}, torch.empty_like(query).npu()
    torch_npu._npu_paged_attention(query.npu(), *caches, **paged, out=out)
    assert_accurate(out, exact(query, key, value, ones, keys)[0])
    torch_npu._npu_paged_attention_mla(query.npu(), caches[0], **paged, mla_vheadsize=8, out=out[..., :8])
    assert_accurate(out[..., :8], exact(query, key, key[..., :8], ones, keys)[0])

    found = torch_npu.atb.npu_multi_head_latent_attention(
        query.npu(), rope.npu(), *caches, table, keys, 4, 0.2, 2, True
    )
    output, log_sum = exact(torch.cat([query, rope], -1), torch.cat([key, value], -1), key, ones, keys)
    assert_accurate(found[0], output)
    assert_accurate(found[1], log_sum.T[..., None])


def test_alibi_biases():
    ((key, value), caches, table), query = cached([9], torch.float16), torch.randn(9, 4, 16).half()
    bias, out = torch.randn(4, 9, 9).half(), torch.empty_like(query).npu()
    by_head = (each.double().transpose(0, 1) for each in (query, key, value))
    expected = attention(*by_head, 0.2, None, bias)[0].transpose(0, 1)
    torch_npu.atb._npu_flash_attention_v2(query.npu(), key.npu(), value.npu(), [9], mask=bias.npu(), **SIZES, out=out)
    assert_accurate(out, expected)
    options = {"value_cache": caches[1], "mask": bias[:, 3:4].npu(), "mask_type": 2, "out": out[:1]}
    assert_accurate(
        torch_npu.atb._npu_paged_attention_v2(query[3:4].npu(), caches[0], table, [9], **SIZES, **options),
        expected[3:4],
    )


def test_a_graph_decodes_with_the_lengths_of_its_update(watch):
    ((key, value), caches, table), query = cached([30], torch.float16), torch.randn(1, 4, 16).half()
    call = {"query": query.npu(), "key_cache": caches[0], "value_cache": caches[1], "block_table": table, **SIZES}
    call |= {"context_lens": host([5]), "out": torch.empty_like(call["query"])}
    graph, event, side = torch.npu.NPUGraph(), torch.npu.ExternalEvent(), torch.npu.Stream()
    with torch.npu.graph(graph):
        stream, call["workspace"] = torch.npu.current_stream(), torch_npu._npu_paged_attention_get_workspace(**call)
        event.wait(stream)
        event.reset(stream)
        torch.npu.graph_task_group_begin(stream)
        torch_npu._npu_paged_attention(**call)
        handle = torch.npu.graph_task_group_end(stream)
    for length in (20, 30):
        graph.replay()
        with torch.npu.stream(side):
            torch.npu.graph_task_update_begin(side, handle)
            torch_npu._npu_paged_attention(**call | {"context_lens": host([length])})
            torch.npu.graph_task_update_end(side)
            event.record(side)
        assert_accurate(call["out"], exact(query, key[:length], value[:length], [1], [length])[0])
    assert watch.findings().shown == []


def test_rings_join_the_new_tokens_and_their_context(watch):
    query, new, old = (torch.randn(rows, 2, 24).bfloat16() for rows in (7, 7, 6))

    def ring(keys, lengths, **options):
        parts = [part.npu() for whole in (query, keys) for part in whole.split(16, -1)]
        return torch_npu.atb.npu_ring_mla(*parts, parts[2], parts[0], host(lengths), 2, 2, qk_scale=0.2, **options)

    output, log_sum = ring(new, [3, 4], mask_type="mask_type_triu", calc_type="calc_type_first_ring")
    ring(
        old, [[3, 4], [6, 0]], mask_type="no_mask", pre_out=output, prev_lse=log_sum, output=output, softmax_lse=log_sum
    )
    whole = torch.cat([old, new])
    expected = exact(query, whole, whole[..., :16], [3, 4], [9, 4], 3)
    assert_accurate(output, expected[0])
    assert_accurate(log_sum, expected[1])
    assert watch.findings().shown == []


@given(dtype=HALVES, neox=st.booleans(), size=st.sampled_from([8, 16]))
def test_rotary_embedding(dtype, neox, size):
    table, positions = torch.randn(9, size).to(dtype), torch.randint(9, (5,))
    tensors = [torch.randn(5, heads, 16).to(dtype) for heads in (4, 2)]
    found = [each.flatten(1).npu() for each in tensors]
    torch_npu._npu_rotary_embedding(positions.npu(), *found, 16, table.npu(), neox)
    cos, sin = table[positions, None].double().chunk(2, -1)
    first, second = (slice(size // 2), slice(size // 2, size)) if neox else (slice(0, size, 2), slice(1, size, 2))
    for own, x in zip(found, (each.double() for each in tensors), strict=True):
        x[..., first], x[..., second] = (
            x[..., first] * cos - x[..., second] * sin,
            x[..., second] * cos + x[..., first] * sin,
        )
        assert_accurate(own, x.flatten(1))


def test_the_small_operators():
    x, weight, total = torch.randn(3, 4).half(), torch.randn(3, 5).half(), torch.randn(4, 5)
    torch_npu._npu_matmul_add_fp32(x.npu(), weight.npu(), found := total.npu())
    assert_accurate(found, total + x.double().T @ weight.double())
    for n, kept in ((1, [9, 1, 0, 0, 7, 4]), (2, [0, 0, 6, 6, 7, 4])):
        torch_npu._npu_group_topk(scores := torch.tensor([[9, 1, 6, 6, 7, 4]]).half().npu(), k=2, group_num=3, n=n)
        assert scores.tolist() == [kept]
    torch_npu._npu_reshape_and_cache_siso(
        x[:, None].npu(), cache := torch.zeros(2, 2, 1, 4).half().npu(), host([3, -1, 0]).npu()
    )
    assert torch.equal(cache.cpu().view(4, 4), torch.stack([x[2], x[0] * 0, x[0] * 0, x[0]]))


def test_what_is_not_built_is_named():
    _register_atb_extensions()
    with pytest.raises(NotImplementedError, match="npu_mla_preprocess"):
        torch_npu.atb.npu_mla_preprocess()
    with pytest.raises(NotImplementedError, match="_npu_quant_rms_norm"):
        torch_npu._npu_quant_rms_norm()


@given(lengths=LENGTHS, mask_type=st.sampled_from([4, 5, 6]), by_head=st.booleans())
def test_compressed_alibi(lengths, mask_type, by_head):
    queries, keys = [new for new, _ in lengths], [new + old for new, old in lengths]
    (tokens, caches, table), slopes = cached(keys, torch.float16), torch.tensor([0.5, 0.25, 0.125, 0.0625])
    query, distances = torch.randn(sum(keys), 4, 16).half(), (torch.arange(256)[:, None] - torch.arange(256)).abs()
    steps = (distances.sqrt() if mask_type == 5 else distances).half()
    bias = -slopes[:, None, None] * steps[: sum(keys), : sum(keys)]
    visible = torch.block_diag(*(band(3, count, count, 0, 0) for count in keys))
    expected = attention(*(each.double().transpose(0, 1) for each in (query, *tokens)), 0.2, visible, bias)[0]
    mask, out = (bias.half() if by_head else steps).npu(), torch.empty_like(query).npu()
    options = {"slopes": (slopes if mask_type == 6 else -slopes).npu(), "mask_type": mask_type, **SIZES}
    torch_npu.atb._npu_flash_attention_v2(query.npu(), *tokens.npu(), keys, mask=mask, **options, out=out)
    assert_accurate(out, expected.transpose(0, 1))
    is_new = torch.cat([torch.arange(new + old) >= old for new, old in lengths])
    inputs, out = (query[is_new].npu(), *caches, table, mask, queries, keys), out[: sum(queries)]
    torch_npu.atb._npu_flash_attention_prefix_v2(*inputs, **options, out=out)
    assert_accurate(out, expected.transpose(0, 1)[is_new])
