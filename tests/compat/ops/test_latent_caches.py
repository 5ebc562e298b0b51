"""The operators that fill and read the caches of latent attention."""

import pytest
import torch
from hypothesis import strategies as st

import torch_npu
from reference import HALVES, assert_accurate, device, given

FLAG = st.booleans()


def rms(x, gamma):
    return x / (x.square().mean(-1, keepdim=True) + 1e-5).sqrt() * gamma


def rope(x, cos, sin):
    even, odd = x[..., ::2], x[..., 1::2]
    return torch.cat([even, odd], -1) * cos + torch.cat([-odd, even], -1) * sin


def rows_of(cache, mode):
    """[slots, size]."""
    if mode.endswith("NZ"):
        cache = cache.view(len(cache), -1, cache.shape[1], 32 // cache.element_size()).transpose(1, 2).flatten(2)
    return cache.cpu().flatten(0, -2)


def assert_cached(cache, mode, slots, exact, tolerance):
    """Nothing else is written to the cache, which held nines."""
    expected = torch.full(rows_of(cache, mode).shape, 9.0).double()
    expected[slots[slots >= 0]] = exact[slots >= 0].clamp(-128, 127)
    torch.testing.assert_close(rows_of(cache, mode).double(), expected, atol=tolerance, rtol=0.01)


@given(mode=st.sampled_from(["Norm", "PA", "PA_NZ", "PA_BLK_BNSD", "PA_BLK_NZ"]), dtype=HALVES, int8=FLAG, v2=FLAG)
def test_kv_rmsnorm_rope_cache(mode, dtype, int8, v2):
    inputs = [torch.randn(shape).to(dtype) for shape in ((2, 1, 3, 576), 512, (2, 1, 3, 64), (2, 1, 3, 64))]
    index = slots = torch.tensor([[2, 3, 0], [6, 7, -1]])
    if mode != "Norm":
        index = torch.tensor([2, 0, 6, -1]) if "BLK" in mode else slots.flatten()
    shape = (2, 1, 4) if mode == "Norm" else (4, 2, 1)
    caches = [torch.full((*shape, size), 9, dtype=torch.int8 if int8 else dtype).npu() for size in (64, 512)]
    scales = {"k_rope_scale": torch.rand(64) * 50, "c_kv_scale": torch.rand(512) * 50, "c_kv_offset": torch.ones(512)}
    results = (torch_npu.npu_kv_rmsnorm_rope_cache_v2 if v2 else torch_npu.npu_kv_rmsnorm_rope_cache)(
        *map(device, (*inputs, index.fmod(4) if mode == "Norm" else index)),
        *caches,
        **{name: scale.npu() for name, scale in scales.items() if int8},
        cache_mode=mode,
        is_output_kv=True,
    )
    kv, gamma, cos, sin = (each.double() for each in inputs)
    exact = rope(kv[..., 512:], cos, sin), rms(kv[..., :512], gamma)
    stored = (exact[0] * scales["k_rope_scale"], exact[1] * scales["c_kv_scale"] + 1) if int8 else exact
    for actual, wanted, cache, rows in zip(results[-2:], exact, caches, stored, strict=True):
        assert_accurate(actual, wanted)
        assert_cached(cache, mode, slots, rows[:, 0], 0.51 if int8 else 1e-3)
    assert v2 or [each.data_ptr() for each in results[:2]] == [each.data_ptr() for each in caches]


@pytest.mark.parametrize(("block", "races"), [(0, []), (1, ["read-after-write"])])
def test_the_undeclared_write_touches_only_its_slots(block, races, watch):
    kv, table, slot = (
        torch.ones(1, 1, 1, 576).half().npu(),
        torch.ones(1, 1, 1, 64).half().npu(),
        torch.tensor([5]).npu(),
    )
    caches = [kv.new_zeros(2, 4, 1, size) for size in (64, 512)]
    torch.npu.synchronize()
    torch_npu.npu_kv_rmsnorm_rope_cache(kv, kv[0, 0, 0, :512], table, table, slot, *caches, cache_mode="PA")
    with torch.npu.stream(torch.npu.Stream()):
        caches[1][block].sum()
    torch.npu.synchronize()
    assert [race["kind"] for race in watch.findings().races] == races


def prolog_inputs(lead, weight_mode):
    """The arguments, the scales of those in int8, and all that they stand for in float64."""
    shapes = {"x": (*lead, 48), "w_dq": (48, 40), "w_uq_qr": (40, 3 * 40), "w_uk": (3, 8, 64), "w_dkv_kr": (48, 96)}
    arguments, scales, exact = [], {}, []
    for name, shape in shapes.items():
        if name in [[], ["w_uq_qr"], ["x", "w_dq", "w_uq_qr", "w_dkv_kr"]][weight_mode]:
            arguments.append(torch.randint(-127, 128, shape, dtype=torch.int8))
            scale = scales[f"dequant_scale_{name}"] = (torch.rand((6, 1) if name == "x" else (1, shape[1])) + 1) / 200
            exact.append(arguments[-1].flatten(0, -2).double() * scale)
        else:
            arguments.append(torch.randn(shape).bfloat16())
            exact.append(arguments[-1].double())
    rest = [torch.rand(shape).bfloat16() for shape in (40, 64, (*lead, 32), (*lead, 32))]
    return [*arguments, *rest], scales, [*exact, *(each.double() for each in rest)]


def plain_prolog(x, dq, uq_qr, uk, dkv_kr, gamma_q, gamma_kv, sin, cos):
    x, cos, sin = (each.flatten(0, -2) for each in (x, cos, sin))
    normed, both = rms(x @ dq, gamma_q), x @ dkv_kr
    wide = (normed @ uq_qr).view(6, 3, 40)
    queries = torch.einsum("tnd,ndh->tnh", wide[..., :8], uk), rope(wide[..., 8:], cos[:, None], sin[:, None])
    return *queries, rms(both[:, :64], gamma_kv), rope(both[:, 64:], cos, sin), normed


def assert_near(actual, exact, share=0.03):
    """Within the error of a few steps in 8 bits."""
    assert (actual.cpu().double().view(exact.shape) - exact).abs().max() < share * exact.abs().max()


@given(
    lead=st.sampled_from([(6,), (2, 3)]),
    mode=st.sampled_from(["PA_BSND", "PA_NZ"]),
    modes=st.sampled_from([(0, 0), (1, 0), (1, 2), (2, 0), (2, 1)]),
)
def test_mla_prolog(lead, mode, modes):
    (arguments, scales, exact), slots = prolog_inputs(lead, modes[0]), torch.tensor([5, 0, -1, 7, 2, 3])
    query, query_rope, latent, key, normed = plain_prolog(*exact)
    if modes[1]:
        scales["quant_scale_ckv"] = torch.full((1, 64), 20.0)
    if modes[1] == 2:
        scales["quant_scale_ckr"] = torch.rand(1, 32) + 1

    def caches():
        dtypes = [torch.int8 if f"quant_scale_{name}" in scales else torch.bfloat16 for name in ("ckv", "ckr")]
        return [torch.full((2, 4, 1, size), 9, dtype=dtype).npu() for size, dtype in zip((64, 32), dtypes, strict=True)]

    given, index, written = list(map(device, arguments)), slots.view(lead).npu(), caches()
    options = {"cache_mode": mode} | {name: scale.npu() for name, scale in scales.items()}
    newer = {"weight_quant_mode": modes[0], "kv_cache_quant_mode": modes[1], "query_norm_flag": True}
    found = torch_npu.npu_mla_prolog_v3(*given, *written, cache_index=index, **options, **newer)
    scale = found[2] if modes == (2, 1) else 1
    assert_near(found[0].flatten(0, -3) * scale, query)
    assert_near(found[1].flatten(0, -3) * scale, query_rope * (20 if modes == (2, 1) else 1))
    assert_near(found[3].flatten(0, -2) * (found[4] if modes[0] else 1), normed)
    assert_cached(written[0], mode, slots, latent * scales.get("quant_scale_ckv", 1), 0.6 if modes[1] else 0.01)
    assert_cached(written[1], mode, slots, key * scales.get("quant_scale_ckr", 1), 0.7 if modes[1] == 2 else 0.1)
    for older in [torch_npu.npu_mla_prolog_v2, torch_npu.npu_mla_prolog][: 1 if modes[0] == 2 else 2]:
        torch.testing.assert_close(
            older(*given, index, *caches(), **options)[:4], (*found[:2], *written), atol=0, rtol=0
        )


@pytest.mark.parametrize("cached", [0, 1, 3])
def test_mla_prolog_in_mx_fp8(cached):
    """On the CPU, where no chip refuses it."""
    arguments, _, exact = prolog_inputs((6,), 0)
    options = {"cache_mode": "TND", "weight_quant_mode": 3, "kv_cache_quant_mode": cached, "tile_size": 32}
    for at, name in ((0, "x"), (1, "w_dq"), (2, "w_uq_qr"), (4, "w_dkv_kr")):
        rows = arguments[at].T if at else arguments[at]
        values, scales = torch_npu.npu_dynamic_mx_quant(rows, dst_type=torch.float8_e4m3fn, scale_alg=1)
        real = torch_npu.npu_anti_mx_quant(values, scales).double()
        arguments[at], exact[at] = (values.T, real.T) if at else (values, real)
        options[f"dequant_scale_{name}"] = scales.flatten(1).view(torch.float8_e8m0fnu)
    options |= dict.fromkeys(("ckvkr_repo_mode", "quant_scale_repo_mode"), int(cached == 3))
    cache = torch.zeros(6, 1, 136 if cached == 3 else 64, dtype=torch.float8_e4m3fn if cached else torch.bfloat16)
    found = torch_npu.npu_mla_prolog_v3(
        *arguments, cache, torch.zeros(6, 1, 32).bfloat16(), quant_scale_ckv=torch.ones(1), **options
    )
    query, _, latent, *_ = plain_prolog(*exact)
    factors = cache[:, 0, 128:].view(torch.float32).repeat_interleave(32, 1) if cached == 3 else 1
    assert_near(cache[:, 0, :64].float() * factors, latent, 0.07)
    assert_near(found[0].float() * (found[2] if cached == 1 else 1), query, 0.15)


def test_mla_prolog_packs_a_row_with_its_scales():
    arguments, scales, exact = prolog_inputs((6,), 2)
    query, _, latent, key, _ = plain_prolog(*exact)
    *found, cache, _ = torch_npu.npu_mla_prolog_v3_functional(
        *map(device, (*arguments, torch.zeros(6, 1, 64 + 64 + 8, dtype=torch.int8), torch.empty(0).bfloat16())),
        **{name: scale.npu() for name, scale in scales.items()},
        **dict.fromkeys(("ckvkr_repo_mode", "quant_scale_repo_mode"), 1),
        cache_mode="TND",
        weight_quant_mode=2,
        kv_cache_quant_mode=3,
        tile_size=32,
        qc_qr_scale=2.0,
        kc_scale=3.0,
    )
    values, rotated, factors = (each.contiguous() for each in cache.cpu()[:, 0].split([64, 64, 8], 1))
    assert_near(values * factors.view(torch.float32).repeat_interleave(32, 1), 3 * latent)
    assert_near(rotated.view(torch.bfloat16), key)
    assert_near(found[0], 2 * query)


@given(lengths=st.lists(st.integers(0, 8), min_size=1, max_size=3), totals=FLAG, offset=st.sampled_from([0, 4, 5]))
def test_gather_pa_kv_cache(lengths, totals, offset):
    caches, table = [torch.randn(5, 4, 2, size).half() for size in (8, 3)], torch.randint(-1, 6, (len(lengths), 3))
    found = [torch.ones(sum(lengths) + 1, *cache.shape[2:]).half().npu() for cache in caches]
    counts = torch.tensor([0, *lengths]).cumsum(0) if totals else torch.tensor(lengths)
    offsets = torch.full([len(lengths)], offset).int().npu() if offset else None
    given = map(device, (*caches, table.int(), counts.int()))
    torch_npu.npu_gather_pa_kv_cache(*given, *found, seq_offset=offsets, is_seq_lens_cumsum=totals)
    for actual, cache in zip(found, caches, strict=True):
        padded = torch.cat([cache, torch.zeros_like(cache[:1])])  # blocks -1 and 5 are out of range
        rows = [
            padded[blocks[offset // 4 :]].flatten(0, 1)[:length] for blocks, length in zip(table, lengths, strict=True)
        ]
        assert torch.equal(actual.cpu(), torch.cat([*rows, torch.ones_like(cache[0, :1])]))


def test_the_other_ways_into_a_cache():
    cache, tokens, slots = torch.zeros(2, 4, 2, 3).npu(), torch.randn(2, 2, 3).npu(), torch.tensor([6, 1]).npu()
    copies = torch_npu.npu_scatter_pa_kv_cache_functional(tokens, tokens, cache, cache, slots, cache_mode=None)
    updated = torch_npu.scatter_update(cache, torch.tensor([1, 2]).npu(), tokens.flip(0)[:, None], -3)
    by_item = torch_npu.scatter_update(cache, torch.tensor([[1, 2], [0, 1]]).npu(), tokens[:, None], 1)
    assert not cache.any() and torch_npu.npu_scatter_pa_cache(tokens, slots, key_cache=cache) is cache
    expected = torch.zeros(8, 2, 3).npu().index_copy(0, slots, tokens).view_as(cache)
    torch.testing.assert_close([*copies, updated, by_item, cache], [expected] * 5)
    with pytest.raises(RuntimeError, match="indices points outside"):
        torch_npu.scatter_update_(cache, slots, tokens[:, None], 1)
