"""Norms, rotary embedding and activations."""

import pytest
import torch
from hypothesis import strategies as st
from torch.nn import functional

import torch_npu
from reference import FLOATS, assert_accurate, check_with_gradients, device, given

ROWS = st.sampled_from([0, 1, 3, 50])
EVEN = st.sampled_from([2, 14, 64, 130, 4098])
MODES = st.sampled_from(["half", "interleave"])
FLAG = st.booleans()


def randn(dtype, *shapes):
    return [torch.randn(shape).to(dtype) for shape in shapes]


def rms(x, gamma):
    return functional.rms_norm(x, gamma.shape, gamma, 1e-5)


@given(rows=ROWS, size=EVEN, dtype=FLOATS, strided=FLAG, two=FLAG)
def test_rms_norms(rows, size, dtype, strided, two):
    x, other, gamma = randn(dtype, (rows, 3, size), (rows, 3, size), (3, size) if two else (size,))
    check_with_gradients(lambda *a: torch_npu.npu_rms_norm(*a, 1e-5)[0], rms, [x, gamma], strided)
    given = [device(each, strided) for each in (x, other, gamma)]
    assert_accurate(torch_npu.npu_gemma_rms_norm(*given[::2], 1e-5)[0], rms(x.double(), 1 + gamma.double()))
    normed, _, total = torch_npu.npu_add_rms_norm(*given, 1e-5)
    assert torch.equal(total.cpu(), x + other)
    assert_accurate(normed, rms((x + other).double(), gamma.double()))
    if dtype != torch.float32:
        wide, *rest = torch_npu.npu_add_rms_norm_cast(*given, 1e-5)
        torch.testing.assert_close([wide, *rest[::2]], [normed.float(), normed, total], atol=0, rtol=0)
    output, rstd = torch_npu.npu_rms_norm(x.npu(), gamma.float().npu())
    assert (output.dtype, rstd.dtype) == (dtype, torch.float32)
    assert_accurate(rstd, (x.double().square().mean((1, 2) if two else 2, True) + 1e-6).rsqrt())


@given(rows=ROWS, size=EVEN, dtype=FLOATS, strided=FLAG)
def test_layer_norm(rows, size, dtype, strided):
    def norm(x, weight, bias):
        return functional.layer_norm(x, [size], weight, bias)

    tensors = randn(dtype, (rows, size), size, size)
    x, *parameters = (device(each, strided) for each in tensors)
    for actual in (norm(x, *parameters), torch_npu.npu_layer_norm_eval(x, [size], *parameters)):
        assert_accurate(actual, norm(*(each.double() for each in tensors)), norm(*tensors))
    check_with_gradients(
        lambda *a: torch.stack(torch_npu.npu_add_layer_norm(*a, additional_output=True)[::3]),
        lambda a, b, *rest: torch.stack([norm(a + b, *rest), a + b]),
        [*randn(dtype, (rows, size)), *tensors],
        strided,
        magnitude=4,
    )


def rotate(x, cos, sin, mode="half"):
    half = x.shape[-1] // 2
    partners = [i ^ 1 if mode == "interleave" else (i + half) % (2 * half) for i in range(2 * half)]
    signs = torch.tensor([-1 if partner > i else 1 for i, partner in enumerate(partners)])
    return x * cos + x[..., partners] * signs * sin


@given(rows=ROWS, size=st.sampled_from([2, 14, 64, 896]), dtype=FLOATS, strided=FLAG, mode=MODES)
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


def test_rotary_with_a_matrix_has_no_gradient(watch):
    matrix, (x, cos, sin) = torch.eye(8)[torch.randperm(8)], randn(torch.float32, (2, 3, 8), (2, 3, 8), (1, 1, 8))
    output = torch_npu.npu_rotary_mul(x.npu().requires_grad_(), cos.npu(), sin.npu(), rotate=matrix.npu())
    torch.testing.assert_close(output.cpu(), x * cos + x @ matrix * sin)
    output.sum().backward()
    assert [each.kind for each in watch.findings().shown] == ["no-gradient"]


def test_rotary_rounds_its_tables_to_the_input():
    x, tables = torch.randn(1, 9, 2, 64).bfloat16().npu(), torch.rand(2, 1, 9, 1, 64).npu()
    assert torch.equal(torch_npu.npu_rotary_mul(x, *tables), torch_npu.npu_rotary_mul(x, *tables.bfloat16()))


