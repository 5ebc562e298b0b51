import functools
import itertools

import pytest
import torch
from hypothesis import strategies as st
from torch.nn import functional

import torch_npu
from reference import FLOATS, assert_accurate, attention, band, check_with_gradients, device, given

LENGTHS = st.sampled_from([1, 2, 5, 17, 70, 201])
HEADS = st.sampled_from([(1, 1), (2, 2), (4, 2), (6, 1)])
SIZES = st.sampled_from([1, 7, 16, 40, 128])
MODES = st.integers(0, 4)
LAYOUTS = {
    "BNSD": lambda x: x,
    "BSND": lambda x: x.transpose(1, 2),
    "BSH": lambda x: x.transpose(1, 2).flatten(2),
    "SBH": lambda x: x.permute(2, 0, 1, 3).flatten(2),
}


@functools.cache
def pattern():
    return torch.ones(2048, 2048, dtype=torch.bool).triu(1).npu()


def inputs(batch, heads, queries, keys, size, dtype):
    return [
        torch.randn(batch, count, rows, size).to(dtype)
        for count, rows in ((heads[0], queries), (heads[1], keys), (heads[1], keys))
    ]


@given(
    layout=st.sampled_from(list(LAYOUTS)),
    heads=HEADS,
    queries=LENGTHS,
    keys=LENGTHS,
    size=SIZES,
    dtype=FLOATS,
    mode=MODES,
    strided=st.booleans(),
)
def test_fusion_attention(layout, heads, queries, keys, size, dtype, mode, strided):
    tensors = [*inputs(2, heads, queries, keys, size, dtype), torch.randn(1, heads[0], queries, keys).to(dtype)]
    visible = band(mode, queries, keys, 9, 2) if mode >= 2 else torch.rand(2, 1, queries, keys) < 0.7
    scale, arrange = size**-0.5, LAYOUTS[layout]

    def fused(*given):
        mask = pattern() if mode >= 2 else (~visible).npu()
        options = {
            "pse": given[3],
            "atten_mask": mask,
            "scale": scale,
            "sparse_mode": mode,
            "pre_tockens": 9,
            "next_tockens": 2,
        }
        return torch_npu.npu_fusion_attention(*map(arrange, given[:3]), heads[0], layout, **options)[0]

    check_with_gradients(
        fused,
        lambda q, k, v, pse: arrange(attention(q, k, v, scale, visible, scale * pse)[0]),
        tensors,
        strided,
        magnitude=2,
    )


@given(
    lengths=st.lists(st.tuples(st.integers(0, 40), st.integers(1, 40)), min_size=1, max_size=4),
    heads=HEADS,
    dtype=FLOATS,
    mode=st.integers(2, 4),
)
def test_packed_sequences(lengths, heads, dtype, mode):
    queries, keys = zip(*lengths, strict=True)
    tensors = [each[0].transpose(0, 1) for each in inputs(1, heads, sum(queries), sum(keys), 8, dtype)]
    visible = torch.block_diag(*(band(mode, *pair, 5, 1) for pair in lengths))
    totals = {
        "actual_seq_qlen": list(itertools.accumulate(queries)),
        "actual_seq_kvlen": list(itertools.accumulate(keys)),
    }
    options = {
        "atten_mask": pattern(),
        "scale": 0.3,
        "sparse_mode": mode,
        "pre_tockens": 5,
        "next_tockens": 1,
        **totals,
    }
    check_with_gradients(
        lambda *given: torch_npu.npu_fusion_attention(*given, heads[0], "TND", **options)[0],
        lambda *given: attention(*(each.transpose(0, 1) for each in given), 0.3, visible)[0].transpose(0, 1),
        tensors,
        magnitude=2,
    )


def test_statistics_and_no_mask_means_full_attention():
    q, k, v = inputs(2, (2, 2), 5, 9, 8, torch.float32)
    output, row_max, row_sum, *_ = torch_npu.npu_fusion_attention(q.npu(), k.npu(), v.npu(), 2, "BNSD", sparse_mode=3)
    expected, log_sum = attention(q, k, v, 1)
    torch.testing.assert_close(output.cpu(), expected)
    torch.testing.assert_close(row_max.cpu(), (q @ k.mT).amax(-1, True).expand(-1, -1, -1, 8))
    torch.testing.assert_close((row_max + row_sum.log()).cpu()[..., 7], log_sum)


