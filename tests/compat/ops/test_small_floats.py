"""FP8, FP4 and the MX formats. The tensors stay on the CPU, where no chip refuses them."""

import math

import ml_dtypes
import numpy as np
import pytest
import torch
from hypothesis import strategies as st
from torch.nn import functional

import torch_npu
from reference import HALVES, assert_accurate, given

E4M3, E5M2, HIFLOAT8 = torch_npu.float8_e4m3fn, torch_npu.float8_e5m2, torch_npu.hifloat8
E2M1, E1M2, E8M0 = torch_npu.float4_e2m1fn_x2, torch_npu.float4_e1m2fn_x2, torch_npu.float8_e8m0fnu
ORACLES = {E4M3: ml_dtypes.float8_e4m3fn, E5M2: ml_dtypes.float8_e5m2, E2M1: ml_dtypes.float4_e2m1fn}
LARGEST = {E4M3: 448, E5M2: 57344, E2M1: 6, E1M2: 1.75}
KINDS, FLAG = st.sampled_from(list(LARGEST)), st.booleans()


def nearest(values, kind):
    values = values.clamp(-LARGEST[kind], LARGEST[kind]).double()
    if kind == E1M2:
        return (values * 4).round() / 4
    return torch.from_numpy(values.numpy().astype(ORACLES[kind]).astype(np.float64))


