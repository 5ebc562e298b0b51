"""Quantisation to integers, alone and after a norm or SwiGLU; casts and formats."""

import copy
import io

import pytest
import torch
from hypothesis import strategies as st
from torch.nn import functional

import torch_npu
from reference import FLOATS, HALVES, assert_accurate, device, given

ROWS = st.sampled_from([0, 1, 3, 50])
FLAG = st.booleans()


def unpacked(values):
    if values.dtype != torch.int32:
        return values.cpu()
    nibbles = values.cpu()[..., None] >> torch.arange(0, 32, 4) & 15
    return torch.where(nibbles > 7, nibbles - 16, nibbles).flatten(-2)


def assert_rounded(values, exact):
    limit = 7 if values.dtype == torch.int32 else 127
    assert values.dtype in (torch.int8, torch.int32) and unpacked(values).shape == exact.shape
    assert ((unpacked(values) - exact.nan_to_num().clamp(-limit - 1, limit)).abs() <= 0.5002).all()


def assert_by_token(values, scales, exact):
    expected = exact.abs().amax(-1) / (7 if values.dtype == torch.int32 else 127)
    torch.testing.assert_close(scales.cpu(), expected.float())
    assert_rounded(values, exact / expected[..., None])


def on_device(**options):
    return {name: each.npu() for name, each in options.items()}


@given(rows=ROWS, size=st.sampled_from([8, 136]), dtype=HALVES, strided=FLAG, groups=st.integers(0, 2), int4=FLAG)
def test_dynamic_quant(rows, size, dtype, strided, groups, int4):
    x, smooth = torch.randn(2, rows, size).to(dtype), torch.randn(2, size).to(dtype)
    x[:, :1] = 0
    options = [
        {},
        on_device(smooth_scales=smooth[0]),
        on_device(smooth_scales=smooth, group_index=torch.tensor([rows, 2 * rows]).int()),
    ][groups] | {"dst_type": torch.quint4x2 if int4 else None}
    exact = x.double() * [1, smooth[0], smooth[:, None]][groups]
    assert_by_token(*torch_npu.npu_dynamic_quant(device(x, strided), **options), exact)

    values, scales, offsets = torch_npu.npu_dynamic_quant_asymmetric(device(x, strided), **options)
    expected = (exact.amax(-1) - exact.amin(-1)) / (15 if int4 else 255)
    shift = (7 if int4 else 127) - (exact.amax(-1) / expected).nan_to_num()
    torch.testing.assert_close([scales.cpu(), offsets.cpu()], [expected.float(), shift.float()], atol=1e-4, rtol=1e-5)
    assert_rounded(values, (exact / expected[..., None]).nan_to_num() + shift[..., None])


def test_dynamic_quant_by_channel_and_by_tensor():
    x = torch.randn(2, 5, 6).half()
    values, scales = torch_npu.npu_dynamic_quant(x.npu(), quant_mode="perchannel")
    assert_by_token(values.mT, scales, x.double().mT)
    values, scales = torch_npu.npu_dynamic_quant(x.npu(), quant_mode="pertensor")
    assert_by_token(values.view(1, -1), scales, x.double().view(1, -1))


@given(dtype=FLOATS, axis=st.integers(-2, 1), divide=FLAG, other=FLAG)
def test_quantize(dtype, axis, divide, other):
    x, scales, zeros = 40 * torch.randn(8, 8, 8).to(dtype), 2.0 ** torch.arange(-5, 3), torch.arange(-4, 4).int()
    kind, low, high = (torch.qint8, -128, 127) if other else (torch.quint8, 0, 255) if divide else (torch.int32, -8, 7)
    actual = torch_npu.npu_quantize(x.npu(), scales.npu(), zeros.npu(), kind, axis, divide)
    axis = axis if divide or axis == -2 else -1
    moved = x.double().movedim(axis, -1)
    expected = ((moved / scales if divide else moved * scales) + zeros).round().clamp(low, high).movedim(-1, axis)
    assert unpacked(actual).tolist() == expected.tolist()


def test_int4_is_packed_and_restored():
    weight, scale, offset = torch.randint(-8, 8, (3, 16)).int(), torch.randn(16), torch.randn(16)
    packed = torch_npu.npu_convert_weight_to_int4pack(weight.npu())
    assert unpacked(packed).tolist() == weight.tolist()
    for stored in (packed, weight.char().npu()):
        restored = torch_npu.npu_anti_quant(stored, scale.npu(), offset=offset.npu(), dst_dtype=torch.bfloat16)
        assert_accurate(restored, (weight.double() + offset) * scale)