@pytest.mark.parametrize("queries", [2, 40])
def test_dropout_is_the_same_in_backward(queries):
    q, k = torch.randn(1, 1, queries, 8).npu(), torch.randn(1, 1, 200, 8).npu()
    identity = torch.eye(200)[None, None].npu().requires_grad_()
    weights = torch_npu.npu_fusion_attention(q.requires_grad_(), k, identity, 1, "BNSD", keep_prob=0.75, scale=0.5)[0]
    kept = weights.detach().cpu() != 0
    assert 0.65 < kept.float().mean() < 0.85
    plain = q.detach().cpu().requires_grad_()
    expected = (plain @ k.cpu().mT * 0.5).softmax(-1) * kept / 0.75
    upstream = torch.randn(expected.shape)
    weights.backward(upstream.npu())
    expected.backward(upstream)
    torch.testing.assert_close(
        [weights.cpu(), q.grad.cpu(), identity.grad.cpu()], [expected, plain.grad, expected.mT @ upstream]
    )


@given(
    lengths=st.lists(st.tuples(st.sampled_from([1, 1, 2, 30]), st.integers(0, 70)), min_size=1, max_size=4),
    heads=HEADS,
    size=SIZES,
    dtype=FLOATS,
    flat=st.booleans(),
    rope=st.sampled_from([0, 6]),
)
def test_paged_cache(lengths, heads, size, dtype, flat, rope):
    queries, keys = [new for new, _ in lengths], [new + old for new, old in lengths]
    table = torch.randperm(7 * len(lengths)).view(-1, 7).int()
    query, key, value = (
        torch.randn(shape).to(dtype)
        for shape in (
            (sum(queries), heads[0], size + rope),
            (table.numel(), heads[1], 16, size + rope),
            (table.numel(), heads[1], 16, size),
        )
    )

    def placed(tensor):
        return tensor if dtype == torch.float32 else tensor.contiguous().npu()  # the NPU takes no float32

    def cache(tensor):
        return placed(LAYOUTS["BSH"](tensor) if flat else tensor)

    ropes = {"query_rope": placed(query[..., size:]), "key_rope": cache(key[..., size:])} if rope else {}
    output, log_sum = torch_npu.npu_fused_infer_attention_score(
        placed(query[..., :size]),
        cache(key[..., :size]),
        cache(value),
        atten_mask=placed(pattern().cpu()),
        sparse_mode=3,
        block_table=placed(table),
        block_size=16,
        actual_seq_lengths=list(itertools.accumulate(queries)),
        actual_seq_lengths_kv=keys,
        num_heads=heads[0],
        num_key_value_heads=heads[1],
        scale=0.1,
        input_layout="TND",
        softmax_lse_flag=True,
        **ropes,
    )

    def plain(kind):
        def gathered(tensor, index):
            return tensor[table[index]].transpose(0, 1).flatten(1, 2)[:, : keys[index]].to(kind)

        parts = [
            attention(
                rows.transpose(0, 1).to(kind),
                gathered(key, index),
                gathered(value, index),
                0.1,
                band(3, len(rows), keys[index], 0, 0),
            )
            for index, rows in enumerate(query.split(queries))
        ]
        return [torch.cat(each, 1).transpose(0, 1) for each in zip(*parts, strict=True)]

    assert_accurate(output, plain(torch.float64)[0], plain(dtype)[0])
    torch.testing.assert_close(log_sum.cpu()[..., 0], plain(torch.float32)[1])


def test_padded_batches_and_the_older_forms():
    q, k, v = inputs(2, (4, 2), 6, 9, 16, torch.float16)
    visible = torch.arange(9) < torch.tensor([9, 4]).view(2, 1, 1, 1)
    exact = attention(q.double(), k.double(), v.double(), 0.25, visible)[0]
    shared = {"num_heads": 4, "num_key_value_heads": 2, "scale_value": 0.25}
    tensors = [each.npu() for each in (q, k, v)]

    prompt = torch_npu.npu_prompt_flash_attention(
        *tensors, actual_seq_lengths=[6, 3], actual_seq_lengths_kv=[9, 4], input_layout="BNSD_BSND", **shared
    )
    assert_accurate(prompt, (exact * (torch.arange(6) < torch.tensor([[6], [3]])).view(2, 1, 6, 1)).transpose(1, 2))
    step = [LAYOUTS["BSH"](each) for each in (tensors[0][:, :, :1], *tensors[1:])]
    for limit in ({"actual_seq_lengths": [9, 4]}, {"atten_mask": (~visible).view(2, 9).npu()}):
        assert_accurate(torch_npu.npu_incre_flash_attention(*step, **limit, **shared), LAYOUTS["BSH"](exact[:, :, :1]))


