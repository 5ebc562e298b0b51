"""Norms, rotary embedding and activations."""

import pytest
import torch
from hypothesis import strategies as st
from torch.nn import functional

import torch_npu
from reference import FLOATS, assert_accurate, check_with_gradients, device, given

ROWS = st.sampled_from([0, 1, 3, 50])
EVEN = st.sampled_from([2, 14, 64, 130, 4098])
FLAG = st.booleans()


def randn(dtype, *shapes):
    return [torch.randn(shape).to(dtype) for shape in shapes]


def rms(x, gamma):
    return functional.rms_norm(x, gamma.shape, gamma, 1e-5)


@given(rows=ROWS, size=EVEN, dtype=FLOATS, strided=FLAG, two=FLAG)
def test_rms_norms(rows, size, dtype, strided, two):
    x, other, gamma = randn(dtype, (rows, 3, size), (rows, 3, size), (3, size) if two else (size,))
    check_with_gradients(lambda *a: torch_npu.npu_rms_norm(*a, 1e-5)[0], rms, [x, gamma], strided)
    check_with_gradients(
        lambda *a: torch_npu.npu_gemma_rms_norm(*a, 1e-5)[0], lambda x, g: rms(x, 1 + g), [x, gamma], strided
    )
    check_with_gradients(
        lambda *a: torch.stack(torch_npu.npu_add_rms_norm(*a, 1e-5)[::2]),
        lambda a, b, g: torch.stack([rms(a + b, g), a + b]),
        [x, other, gamma],
        strided,
    )
    output, rstd = torch_npu.npu_rms_norm(x.npu(), gamma.float().npu())
    assert (output.dtype, rstd.dtype) == (dtype, torch.float32)
    assert_accurate(rstd, (x.double().square().mean((1, 2) if two else 2, True) + 1e-6).rsqrt())


@given(rows=ROWS, size=EVEN, dtype=FLOATS, strided=FLAG)
def test_layer_norm(rows, size, dtype, strided):
    def norm(x, weight, bias):
        return functional.layer_norm(x, [size], weight, bias)

    tensors = randn(dtype, (rows, size), size, size)
    assert_accurate(
        norm(*(device(each, strided) for each in tensors)), norm(*(each.double() for each in tensors)), norm(*tensors)
    )


def rotate(x, cos, sin, mode="half"):
    half = x.shape[-1] // 2
    partners = [i ^ 1 if mode == "interleave" else (i + half) % (2 * half) for i in range(2 * half)]
    signs = torch.tensor([-1 if partner > i else 1 for i, partner in enumerate(partners)])
    return x * cos + x[..., partners] * signs * sin


@given(rows=ROWS, size=EVEN, dtype=FLOATS, strided=FLAG, mode=st.sampled_from(["half", "interleave"]))
def test_rotary(rows, size, dtype, strided, mode):
    tensors = x, cos, sin = randn(dtype, (2, rows, 3, size), (1, rows, 1, size), (1, rows, 1, size))
    check_with_gradients(lambda *a: torch_npu.npu_rotary_mul(*a, mode), lambda *a: rotate(*a, mode), tensors, strided)
    wide = [each.double() for each in tensors]
    query, key = device(x, strided), device(x[:, :, :1], strided)
    returned = torch_npu.npu_apply_rotary_pos_emb(query, key, cos.npu(), sin.npu(), rotary_mode=mode)
    for actual in (query, key, *returned):
        assert_accurate(actual, rotate(*wide, mode)[:, :, : actual.shape[2]])
    reordered = torch.cat([wide[0][..., ::2], wide[0][..., 1::2]], -1)
    given = tensors if dtype == torch.float32 else [device(each, strided) for each in tensors]  # the NPU takes halves
    assert_accurate(torch_npu.npu_interleave_rope(*given), rotate(reordered, *wide[1:]))


def test_rotary_with_a_matrix():
    matrix = torch.eye(8)[torch.randperm(8)]
    tensors = randn(torch.float32, (3, 8), (3, 8), (1, 8))
    check_with_gradients(
        lambda *a: torch_npu.npu_rotary_mul(*a, rotate=matrix.npu()),
        lambda x, c, s: x * c + x @ matrix.to(x.dtype) * s,
        tensors,
    )


def test_rotary_in_place_is_a_write_to_the_race_check(watch):
    query, key, table = (torch.ones(1, 2, 1, 64).npu() for _ in range(3))
    torch_npu.npu_apply_rotary_pos_emb(query, key, table, table)
    with torch.npu.stream(torch.npu.Stream()):
        key.sum()
    torch.npu.synchronize()
    assert [race["kind"] for race in watch.findings().races] == ["read-after-write"]


@given(rows=ROWS, size=EVEN, dtype=FLOATS, strided=FLAG, dim=st.sampled_from([0, -1]), tanh=FLAG, left=FLAG)
def test_activations(rows, size, dtype, strided, dim, tanh, left):
    x, kind = [3 * randn(dtype, (4, rows, size))[0]], "tanh" if tanh else "none"

    def geglu(x):
        value, gate = x.chunk(2, dim)[:: -1 if left else 1]
        return value * functional.gelu(gate, approximate=kind)

    for fused, plain in [
        (lambda x: torch_npu.npu_swiglu(x, dim), lambda x: functional.silu(x.chunk(2, dim)[0]) * x.chunk(2, dim)[1]),
        (lambda x: torch_npu.npu_geglu(x, dim, int(tanh), left)[0], geglu),
        (lambda x: torch_npu.npu_gelu(x, approximate=kind), lambda x: functional.gelu(x, approximate=kind)),
        (torch_npu.npu_fast_gelu, lambda x: x * torch.sigmoid(1.702 * x)),
    ]:
        check_with_gradients(fused, plain, x, strided)


def test_what_diffusers_calls_works_on_the_cpu(watch):
    x = torch.randn(3, 8, requires_grad=True)
    torch.testing.assert_close(torch_npu.npu_rms_norm(x, None, epsilon=1e-5)[0], functional.rms_norm(x, [8], eps=1e-5))
    output, activated = torch_npu.npu_geglu(x, dim=-1, approximate=1)
    torch.testing.assert_close(activated, functional.gelu(x[:, 4:], approximate="tanh"))
    output.sum().backward()
    torch.testing.assert_close(x.grad[:, :4], activated)
    assert watch.ops() == {}


@pytest.mark.parametrize(
    "call",
    [
        lambda x: torch_npu.npu_rms_norm(x, x[0, :3]),
        lambda x: torch_npu.npu_rotary_mul(x, x[:, :2], x),
        lambda x: torch_npu.npu_rotary_mul(x, x[:2], x),
        lambda x: torch_npu.npu_swiglu(x, 0),
        lambda x: torch_npu.npu_gelu(x.long()),
    ],
)
def test_bad_arguments_raise(call):
    with pytest.raises(RuntimeError, match=r"\[(npu::)?npu_"):
        call(torch.ones(3, 4).npu())