def test_a_packed_scale_has_the_mantissa_of_float16():
    scale = torch.cat([torch.rand(99) + 1, 1 + torch.tensor([1, 3]) / 2048])
    cut, rounded = (torch_npu.npu_trans_quant_param(scale.npu(), round_mode=mode).cpu() for mode in (0, 1))
    assert torch.equal(cut.int().view(torch.float32), (scale * 1024).floor() / 1024)
    assert torch.equal(rounded.int().view(torch.float32), scale.half().float())
    packed = torch_npu.npu_trans_quant_param(-torch.ones(1).npu(), torch.tensor([-3.0, 300]).npu())
    assert packed.tolist() == [0xBF800000 | 1 << 46 | offset << 37 for offset in (512 - 3, 255)]


@given(tall=st.sampled_from([1, 2]), cap=st.sampled_from([0, 64]), dtype=HALVES)
def test_dynamic_block_quant(tall, cap, dtype):
    x = torch.randn(2, 3, 130).to(dtype)
    values, scales = torch_npu.npu_dynamic_block_quant(x.npu(), row_block_size=tall, min_scale=cap)
    expected = functional.max_pool2d(x.double().abs(), (tall, 128), ceil_mode=True) / 127
    expected = expected.clamp(max=1 / cap) if cap else expected
    assert_accurate(scales, expected)
    assert_rounded(values, x / expected[:, torch.arange(3) // tall][..., torch.arange(130) // 128])


def test_kronecker_quant():
    x, left, right = (torch.randint(-3, 4, shape).half() for shape in ((5, 3, 16), (3, 3), (16, 16)))
    values, scales = torch_npu.npu_kronecker_quant(x.npu(), left.npu(), right.npu(), 0.8)
    exact = left.double() @ x.double() @ right.double()
    assert_accurate(scales, exact.abs().amax((1, 2)) * 0.8 / 7)
    assert_rounded(values, exact / scales.cpu()[:, None, None])


@given(dtype=HALVES, divide=FLAG, second=FLAG)
def test_norms(dtype, divide, second):
    (x1, x2), (gamma, beta, smooth) = torch.randn(2, 2, 3, 16).to(dtype), torch.randn(3, 16).to(dtype)
    scales, zeros, sides = torch.rand(16) + 0.1, torch.randint(-9, 9, (16,)).int(), (x1.npu(), x2.npu(), gamma.npu())
    normed = functional.rms_norm(x1.double() + x2, [16], gamma.double(), 1e-6) + beta
    y1, y2, total = torch_npu.npu_add_rms_norm_quant(
        *sides, scales.npu(), zeros.npu(), beta.npu(), scales.npu() if second else None, div_mode=divide
    )
    assert torch.equal(total.cpu(), x1 + x2)
    assert_rounded(y1, normed * scales ** (-1 if divide else 1) + zeros)
    assert_rounded(y2, normed * scales ** (-1 if divide else 1) * second)

    y1, y2, total, scale1, scale2 = torch_npu.npu_add_rms_norm_dynamic_quant(
        *sides, beta=beta.npu(), smooth_scale2=smooth.npu() if second else None, output_mask=[True, second]
    )
    assert torch.equal(total.cpu(), x1 + x2)
    assert_by_token(y1, scale1, normed)
    if second:
        assert_by_token(y2, scale2, normed * smooth)
    else:
        assert y2.shape == scale2.shape == (0,)

    alone = torch_npu.npu_rms_norm_quant(*map(device, (x1, gamma, beta, 9 * smooth[:1], zeros[:1].char())))
    normed = functional.rms_norm(x1.double(), [16], gamma.double(), 1e-6) + beta
    assert_rounded(alone, normed * (9 * smooth[:1]) + zeros[0])


@given(counts=st.lists(st.integers(0, 4), min_size=1, max_size=3), left=FLAG, clamped=FLAG, spare=st.integers(0, 2))
def test_dequant_swiglu_quant(counts, left, clamped, spare):
    owner, rows = torch.repeat_interleave(torch.tensor(counts)), sum(counts)
    x, per_token = torch.randint(-20, 20, (rows + spare, 16)).int(), torch.rand(rows + spare, 1)
    scale, smooth = torch.randn(len(counts), 16), torch.randn(len(counts), 8)
    options = on_device(
        weight_scale=scale, activation_scale=per_token, quant_scale=smooth, group_index=torch.tensor(counts)
    )
    values, scales = torch_npu.npu_dequant_swiglu_quant(
        x.npu(), **options, activate_left=left, quant_mode=1, swiglu_mode=clamped, clamp_limit=5.0
    )
    z = x[:rows].double() * scale[owner] * per_token[:rows]
    if clamped:
        gate = z[:, ::2].clamp(max=5)
        exact = gate * (1.702 * gate).sigmoid() * (z[:, 1::2].clamp(-5, 5) + 1)
    else:
        exact = functional.silu(z[:, :8]) * z[:, 8:] if left else functional.silu(z[:, 8:]) * z[:, :8]
    assert_by_token(values[:rows], scales[:rows], exact * smooth[owner])


def test_swiglu_with_given_scales():
    x, (scale, offset), bias = torch.randint(-4, 4, (4, 16)), torch.rand(2, 2, 8) + 0.5, torch.arange(16).int()
    options = on_device(weight_scale=torch.ones(16) / 2, bias=bias, quant_scale=scale[0], quant_offset=offset[0])
    z = (x + bias).double() / 2
    values, _ = torch_npu.npu_dequant_swiglu_quant(x.int().npu(), **options)
    assert_rounded(values, functional.silu(z[:, 8:]) * z[:, :8] / scale[0] + offset[0])
    options = on_device(smooth_scales=scale, offsets=offset, group_index=torch.tensor([1, 4]).int())
    exact = functional.silu(z[:, 8:]) * z[:, :8] * scale[[0, 1, 1, 1]]
    assert_rounded(torch_npu.npu_swiglu_quant(z.half().npu(), **options)[0], exact + offset[[0, 1, 1, 1]])
    values, factors = torch_npu.npu_swiglu_quant(z.half().npu(), **options, quant_mode=1)
    assert_by_token(values, 1 / factors, exact)


@pytest.mark.parametrize("cast", [torch_npu.npu_dtype_cast, torch_npu._npu_dtype_cast])
@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16, torch.float32])
def test_dtype_cast(cast, dtype, watch):
    x = torch.randn(4).npu().requires_grad_()
    result = cast(x, dtype)
    torch.testing.assert_close(result.cpu(), x.cpu().to(dtype), atol=0, rtol=0)
    result.backward(result)
    assert torch.equal(x.grad.cpu(), result.cpu().float()) and not cast(x, torch.int32).requires_grad