@given(
    heads=HEADS,
    queries=LENGTHS,
    keys=LENGTHS,
    size=SIZES,
    dtype=FLOATS,
    masking=st.sampled_from(["none", "causal", "bool", "bias"]),
)
def test_scaled_dot_product_attention(heads, queries, keys, size, dtype, masking):
    tensors = inputs(2, heads, queries, keys, size, dtype) + [torch.randn(queries, keys).to(dtype)] * (
        masking == "bias"
    )
    padding = torch.rand(2, 1, 1, keys) < 0.6

    def attend(q, k, v, bias=None):
        mask = padding.to(q.device) if masking == "bool" else bias
        return functional.scaled_dot_product_attention(q, k, v, mask, is_causal=masking == "causal", enable_gqa=True)

    check_with_gradients(attend, attend, tensors, magnitude=2)


def test_block_selection_skips_what_it_hides():
    q, k, v = inputs(1, (4, 2), 100, 150, 16, torch.float32)
    selection = torch.rand(1, 4, 5, 3) < 0.5
    output, statistics = torch.empty_like(q), torch.empty(2, 1, 4, 100)
    arguments = [0, 100, 0, 150, -999, 999], 0.25, None, None, 1, None, 1, None, None, None, selection, [20, 64]
    torch.ops.foothill.attention([q, k, v, output, *statistics], *arguments)
    visible = selection.repeat_interleave(20, 2).repeat_interleave(64, 3)[..., :150]
    torch.testing.assert_close(output, attention(q, k, v, 0.25, visible)[0])


def test_threads_do_not_change_a_bit():
    tensors, threads, results = (
        [each.npu() for each in inputs(1, (4, 2), 500, 500, 32, torch.float32)],
        torch.get_num_threads(),
        [],
    )
    for count in (1, 3, threads):
        torch.set_num_threads(count)
        results.append(functional.scaled_dot_product_attention(*tensors, enable_gqa=True))
    assert torch.equal(results[0], results[1])


def paged(**changes):
    cache = torch.zeros(4, 16, 32, dtype=torch.float16, device="npu")
    options = {
        "block_table": torch.tensor([[0, 1], [2, 3]]).int().npu(),
        "actual_seq_lengths_kv": [20, 5],
        "num_heads": 2,
        "scale": 0.25,
    }
    query = changes.pop("query", cache[:2, :1])
    return torch_npu.npu_fused_infer_attention_score(
        query, cache, changes.pop("value", cache), **{**options, **changes}
    )


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        (lambda: {"block_table": torch.tensor([[0, 4], [2, 3]]).int().npu()}, r"block_table\[0, 1\] is 4"),
        (lambda: {"block_table": torch.tensor([[0, -1], [2, 3]]).int().npu()}, "is -1"),
        (lambda: {"block_table": torch.tensor([[0, 2**31 - 1], [2, 3]]).int().npu()}, "the cache has 4 blocks"),
        (lambda: {"block_table": torch.tensor([[0, 1]]).int().npu()}, "block_table"),
        (lambda: {"actual_seq_lengths_kv": [33, 5]}, "key length of 33"),
        (lambda: {"actual_seq_lengths_kv": [-1, 5]}, "key length of -1"),
        (lambda: {"actual_seq_lengths_kv": None}, "actual_seq_lengths_kv"),
        (lambda: {"value": torch.zeros(3, 16, 32).half().npu()}, "value"),
        (lambda: {"num_heads": 3}, "3 heads"),
        (lambda: {"atten_mask": torch.zeros(2, 7).bool().npu()}, "mask"),
        (
            lambda: {"input_layout": "TND", "query": torch.zeros(2, 2, 16).half().npu(), "actual_seq_lengths": [1, 3]},
            "query length",
        ),
        (lambda: {"antiquant_scale": torch.ones(1).npu()}, "antiquant_scale"),
        (lambda: {"sparse_mode": 6}, "sparse_mode"),
    ],
)
def test_bad_arguments_raise_and_are_named(changes, named):
    with pytest.raises(RuntimeError, match=f"npu_fused_infer_attention_score.*{named}"):
        paged(**changes())


def test_paged_attention_is_one_launch_on_the_rows_that_it_reads(watch):
    cache, token = torch.zeros(4, 16, 2, 16, dtype=torch.float16, device="npu"), torch.ones(1, 2, 16).half().npu()
    table, slots = torch.tensor([[3, 1]]).int().npu(), torch.tensor([[16 + 4], [16 + 3]]).npu()
    for slot, races in zip(slots, (0, 1), strict=True):
        watch.restart()
        flat = cache.flatten(2)
        torch_npu.npu_incre_flash_attention(
            token.view(1, 1, 32), flat, flat, block_table=table, actual_seq_lengths=[20], num_heads=2, scale_value=0.25
        )
        assert (list(watch.ops().values()), list(watch.ops("cube_flops").values())) == ([1], [4 * 20 * 32])
        with torch.npu.stream(torch.npu.Stream()):
            torch_npu.npu_scatter_pa_kv_cache(token, token, cache, cache, slot, cache_mode="Norm")
        torch.npu.synchronize()
        assert len(watch.findings().races) == races


