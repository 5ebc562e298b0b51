"""Inference attention beyond plain caches: quantised and NZ ones, paddings, prefixes, sinks, and its edges."""

import pytest
import torch
from hypothesis import strategies as st

import torch_npu
from reference import HALVES, assert_accurate, attention, band, given

PATTERN = torch.ones(2048, 2048, dtype=torch.bool).triu(1)
LENGTHS, TABLE = [50, 7], torch.tensor([[2, 0], [3, 1]]).int()
VISIBLE = torch.arange(64) < torch.tensor(LENGTHS).view(2, 1, 1, 1)
SHARED = {"num_key_value_heads": 2, "input_layout": "BNSD"}


def on_device(function, *tensors, **options):
    moved = {name: own.contiguous().npu() if isinstance(own, torch.Tensor) else own for name, own in options.items()}
    return function(*(each.contiguous().npu() for each in tensors), **SHARED | moved)


def first(*tensors, **options):
    return on_device(torch_npu.npu_fused_infer_attention_score, *tensors, num_heads=4, scale=0.1, **options)


def second(*tensors, **options):
    return on_device(
        torch_npu.npu_fused_infer_attention_score_v2, *tensors, num_query_heads=4, softmax_scale=0.1, **options
    )


def exact(*tensors, visible=None):
    return attention(*(each.double() for each in tensors), 0.1, visible)[0]


def paged(dense):
    """From [2, heads, 64, ...] to [4, heads, 32, ...]."""
    return dense.unflatten(2, (2, 32)).transpose(1, 2).flatten(0, 1)[TABLE.flatten().argsort()]


def nz(cache):
    return cache.unflatten(3, (-1, 32 // cache.element_size())).transpose(2, 3)


STORAGES = {
    "dense": lambda x: x,
    "int4": lambda x: ((x.int() & 15).unflatten(-1, (-1, 8)) << torch.arange(0, 32, 4)).sum(-1).int(),
    "paged": lambda x: paged(x).transpose(1, 2).flatten(2),
    "nz": lambda x: nz(paged(x)),
}
# For each mode: the scale's shape as it broadcasts, and as it is passed.
SCALES = [
    (0, (1,), lambda x: x),
    (0, (2, 1, 64), lambda x: x),
    (1, (2, 1, 64, 1), lambda x: x.view(1, 2, 64)),
    (2, (2, 1, 1), torch.flatten),
    (3, (2, 2, 64, 1), lambda x: x[..., 0]),
    (4, (2, 1, 64, 1), lambda x: paged(x).view(4, 32)),
    (5, (2, 2, 64, 1), lambda x: paged(x)[..., 0]),
]


@given(storage=st.sampled_from(list(STORAGES)), scaling=st.sampled_from(SCALES), dtype=HALVES, shifted=st.booleans())
def test_quantised_caches(storage, scaling, dtype, shifted):
    mode, shape, passed = scaling
    storage = "nz" if mode >= 4 and storage in ("dense", "int4") else storage
    q, stored = torch.randn(2, 4, 1, 64).to(dtype), torch.randint(-8, 8, (2, 2, 2, 64, 64), dtype=torch.int8)
    scales, offsets = torch.rand(2, *shape) / 4, torch.randn(2, *shape) * shifted
    options = {"actual_seq_kvlen": LENGTHS, "block_table": TABLE if storage in ("paged", "nz") else None}
    for name, scale, offset in zip(("key", "value"), scales, offsets, strict=True):
        options |= {f"dequant_scale_{name}": passed(scale), f"{name}_quant_mode": mode}
        options[f"dequant_offset_{name}"] = passed(offset) if shifted else None
    real = [(own.double() + offset) * scale for own, offset, scale in zip(stored, offsets, scales, strict=True)]
    assert_accurate(second(q, *map(STORAGES[storage], stored), **options)[0], exact(q, *real, visible=VISIBLE))


def test_one_scale_for_key_and_value_and_an_int8_output():
    q, stored = torch.randn(2, 4, 1, 64).half(), torch.randint(-99, 99, (2, 2, 2, 64, 64), dtype=torch.int8)
    scale, offset, out_scale, out_offset = (
        torch.rand(2, 2, 1, 64).half() / 30,
        torch.randn(2, 2, 1, 64).half(),
        *torch.rand(2, 4, 1, 64) * 50,
    )
    options = {
        "antiquant_scale": scale,
        "antiquant_offset": offset,
        "quant_scale2": out_scale,
        "quant_offset2": out_offset,
    }
    found = on_device(torch_npu.npu_incre_flash_attention, q, *stored, num_heads=4, scale_value=0.1, **options)
    expected = exact(q, *(stored.double() + offset[:, None]) * scale[:, None]) * out_scale + out_offset
    assert found.dtype == torch.int8 and (found.cpu() - expected.clamp(-128, 127)).abs().max() <= 0.501


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.int8])
def test_latent_decoding_over_an_nz_cache_reads_only_its_rows(dtype, watch):
    q, cache = (torch.randint(-2, 3, shape).to(dtype) for shape in ((2, 4, 1, 64), (2, 2, 64, 64)))
    q_rope, k_rope = torch.randn(2, 4, 1, 16).bfloat16(), torch.randn(2, 2, 64, 16).bfloat16()
    options = {"query_rope": q_rope, "key_rope": nz(paged(k_rope)), "block_table": TABLE}
    by_token, by_tensor = torch.ones(2, 4, 1), torch.ones(1)
    if dtype == torch.int8:
        by_token, by_tensor = torch.rand(2, 4, 1), torch.rand(1)
        options |= {"dequant_scale_query": by_token, "dequant_scale_key": by_tensor, "dequant_scale_value": by_tensor}
    found = second(q, *[nz(paged(cache))] * 2, actual_seq_kvlen=LENGTHS, **options)[0]
    query, key = torch.cat([q, q_rope], -1).double(), torch.cat([cache, k_rope], -1).double()
    assert found.dtype == torch.bfloat16
    assert_accurate(found, exact(query * by_token[..., None], key * by_tensor, cache * by_tensor, visible=VISIBLE))
    name = "npu::npu_fused_infer_attention_score_v2"
    assert watch.ops("cube_flops")[name] == 2 * 4 * sum(LENGTHS) * (80 + 64)
    assert watch.ops("bytes")[name] < 2 * cache.nbytes