def read(stored, kind):
    if stored.is_floating_point():
        return stored.double()
    codes = torch.stack([stored % 16, stored // 16], -1).flatten(-2)
    if kind == E1M2:
        return (codes % 8).double() / 4 * (-1.0) ** (codes // 8)
    return torch.from_numpy(codes.numpy().view(ORACLES[kind]).astype(np.float64))


def mx_of(x, kind, ceil=False, largest=None, size=32):
    """Along the last dimension: the small floats, the blocks' bytes in pairs, and what they stand for together."""
    blocks = functional.pad(x.double(), (0, -x.shape[-1] % (2 * size))).unflatten(-1, (-1, size))
    most, largest = blocks.abs().amax(-1, True), largest or LARGEST[kind]
    exponent = (most / largest).log2().ceil() if ceil else most.log2().floor() - math.floor(math.log2(largest))
    exponent = exponent.clamp(min=-127)
    small = nearest(blocks / 2**exponent, kind)
    small, real = (each.flatten(-2)[..., : x.shape[-1]] for each in (small, small * 2**exponent))
    return small, (exponent[..., 0] + 127).byte().unflatten(-1, (-1, 2)), real


def assert_mx(values, scales, x, kind, dim=-1, **options):
    small, codes, _ = mx_of(x.movedim(dim, -1), kind, **options)
    assert torch.equal(read(values, kind), small.movedim(-1, dim))
    assert torch.equal(scales, codes.movedim(-2, dim % x.dim()))


def varied(*shape, dtype=torch.bfloat16):
    return (torch.randn(shape) * 2.0 ** torch.randint(-4, 5, (*shape[:-1], 1))).to(dtype)


@pytest.mark.parametrize("kind", LARGEST)
def test_every_bfloat16_is_rounded_right(kind):
    x = torch.arange(2**16).short().view(torch.bfloat16).nan_to_num(0)
    stored = torch_npu.npu_dtype_cast(x if kind in (E2M1, E1M2) else x.clamp(-LARGEST[kind], LARGEST[kind]), kind)
    assert torch.equal(read(stored, kind), nearest(x, kind))
    assert torch.equal(torch_npu.npu_dtype_cast(stored, torch.float64, kind), nearest(x, kind))
    if kind in (E4M3, E5M2):
        assert torch.equal(torch_npu.npu_quantize(x, torch.ones(1), None, kind).double(), nearest(x, kind))


def test_hifloat8():
    codes = torch.arange(256).byte()
    values = torch_npu.npu_dtype_cast(codes, torch.float32, HIFLOAT8)
    assert torch.equal(torch_npu.npu_dtype_cast(values, HIFLOAT8), codes)
    known = {0x01: 2**-22, 0x08: 1, 0x18: 0.5, 0x27: 7.5, 0x40: 16, 0x7E: 2**-15, 0x6E: 2**15, 0xEF: -math.inf}
    assert {code: values[code].item() for code in known} == known and values[0x80].isnan()
    ties = torch.tensor([1.0625, -1.0625, 40960, 40000, -(2.0**-24)])
    assert torch_npu.npu_dtype_cast(ties, HIFLOAT8).tolist() == [0x09, 0x89, 0x6F, 0x6E, 0]


def test_other_roundings():
    x = torch.tensor([0.25, -0.25, 2.5, -2.5, 0.9, -5, 7, -7])
    for mode, expected in {
        "round": [0.5, -0.5, 3, -3, 1, -6, 6, -6],
        "floor": [0, -0.5, 2, -3, 0.5, -6, 6, -6],
    }.items():
        assert read(torch_npu.npu_dynamic_mx_quant(x.half(), round_mode=mode)[0], E2M1).tolist() == expected
    assert torch_npu.npu_dtype_cast(torch.tensor([1, -2]).int(), torch_npu.int4).tolist() == [0xE1]


@given(kind=KINDS, dtype=HALVES, axis=st.integers(-3, 2), ceil=FLAG, size=st.sampled_from([32, 64]))
def test_dynamic_mx_quant(kind, dtype, axis, ceil, size):
    x, ceil = varied(2, 70, 96, dtype=dtype), ceil and kind != E1M2
    x[0, :40], largest = 0, 7.25 if ceil and kind == E2M1 else 0
    options = {"dst_type": kind, "scale_alg": ceil * (2 if largest else 1), "dst_type_max": largest}
    values, scales = torch_npu.npu_dynamic_mx_quant(x, axis=axis, block_size=size, **options)
    assert_mx(values, scales, x, kind, axis, ceil=ceil, largest=largest, size=size)
    both = torch_npu.npu_dynamic_mx_quant_with_dual_axis(x, **options)
    for dim, pair in ((-1, both[:2]), (-2, both[2:])):
        assert_mx(*pair, x, kind, dim, ceil=ceil, largest=largest)
    restored = torch_npu.npu_anti_mx_quant(*both[2:], axis=-2, dst_type=torch.float32, src_type=kind)
    assert torch.equal(restored.double(), mx_of(x.mT, kind, ceil, largest)[2].mT)


def test_a_block_that_is_not_finite_has_a_nan_scale():
    x = torch.ones(2, 64).index_put_((torch.arange(2), torch.arange(2)), torch.tensor([math.inf, math.nan]))
    assert torch_npu.npu_dynamic_mx_quant(x.half(), dst_type=E4M3)[1].tolist() == [[[255, 119]]] * 2


@pytest.mark.parametrize("kind", [E4M3, E2M1])
def test_tiles(kind):
    x = varied(64, 128)
    values, by_row, by_column = torch_npu.npu_dynamic_block_mx_quant(x, dst_type=kind)
    small, codes, _ = mx_of(x.view(2, 32, 4, 32).transpose(1, 2).reshape(2, -1), kind, size=1024)
    assert torch.equal(read(values, kind), small.view(2, 4, 32, 32).transpose(1, 2).reshape(64, 128))
    assert torch.equal(by_row, codes.repeat_interleave(32, 0))
    assert torch.equal(by_column[0], codes.view(2, 4).T.repeat_interleave(32, 0))


@given(
    kinds=st.sampled_from([(E4M3, E5M2), (E2M1, E2M1), (E4M3, E2M1)]), transposed=FLAG, depth=st.sampled_from([64, 96])
)
def test_mx_products(kinds, transposed, depth):
    x, weight, bias = varied(5, depth), varied(3, depth, 6), torch.randn(3, 6)
    rows, per_token = torch_npu.npu_dynamic_mx_quant(x, dst_type=kinds[0])
    if transposed:
        matrices, scale = (
            each.transpose(1, 2) for each in torch_npu.npu_dynamic_mx_quant(weight.mT, dst_type=kinds[1])
        )
    else:
        matrices, scale = torch_npu.npu_dynamic_mx_quant(weight, axis=1, dst_type=kinds[1])
    real = mx_of(weight.mT, kinds[1])[2].mT
    exact, named = mx_of(x, kinds[0])[2] @ real, [kind if kind == E2M1 else None for kind in kinds]
    single = torch_npu.npu_quant_matmul(
        rows,
        matrices[0],
        scale[0],
        pertoken_scale=per_token,
        bias=bias[0],
        output_dtype=torch.bfloat16,
        x1_dtype=named[0],
        x2_dtype=named[1],
        scale_dtype=E8M0,
        pertoken_scale_dtype=E8M0,
        group_sizes=[1, 1, 32],
    )
    assert_accurate(single, exact[0] + bias[0])
    ends, picked = torch.tensor([2, 2, 5]), torch.cat([exact[0, :2], exact[2, 2:]])
    options = {"x_dtype": named[0], "weight_dtype": named[1]}
    (grouped,) = torch_npu.npu_grouped_matmul(
        [rows],
        [matrices],
        **{"scale" if named[0] == named[1] else "antiquant_scale": [scale]},
        per_token_scale=[per_token],
        group_list=ends,
        split_item=2,
        group_type=0,
        output_dtype=torch.float32,
        **options,
    )
    assert_accurate(grouped, picked)
    fused = torch_npu.npu_grouped_matmul_swiglu_quant_v2(
        rows, [matrices], [scale], per_token, ends, dequant_mode=2, quant_mode=2, quant_dtype=E4M3, **options
    )
    assert_mx(*fused, (functional.silu(picked[:, :3]) * picked[:, 3:]).bfloat16(), E4M3)
    alone = torch_npu.npu_weight_quant_batchmatmul(x, matrices[0], scale[0], weight_dtype=named[1])
    assert_accurate(alone, x.double() @ real[0])


def test_fp4_weights_in_float32_words():
    x, weight, codes = varied(3, 64), nearest(torch.randn(2, 64, 16), E2M1), torch.randint(120, 130, (2, 2, 16))
    packed = torch_npu.npu_convert_weight_to_int4pack(weight.float())
    (actual,) = torch_npu.npu_grouped_matmul(
        [x], [packed], antiquant_scale=[codes.byte()], group_list=torch.tensor([0, 3]), split_item=3, group_type=0
    )
    assert_accurate(actual, x.double() @ (weight * 2.0 ** (codes - 127).repeat_interleave(32, 1))[1])


@pytest.mark.parametrize("kind", [E4M3, torch.int8])
def test_products_with_scales_by_block(kind):
    rows, per_token = torch_npu.npu_dynamic_block_quant(varied(5, 192), dst_type=kind)
    weight, scale = torch_npu.npu_dynamic_block_quant(varied(2, 192, 200), dst_type=kind, row_block_size=128)
    left = rows.double() * per_token[:, torch.arange(192) // 128]
    exact = left @ (weight.double() * scale[:, torch.arange(192) // 128][..., torch.arange(200) // 128])
    options = {"output_dtype": torch.bfloat16}
    sizes = {"pertoken_scale": per_token, "group_sizes": [1, 128, 128]}
    assert_accurate(torch_npu.npu_quant_matmul(rows, weight[0], scale[0], **sizes, **options), exact[0])
    options |= {"group_list": torch.tensor([1, 5]), "split_item": 2, "group_type": 0}
    (grouped,) = torch_npu.npu_grouped_matmul([rows], [weight], scale=[scale], per_token_scale=[per_token], **options)
    assert_accurate(grouped, torch.cat([exact[0, :1], exact[1, 1:]]))


@pytest.mark.parametrize("mode", ["pertoken", "pertensor"])
def test_fp8_by_token(mode):
    x, weight, scale = varied(5, 40), torch.randn(40, 3).to(torch.float8_e5m2), torch.rand(3)
    rows, per_token = torch_npu.npu_dynamic_quant(x, dst_type=E4M3, quant_mode=mode)
    assert torch.equal(per_token, x.float().abs().amax(1 if mode == "pertoken" else (0, 1)).flatten() / 448)
    assert torch.equal(rows.double(), nearest(x / per_token[:, None], E4M3))
    actual = torch_npu.npu_quant_matmul(rows, weight, scale, pertoken_scale=per_token, output_dtype=torch.float16)
    assert_accurate(actual, rows.double() @ weight.double() * scale * per_token[:, None])


@given(counts=st.lists(st.sampled_from([0, 5, 64, 100]), min_size=1, max_size=3))
def test_a_weights_gradient_in_groups(counts):
    x, upstream, ends = varied(sum(counts), 4), varied(sum(counts), 6), torch.tensor(counts).cumsum(0)
    (left, per_token), (right, scale) = (
        torch_npu.npu_grouped_dynamic_mx_quant(each, ends.int()) for each in (x, upstream)
    )
    parts = zip(x.split(counts), upstream.split(counts), strict=True)
    exact = torch.stack([mx_of(a.T, E5M2)[2] @ mx_of(b.T, E5M2)[2].T for a, b in parts])
    per_token, options = per_token.transpose(0, 1), {"split_item": 3, "group_type": 2, "output_dtype": torch.float32}
    (actual,) = torch_npu.npu_grouped_matmul(
        [left.T], [right], scale=[scale], per_token_scale=[per_token], group_list=ends, **options
    )
    assert_accurate(actual, exact)
    assert_accurate(torch_npu.npu_add_quant_gmm_(actual, left.T, right, scale, ends, x1_scale=per_token), 2 * exact)


def test_two_levels():
    sides, real, bias = [], [], torch.randn(4)
    for x in (varied(3, 1024), varied(4, 1024)):
        sides.append(torch_npu.npu_dynamic_dual_level_mx_quant(x))
        coarse = x.float().view(-1, 2, 512).abs().amax(-1) / 6
        assert torch.equal(sides[-1][1], coarse)
        each = coarse.repeat_interleave(512, 1)
        assert_mx(sides[-1][0], sides[-1][2], (x / each).bfloat16(), E2M1)
        real.append(mx_of((x / each).bfloat16(), E2M1)[2] * each)
    (x1, a0, a1), (x2, b0, b1) = sides
    actual = torch_npu.npu_dual_level_quant_matmul(x1, x2, a0, b0.T, a1, b1, bias=bias)
    assert_accurate(actual, real[0] @ real[1].T + bias)


def test_mx_after_a_norm_swiglu_or_rotation():
    x, other, gamma = varied(3, 64), varied(3, 64), varied(64)

    def normed(values):
        return functional.rms_norm(values, [64], gamma.double(), 1e-6).bfloat16()

    assert_mx(*torch_npu.npu_rms_norm_dynamic_mx_quant(x, gamma)[:2], normed(x.double()), E2M1)
    values, total, scales, _ = torch_npu.npu_add_rms_norm_dynamic_mx_quant(x, other, gamma, dst_type=E4M3)
    assert_mx(values, scales, normed(x.double() + other), E4M3)
    assert torch.equal(total, x + other)

    value, gate = x.double().chunk(2, -1)
    modes = {
        0: functional.silu(gate) * value,
        2: functional.silu(gate.clamp(max=1)) * (value.clamp(-1, 1) + 1),
        3: functional.silu(gate).clamp(max=1) * value.clamp(-1, 1),
    }
    for mode, exact in modes.items():
        assert_mx(
            *torch_npu.npu_swiglu_mx_quant(x, swiglu_mode=mode, clamp_limit=1, glu_alpha=1), exact.bfloat16(), E2M1
        )

    same = torch.eye(8).bfloat16()
    rotated = torch_npu.npu_kronecker_quant(x.view(3, 8, 8), same.flip(0), same, dst_dtype=E2M1)
    assert_mx(*rotated, x.view(3, 8, 8).flip(1).flatten(1), E2M1)


def test_transposed_batches_with_mx_scales():
    x, weight = torch.randn(3, 2, 128).bfloat16(), torch.randn(2, 128, 5).bfloat16()
    left, x1_scale = torch_npu.npu_dynamic_mx_quant(x, dst_type=E4M3)
    right, x2_scale = torch_npu.npu_dynamic_mx_quant(weight, axis=1, dst_type=E4M3)
    options = {"x1_scale": x1_scale, "x2_scale": x2_scale, "perm_x1": (1, 0, 2), "perm_x2": (0, 1, 2)}
    found = torch_npu.npu_transpose_quant_batchmatmul(left, right, torch.bfloat16, group_sizes=(0, 0, 32), **options)
    assert_accurate(found, torch.einsum("mbk,bnk->mbn", mx_of(x, E4M3)[2], mx_of(weight.mT, E4M3)[2]))