CAUSAL = torch.ones(4, 4, dtype=torch.bool).triu(1)


@pytest.mark.parametrize(
    ("rules", "changes"),
    [
        (set(), {"atten_mask": CAUSAL}),
        ({"attention-scale"}, {"scale": 1.0}),
        ({"mask-polarity", "fully-hidden-row"}, {"atten_mask": ~CAUSAL}),
        ({"mask-shape"}, {"atten_mask": CAUSAL, "sparse_mode": 3}),
        ({"sparse-mode-without-mask"}, {"sparse_mode": 2}),
        ({"mask-outside-band"}, {"atten_mask": CAUSAL, "pre_tockens": 1}),
        ({"fully-hidden-row"}, {"atten_mask": CAUSAL | (torch.arange(4) == 2)[:, None]}),
        ({"head-size"}, {"size": 769}),
    ],
)
def test_traps_are_findings(rules, changes, watch):
    options = {
        "scale": 0.25,
        **{name: device(value) if name == "atten_mask" else value for name, value in changes.items()},
    }
    x = torch.ones(1, 1, 4, options.pop("size", 16), device="npu")
    torch_npu.npu_fusion_attention(x, x, x, 1, "BNSD", **options)
    assert {item["kind"] for item in watch.findings().portability} == rules


@pytest.mark.parametrize("shape", [(3, 3), (2048, 2048), (2, 1, 1, 4), (2, 4, 4), (1, 3, 4, 4), (2, 3, 4, 1)])
def test_a_mask_that_the_device_does_not_take_is_refused(shape, watch):
    x = torch.ones(2, 3, 4, 16, device="npu")
    for taken in ((4, 4), (1, 1, 4, 4), (2, 1, 4, 4), (2, 3, 4, 4)):
        torch_npu.npu_fusion_attention(x, x, x, 3, "BNSD", atten_mask=torch.zeros(taken).bool().npu(), scale=0.25)
    with pytest.raises(RuntimeError, match="atten_mask"):
        torch_npu.npu_fusion_attention(x, x, x, 3, "BNSD", atten_mask=torch.zeros(shape).bool().npu(), scale=0.25)
    assert [item["kind"] for item in watch.findings().portability] == ["attention-mask"]


def test_the_second_version_and_the_out_forms_give_what_the_first_does():
    q, k, v = (each.npu() for each in inputs(2, (4, 2), 3, 9, 16, torch.float16))
    shared = {"num_key_value_heads": 2, "input_layout": "BNSD"}
    first = {"num_heads": 4, "scale": 0.3, "actual_seq_lengths_kv": [9, 4], "softmax_lse_flag": True}
    second = {"num_query_heads": 4, "softmax_scale": 0.3, "actual_seq_kvlen": [9, 4], "return_softmax_lse": True}
    expected = torch_npu.npu_fused_infer_attention_score(q, k, v, **shared, **first)
    for name, options in (("npu_fused_infer_attention_score", first), ("npu_fused_infer_attention_score_v2", second)):
        operator, out = getattr(torch_npu, name), [torch.zeros_like(each) for each in expected]
        workspace = getattr(torch_npu, f"_{name}_get_max_workspace")(q, k, v, **shared, **options)
        returned = operator.out(q, k, v, **shared, **options, workspace=workspace, out=out)
        torch.testing.assert_close([operator(q, k, v, **shared, **options), returned, tuple(out)], [expected] * 3)


def test_llama_with_flash_attention_generates_and_trains_as_with_eager(watch):
    import transformers

    def run(implementation):
        torch.manual_seed(0)
        sizes = {"vocab_size": 99, "hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2}
        config = transformers.LlamaConfig(**sizes, num_attention_heads=4, num_key_value_heads=2, pad_token_id=0)
        model = transformers.AutoModelForCausalLM.from_config(
            config, attn_implementation=implementation, dtype=torch.float16
        ).npu()
        ids, mask = torch.randint(3, 99, (2, 9)).npu(), torch.tensor([[1] * 9, [0] * 4 + [1] * 5]).npu()
        tokens = model.generate(ids, attention_mask=mask, max_new_tokens=8, do_sample=False)
        model(ids, labels=ids).loss.backward()
        return tokens.tolist(), [parameter.grad.cpu() for parameter in model.parameters()]

    flash, eager = run("flash_attention_2"), run("eager")
    assert flash[0] == eager[0]
    torch.testing.assert_close(flash[1], eager[1], atol=1e-3, rtol=1e-2)
    assert {"npu::npu_fusion_attention", "npu::npu_fusion_attention_grad"} <= watch.ops().keys()
    assert watch.findings().races == []