def test_formats_are_kept_in_copies(monkeypatch):
    monkeypatch.setattr(torch.npu.config, "allow_internal_format", True)
    empty = torch_npu.empty_with_format((2, 17), dtype=torch.float16, device="npu", acl_format=29)
    x, file = torch_npu.npu_format_cast(torch.ones(2, 17).half().npu(), empty), io.BytesIO()
    torch.save(x, file)
    copies = [copy.deepcopy(x), torch.load(io.BytesIO(file.getvalue())), torch_npu.npu_format_cast_(empty, x + 0)]
    for each in copies:
        assert torch.equal(each, x) and str(torch_npu.get_npu_format(each)) == "FRACTAL_NZ"
    assert torch.equal(torch.load(io.BytesIO(file.getvalue()), map_location="cpu"), x.cpu())
    assert [torch_npu.get_storage_size(each) for each in (x, torch_npu.npu_format_cast(x, -1))] == [16 * 32, 2 * 17]


@pytest.mark.parametrize(
    "call",
    [
        lambda x: torch_npu.npu_dynamic_quant(x, dst_type=torch.quint4x2),
        lambda x: torch_npu.npu_dynamic_quant(x[0]),
        lambda x: torch_npu.npu_dynamic_quant(x.float()),
        lambda x: torch_npu.npu_dynamic_quant(x, smooth_scales=x[:1], group_index=torch.tensor([2]).int().npu()),
        lambda x: torch_npu.npu_dynamic_quant(x, dst_type=torch.float8_e5m2),
        lambda x: torch_npu.npu_format_cast(x, 2, input_dtype=torch_npu.float4_e2m1fn_x2),
        lambda x: torch_npu.npu_dequant_swiglu_quant(x.int()),
        lambda x: torch_npu.npu_transpose_batchmatmul(x[None], x.T[None], perm_y=[0, 1, 2]),
        lambda x: torch_npu.npu_grouped_matmul([x], [x.T[None]], group_list=torch.tensor([3]).npu(), split_item=2),
    ],
)
def test_bad_arguments_raise(call):
    with pytest.raises(RuntimeError, match=r"\[(npu::)?npu_"):
        call(torch.ones(3, 4).half().npu())