def test_latent_decoding_in_fp8():
    """On the CPU, where no chip refuses it."""
    q, cache = (torch.randn(shape).to(torch.float8_e4m3fn) for shape in ((2, 4, 1, 64), (2, 2, 64, 64)))
    q_rope, k_rope = torch.randn(2, 4, 1, 16).bfloat16(), torch.randn(2, 2, 64, 16).bfloat16()
    by_token, by_tensor = torch.rand(2, 4, 1), torch.rand(1)
    options = {"query_rope": q_rope, "key_rope": paged(k_rope), "block_table": TABLE, "actual_seq_kvlen": LENGTHS}
    options |= {"dequant_scale_query": by_token, "dequant_scale_key": by_tensor, "dequant_scale_value": by_tensor}
    found = torch_npu.npu_fused_infer_attention_score_v2(
        q, *[paged(cache)] * 2, num_query_heads=4, softmax_scale=0.1, query_quant_mode=3, **SHARED, **options
    )
    query, key = torch.cat([q.float(), q_rope], -1), torch.cat([cache.float(), k_rope], -1) * by_tensor
    assert_accurate(found[0], exact(query * by_token[..., None], key, key[..., :64], visible=VISIBLE))


def test_int8_throughout():
    q, k, v = (torch.randint(-99, 99, (2, heads, 5, 32), dtype=torch.int8) for heads in (4, 2, 2))
    scales = {"deq_scale1": 1e-3, "quant_scale1": 127.0, "deq_scale2": 1e-4}
    options = {name: torch.tensor([scale]) for name, scale in scales.items()}
    found = on_device(torch_npu.npu_prompt_flash_attention, q, k, v, num_heads=4, scale_value=0.1, **options)
    assert found.dtype == torch.float16
    assert_accurate(found, exact(q, k * 1e-3, v * 127e-4))