@given(
    rows=ROWS,
    head=st.sampled_from([16, 24]),
    dtype=FLOATS,
    mode=MODES,
    case=st.sampled_from(
        [
            ([0, 0, 0], "default", "0" * 8),
            ([2, 3, 3], "default", "0" * 8),
            ([2, 3, 3], "default", "00111222"),
            ([4, 3, 1], "interleave", "01201001"),
        ]
    ),
)
def test_mrope(rows, head, dtype, mode, case):
    sections, order, axes = case
    query, key, table = randn(dtype, (rows, 3 * head), (rows, head), (20, 16))
    positions = torch.randint(20, (3, rows))
    given = map(device, (positions if "1" in axes else positions[0], query, key, table))
    found = torch_npu.npu_mrope(*given, head, mrope_section=sections, rotary_mode=mode, cache_mode=order)
    pairs = [i // 2 if mode == "interleave" else i % 8 for i in range(16)]
    cos, sin = (torch.stack([table[positions[int(axes[i])], first + i] for i in pairs], 1)[:, None] for first in (0, 8))
    for actual, x in zip(found, (query, key), strict=True):
        exact = x.double().unflatten(1, (-1, head))
        exact[..., :16] = rotate(exact[..., :16], cos.double(), sin.double(), mode)
        assert_accurate(actual, exact.flatten(1))


@pytest.mark.parametrize(
    "call",
    [
        lambda x: torch_npu.npu_rotary_mul(x, x, x, "interleave"),
        lambda x: torch_npu.npu_apply_rotary_pos_emb(x, x.clone(), x[:, :, :1], x[:, :, :1], rotary_mode="interleave"),
        lambda x: torch_npu.npu_top_k_top_p(x.view(1, -1), k=x.new_full([1], 1025, dtype=torch.int32)),
    ],
)
def test_what_only_a_manual_forbids_is_a_warning(call, watch):
    call(torch.ones(2, 4, 4, 64).npu())
    assert [each.kind for each in watch.findings().shown] == ["unlisted-argument"]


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
        (torch_npu.fast_gelu, lambda x: x * torch.sigmoid(1.702 * x)),
        (torch_npu.npu_silu, functional.silu),
    ]:
        check_with_gradients(fused, plain, x, strided)
    gate, value = x[0].double().chunk(2, -1)
    assert_accurate(
        torch_npu.npu_gelu_mul(x[0].npu(), approximate=kind), functional.gelu(gate, approximate=kind) * value
    )


@given(dtype=FLOATS, dim=st.sampled_from([1, -1]), interleaved=FLAG, used=st.sampled_from([None, 0, 2]))
def test_clipped_swiglu(dtype, dim, interleaved, used):
    x, groups = 3 * randn(dtype, (5, 4, 6))[0], None if used is None else torch.tensor([used, 1])
    options = {"dim": dim, "alpha": 1.5, "limit": 2.0, "bias": 0.5, "interleaved": interleaved}
    actual = torch_npu.npu_clipped_swiglu(x.npu(), group_index=device(groups), **options)
    last = x.double().movedim(dim, -1)
    gate, value = (last[..., ::2], last[..., 1::2]) if interleaved else last.chunk(2, -1)
    exact = (gate.clamp(max=2) * (1.5 * gate.clamp(max=2)).sigmoid() * (value.clamp(-2, 2) + 0.5)).movedim(-1, dim)
    rows = slice(None if used is None else used + 1)
    assert_accurate(actual.flatten(0, dim - 1)[rows], exact.flatten(0, dim - 1)[rows])


@given(dtype=FLOATS, strided=FLAG, causal=FLAG, scale=st.sampled_from([1, 0.3]))
def test_scaled_masked_softmax(dtype, strided, causal, scale):
    mask = (torch.rand(2, 1, 32, 32) < 0.5) & ~torch.eye(32).bool()
    hidden = torch.ones(32, 32).triu(1).bool() if causal else mask
    check_with_gradients(
        lambda x: torch_npu.npu_scaled_masked_softmax(x, mask.npu(), scale, causal),
        lambda x: (x * scale).masked_fill(hidden, -torch.inf).softmax(-1),
        randn(dtype, (2, 3, 32, 32)),
        strided,
        magnitude=1,
    )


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
        lambda x: torch_npu.npu_rms_norm(x.half(), x[0].bfloat16()),
        lambda x: torch_npu.npu_rotary_mul(x[None], x[None, :, :2], x[None]),
        lambda x: torch_npu.npu_rotary_mul(x[None], x[None, :2], x[None]),
        lambda x: torch_npu.npu_rotary_mul(x[None], x, x),
        lambda x: torch_npu.npu_rotary_mul(*[x.new_ones(1, 1, 898)] * 3),
        lambda x: torch_npu.npu_mrope(x[:, 0].long() + 2, x, x, x, 4),
        lambda x: torch_npu.npu_swiglu(x, 0),
        lambda x: torch_npu.npu_gelu(x.long()),
    ],
)
def test_bad_arguments_raise(call):
    with pytest.raises(RuntimeError, match=r"\[(npu::)?npu_"):
        call(torch.ones(3, 4).npu())