def test_left_padding_a_shared_prefix_and_a_sink():
    q, k, v, prefix = (torch.randn(*shape, 16).half() for shape in ((2, 4, 5), (2, 2, 9), (2, 2, 9), (1, 2, 4)))
    paddings = {"query_padding_size": torch.tensor([1]), "kv_padding_size": torch.tensor([2])}
    found = first(q, k, v, actual_seq_lengths=[3], actual_seq_lengths_kv=[6, 4], **paddings)[0]
    assert_accurate(found[1, :, 1:4], exact(q[1, :, 1:4], k[1, :, 3:7], v[1, :, 3:7]))

    options = {"key_shared_prefix": prefix, "value_shared_prefix": prefix, "actual_shared_prefix_len": [3]}
    found = first(q, k, v, atten_mask=PATTERN, sparse_mode=3, actual_seq_lengths_kv=[8], **options)[0]
    whole = [torch.cat([prefix[:, :, :3].expand(2, -1, -1, -1), own[:, :, :8]], 2) for own in (k, v)]
    assert_accurate(found, exact(q, *whole, visible=band(3, 5, 11, 0, 0)))

    sink = torch.randn(4).bfloat16()
    output, log_sum = attention(q.double(), k.double(), v.double(), 0.1)
    assert_accurate(second(q, k, v, learnable_sink=sink)[0], output * (log_sum - sink[:, None]).sigmoid()[..., None])


def test_rows_without_keys_and_sparse_modes_in_decoding():
    q, k = torch.randn(1, 4, 10, 16).half(), torch.randn(1, 2, 7, 16).half()
    log_sum = first(q, k, k, atten_mask=PATTERN, sparse_mode=3, actual_seq_lengths=[9], softmax_lse_flag=True)[1]
    assert log_sum[0, 0, :, 0].isposinf().tolist() == [True] * 2 + [False] * 7 + [True]
    output, log_sum = first(q[:, :, :1], k, k, atten_mask=PATTERN, sparse_mode=4, pre_tokens=2, next_tokens=0)
    assert_accurate(output, exact(q[:, :, :1], k, k))
    assert log_sum.shape == (0,)
    window = {"atten_mask": PATTERN, "sparse_mode": 4, "pre_tokens": 2, "next_tokens": 0}
    output = second(q[:, :, :1], k, k, learnable_sink=torch.full([4], -99.0).bfloat16(), **window)[0]
    assert_accurate(output, exact(q[:, :, :1], k[:, :, 4:], k[:, :, 4:]))


@pytest.mark.parametrize(
    ("size", "shown", "rules"), [(16, 640, []), (16, 600, ["mask-shape"]), (528, 640, ["head-size"])]
)
def test_limits_that_are_only_reported(size, shown, rules, watch):
    q, cache = torch.ones(1, 4, 1, size).half(), torch.ones(5, 2, 128, size).half()
    mask = (torch.arange(640) >= shown).view(1, 1, 1, -1)
    first(q, cache, cache, block_table=torch.arange(5).int()[None], actual_seq_lengths_kv=[640], atten_mask=mask)
    assert [item["kind"] for item in watch.findings().portability] == rules


def test_inferred_outputs_fit_the_out_form():
    q, k = torch.randn(2, 4, 3, 16).half(), torch.randn(2, 2, 5, 16).half()
    options = {"input_layout": "BNSD_BSND", "quant_scale2": torch.ones(1), "softmax_lse_flag": True}
    out = on_device(torch_npu._npu_fused_infer_attention_score_infer_output, q, k, num_heads=4, **options)
    on_device(torch_npu.npu_fused_infer_attention_score.out, q, k, k, num_heads=4, scale=0.1, **options, out=out)
    torch.testing.assert_close(out, first(q, k, k, **options))
