"""Each operator against PyTorch, or against arithmetic on fractions."""

import math
import operator
import struct
from fractions import Fraction

import pytest
import torch
import torch.nn.functional as F

import pypto
from pypto import DT_BF16, DT_FP16, DT_FP32, DT_INT8, DT_INT32, CastMode, SaturationMode, experimental
from tile_support import traced

generator = torch.Generator().manual_seed(0)


def normal(*shape):
    return torch.randn(*shape, generator=generator)


def whole(low, high, *shape, dtype=torch.int32):
    return torch.randint(low, high, shape, generator=generator).to(dtype)


X, Y, CUBE = normal(5, 37), normal(5, 37), normal(3, 4, 8)
INTS, DIVISORS = whole(-99, 99, 5, 37), whole(1, 9, 5, 37) * (whole(0, 2, 5, 37) * 2 - 1)


def check(ours, theirs, *inputs, **tolerances):
    expected = theirs(*(each.clone() for each in inputs))
    expected = list(expected) if isinstance(expected, tuple) else [expected]
    torch.testing.assert_close(
        traced(ours, [each.clone() for each in inputs], expected), expected, equal_nan=True, **tolerances
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_functions_of_one_float(dtype):
    special = torch.tensor([0, -0.0, 0.5, 1.5, 2.5, -2.5, 88.5, 100, -200, math.inf, -math.inf, math.nan])
    x = torch.cat([special, normal(101) * 2]).to(dtype)
    names = """abs acos acosh asin asinh atan atanh ceil cos cosh erf erfc exp exp2 expm1 floor isfinite isnan log log10
    log1p log2 logical_not neg reciprocal relu round rsqrt sigmoid signbit sin sinh sqrt tan tanh trunc"""
    for name in names.split():
        check(getattr(pypto, name), getattr(torch, name), x)
    check(pypto.sign, torch.sign, x[:-1].nan_to_num())
    check(pypto.cbrt, lambda x: (x.double().abs() ** (1 / 3) * x.sign()).to(dtype), x[12:])


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_functions_of_two_floats_broadcast(dtype):
    names = "add sub mul div maximum minimum atan2 hypot copysign fmod remainder pow eq ne lt le gt ge logical_and"
    for name in names.split():
        for other in (Y, Y[:1], Y[:, :1], Y[0], X):
            check(getattr(pypto, name), getattr(torch, name), X.to(dtype), other.to(dtype))


def test_functions_of_integers():
    for name in [
        "add",
        "sub",
        "mul",
        "div",
        "maximum",
        "minimum",
        "fmod",
        "remainder",
        "gcd",
        "bitwise_and",
        "bitwise_or",
        "bitwise_xor",
    ]:
        check(getattr(pypto, name), getattr(torch, name), INTS, DIVISORS)
    for name in ("bitwise_left_shift", "bitwise_right_shift", "pow"):
        check(getattr(pypto, name), getattr(torch, name), INTS, DIVISORS.abs())
    check(pypto.floor_div, torch.floor_divide, INTS, DIVISORS)
    check(pypto.ceil_div, lambda a, b: (a / b).ceil().int(), INTS, DIVISORS)
    check(pypto.bitwise_not, torch.bitwise_not, INTS)
    check(lambda a: a * 1000 + 7, lambda a: a * 1000 + 7, INTS.short())  # which wraps


def test_python_operators_with_scalars_on_either_side():
    for function in (
        operator.add,
        operator.sub,
        operator.mul,
        operator.truediv,
        operator.mod,
        operator.floordiv,
        operator.gt,
    ):
        for expression in (lambda x, f=function: f(x, 0.75), lambda x, f=function: f(2, x)):
            check(expression, expression, X)
    check(lambda x: -(x**2), lambda x: -(x**2), X)


def test_every_step_rounds_to_its_type():
    for dtype in (torch.float16, torch.bfloat16):
        check(
            lambda x, y: (x * y + x) * y - x, lambda x, y: (x * y + x) * y - x, X.to(dtype), Y.to(dtype), rtol=0, atol=0
        )


ROWS, PLACES = whole(0, 5, 7), torch.stack([torch.randperm(37, generator=generator)[:4] for _ in range(5)])
SHARED = {
    "sum": lambda m, x: (m.sum(x, 0), m.sum(x, 1, True), m.sum(x, -1)),
    "prod": lambda m, x: (m.prod(x, 0), m.prod(x, -1, True)),
    "extremes": lambda m, x: (m.amax(x, 0), m.amin(x, 1), m.amax(x, 2, True), m.amin(x, -1)),
    "scans": lambda m, x: (m.cumsum(x, 1), m.cumprod(x, -1)),
    "softmax": lambda m, x: (m.softmax(x, -1), m.softmax(x, 0)),
    "var": lambda m, x: (m.var(x, -1), m.var(x, [0, 2], correction=0, keepdim=True)),
    "layouts": lambda m, x: (m.transpose(x, 0, 2), m.permute(x, [1, 2, 0]), m.reshape(x, [-1, 6]), m.unsqueeze(x, -2)),
    "concat": lambda m, x: (
        m.concat([x, x * 2], 0),
        m.concat([x[:, 1:], m.clone(x)], 1),
        m.concat([x, x[..., :3]], -1),
    ),
    "triangles": lambda m, x: (m.tril(x, 1), m.triu(x, -1)),
    "clip": lambda m, x: (m.clip(x, -0.5, 0.25), m.clip(x, max=x[0]), m.round(x, decimals=2)),
    "where": lambda m, x: (m.where(x > 0, x, x * x), m.where(x < 0, 1.0, x), m.where(x < 0, 1.0, 2.0)),
    "slices": lambda m, x: (x[1], x[:, -1], x[1:3, ..., 2:-1], x[-1, 2:], x[:2]),
    "makers": lambda m, x: (m.zeros(2, 3), m.ones([4]), m.arange(0.5, 3, 0.25)),
}


@pytest.mark.parametrize("name", SHARED)
def test_operators_that_are_spelled_as_in_torch(name):
    check(lambda x: SHARED[name](pypto, x), lambda x: SHARED[name](torch, x), CUBE)


def pairs(values, indices):
    return torch.stack([values, indices.int().view(torch.float32)], -1).flatten(-2)


def sorted_runs(x, run):
    values, order = x.unflatten(-1, (-1, run)).sort(descending=True)
    return pairs(values.flatten(-2), (order + torch.arange(0, x.shape[-1], run)[:, None]).flatten(-2))


def paged_rows(cache, tokens, table):
    return cache[(table[0, tokens[0] // 4] * 4 + tokens[0] % 4).long()]


PAGED = normal(16, 8), whole(0, 12, 1, 9), torch.tensor([[2, 0, 3]], dtype=torch.int32)
CASES = {
    "topk": (
        lambda x: pypto.topk(x, 5, largest=False),
        lambda x: (x.topk(5, largest=False)[0], x.topk(5, largest=False)[1].int()),
        X,
    ),
    "argsort": (lambda x: pypto.argsort(x, 0, True), lambda x: x.argsort(0, True).int(), X),
    "argmax": (lambda x: (x.argmax(1), x.argmin(0, True)), lambda x: (x.argmax(1).int(), x.argmin(0, True).int()), X),
    "integer reductions": (
        lambda x: (x.sum(0), x.amax(1), x.cumsum(1)),
        lambda x: (x.sum(0).int(), x.amax(1), x.cumsum(1)),
        INTS,
    ),
    "gather": (lambda x, i: (pypto.gather(x, 1, i), x[1:i]), lambda x, i: (x.gather(1, i),) * 2, X, PLACES),
    "index_select": (lambda x, i: pypto.index_select(x, 0, i), lambda x, i: x[i.long()], X, ROWS),
    "scatter": (
        lambda x, i, y: (x.scatter(1, i, y), x.scatter(1, i, 2.0), x + 0),
        lambda x, i, y: (x.scatter(1, i, y), x.scatter(1, i, 2.0), x),
        X,
        PLACES,
        Y,
    ),
    "scatter add": (
        lambda x, i, y: pypto.scatter_(x, 1, i, y, reduce="add"),
        lambda x, i, y: x.scatter_add(1, i, y),
        X,
        PLACES,
        Y,
    ),
    "scatter_update": (
        lambda x, i, y: pypto.scatter_update(x, -2, i, y),
        lambda x, i, y: x.index_copy(0, i.flatten(), y),
        normal(9, 8),
        torch.tensor([[7, 0], [3, 4]]),
        normal(4, 8),
    ),
    "scatter_update of blocks": (
        lambda x, i, y: pypto.scatter_update(x, -2, i, y),
        lambda x, i, y: x.flatten(0, 1).index_copy(0, i.flatten(), y.flatten(0, 1)).view_as(x),
        normal(3, 3, 1, 8),
        torch.tensor([[7, 0], [3, 4]]),
        normal(2, 2, 1, 8),
    ),
    "index_add": (
        lambda x, i, y: (x.index_add(0, i, y, alpha=2), pypto.index_add_ub(x, 0, i, y), x.index_add__ub(0, i, y)),
        lambda x, i, y: (x.index_add(0, i, y, alpha=2), *[x.index_add(0, i, y)] * 2),
        X,
        ROWS,
        normal(7, 37),
    ),
    "index_put_": (
        lambda x, i, y: x.index_put_((i,), y, True),
        lambda x, i, y: x.index_put_((i,), y, True),
        X,
        ROWS,
        normal(7, 37),
    ),
    "one_hot": (
        lambda i: pypto.set_vec_tile_shapes(8, 6) or pypto.one_hot(i, 6),
        lambda i: F.one_hot(i.long(), 6),
        ROWS,
    ),
    "expand_clone": (lambda x: pypto.expand_clone(x, [5, 9]), lambda x: x.expand(5, 9), X[:, :1]),
    "full": (
        lambda: (pypto.full([2, 3], 7, DT_INT32), pypto.arange(2, 9, 3)),
        lambda: (torch.full([2, 3], 7).int(), torch.arange(2, 9, 3).int()),
    ),
    "pad": (lambda x: pypto.pad(x, [0, 3, 1, 2], value=-1.0), lambda x: F.pad(x, [0, 3, 1, 2], value=-1.0), X),
    "fillpad": (
        lambda x: pypto.fillpad(pypto.view(x, [8, 40], [0, 0]), value=2),
        lambda x: F.pad(x, [0, 3, 0, 3], value=2),
        X,
    ),
    "rms_norm": (
        pypto.rms_norm,
        lambda x, w: F.rms_norm(x.float(), [37], w.float(), 1e-6).half(),
        X.half(),
        Y[0].half(),
    ),
    "leaky": (
        lambda x, w: (pypto.lrelu(x, 0.2), pypto.prelu(x, w)),
        lambda x, w: (F.leaky_relu(x, 0.2), F.prelu(x, w)),
        CUBE,
        normal(4),
    ),
    "axpy_": (lambda y, x: pypto.axpy_(y, x, 3.0), lambda y, x: y + 3 * x, X, Y),
    "expand_exp_dif": (pypto.expand_exp_dif, lambda x, y: (x - y).exp(), X, Y[:, :1]),
    "gathermask": (lambda x: (x.gathermask(2), x.gathermask(5)), lambda x: (x[..., 1::2], x[..., 2::4]), CUBE),
    "interleave": (pypto.interleave, lambda x, y: torch.stack([x, y], -1).flatten(-2).chunk(2, -1), X, Y),
    "deinterleave": (pypto.deinterleave, lambda x: (x[..., ::2], x[..., 1::2]), CUBE),
    "bytes": (
        lambda x: (pypto.view(x, dtype=DT_FP16), x.pack(), x.pack().unpack(DT_INT32)),
        lambda x: (x.view(torch.half), x.flatten().view(torch.uint8), x.flatten().view(torch.int32)),
        X,
    ),
    "sort32": (
        lambda x: (x.sort32(), x.sort32().mrgsort(32)),
        lambda x: (sorted_runs(x, 32), sorted_runs(x, 256)),
        normal(2, 256),
    ),
    "quantize": (
        lambda x, s: pypto.quantize(x, s, DT_INT8, -1),
        lambda x, s: (x * s[:, None]).round().clamp(-128, 127).char(),
        X,
        normal(5) * 99,
    ),
    "dequantize": (
        lambda x, s, z: pypto.dequantize(x, s, DT_FP32, -2, z),
        lambda x, s, z: (x - z) * s,
        INTS.char(),
        X[0],
        Y[0],
    ),
    "pages": (
        lambda *given: (experimental.gather_in_ub(*given, 4, -2), experimental.gather_in_l1(*given, 4, 6, True, False)),
        lambda *given: (paged_rows(*given), paged_rows(*given)[:, :6]),
        *PAGED,
    ),
    "ScalarDivS": (lambda x: pypto.pypto_impl.ScalarDivS(x, pypto.Element(DT_FP32, 3.0), True), lambda x: 3 / x, X),
    "transposed_batchmatmul": (
        lambda a, b: experimental.transposed_batchmatmul(a, b, DT_FP32),
        lambda a, b: torch.einsum("mbk,bkn->mbn", a, b),
        CUBE,
        normal(4, 8, 5),
    ),
    "conv": (
        lambda x, w, b: pypto.conv(
            x, w, DT_FP32, [2, 1], [1, 1, 0, 0], [1, 2], groups=2, extend_params={"bias_tensor": b}
        ),
        lambda x, w, b: F.conv2d(x, w, b, (2, 1), (1, 0), (1, 2), 2),
        normal(2, 4, 9, 9),
        normal(6, 2, 3, 3),
        normal(6),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_other_operators(name):
    check(*CASES[name])


def test_online_softmax_of_two_blocks_is_the_softmax_of_both():
    def blocks(scores):
        (p, *first), (q, *second) = (experimental.online_softmax(half, 0.5) for half in (scores[:2], scores[2:]))
        _, total, mixed = experimental.online_softmax_update(*first, p.cast(DT_FP32)[:1], *second, q.cast(DT_FP32)[:1])
        return mixed / total

    check(blocks, lambda scores: (scores / 2).softmax(0)[[0, 2]].sum(0, True), X, rtol=0.01, atol=0)


def test_random_numbers_follow_their_key_and_their_distribution():
    def draw(key):
        return traced(
            lambda: (pypto.uniform([9999], [key], [0, 0]), pypto.normal([9999], [key], [0, 0])),
            [],
            [torch.empty(9999)] * 2,
        )

    flat, bell = draw(0)
    assert flat[0] == (0x6627E8D5 & 0x7FFFFF) / 2**23  # Philox's published answer for zeros
    torch.testing.assert_close(
        [flat.mean(), bell.mean(), bell.std()], list(torch.tensor([0.5, 0, 1])), atol=0.03, rtol=0
    )
    assert not torch.equal(flat, draw(1)[0])


@pytest.mark.parametrize("a_trans", [False, True])
@pytest.mark.parametrize("b_trans", [False, True])
def test_matmul_in_every_type_with_broadcast_batches(a_trans, b_trans):
    for dtype, result, name in [
        (torch.float32, torch.float32, DT_FP32),
        (torch.half, torch.half, DT_FP16),
        (torch.bfloat16, torch.float32, DT_FP32),
        (torch.int8, torch.int32, DT_INT32),
    ]:
        for left, right in [((), ()), ((2, 1), (1, 3))]:
            a, b = whole(-9, 9, *left, 19, 70, dtype=dtype), whole(-9, 9, *right, 70, 33, dtype=dtype)
            expected = (a.double() @ b.double()).to(result)
            given = [a.mT if a_trans else a, b.mT if b_trans else b]
            (found,) = traced(
                lambda a, b, name=name: pypto.matmul(a, b, name, a_trans=a_trans, b_trans=b_trans), given, [expected]
            )
            assert torch.equal(found, expected)


def test_matmul_applies_bias_relu_and_scales_of_ten_bits():
    a, b, bias = whole(-9, 9, 7, 40, dtype=torch.int8), whole(-9, 9, 40, 32, dtype=torch.int8), whole(-99, 99, 1, 32)
    scales = normal(1, 32).abs()
    words = scales.view(torch.int32).long() | (1 << 46)
    cut = (scales.view(torch.int32) >> 13 << 13).view(torch.float32)
    product = (a.int() @ b.int() + bias).relu()

    def multiply(a, b, bias, words):
        extras = {"bias_tensor": bias, "relu_type": pypto.ReLuType.RELU}
        return (
            pypto.matmul(a, b, DT_INT32, extend_params=extras),
            pypto.matmul(a, b, DT_FP16, extend_params={**extras, "scale_tensor": words}),
            pypto.matmul(a, b, DT_INT8, extend_params={**extras, "scale": float(scales[0, 0])}),
        )

    expected = product, (product * cut).half(), (product * cut[0, 0]).round().clamp(max=127).char()
    check(multiply, lambda *_: expected, a, b, bias, words, rtol=0, atol=0)


def rounded(value, mode):
    low = math.floor(value)
    return {
        CastMode.CAST_RINT: round(value),
        CastMode.CAST_ROUND: int(math.copysign(math.floor(abs(value) + Fraction(1, 2)), value)),
        CastMode.CAST_FLOOR: low,
        CastMode.CAST_CEIL: math.ceil(value),
        CastMode.CAST_TRUNC: math.trunc(value),
        CastMode.CAST_ODD: low if low == value or low % 2 else low + 1,
    }[mode]


@pytest.mark.parametrize("mode", list(CastMode))
def test_cast_modes(mode):
    halves = torch.arange(-9, 10) / 2
    x = torch.cat([halves, normal(200) * 50, 1 + halves / 1024, 1 + halves / 128, torch.tensor([3e-8, -1e-7])])
    exact = [Fraction(value) for value in x.tolist()]
    to_integer = CastMode.CAST_TRUNC if mode in (CastMode.CAST_NONE, CastMode.CAST_ODD) else mode
    expected = [torch.tensor([rounded(value, to_integer) for value in exact], dtype=torch.int32)]
    for dtype, bits, lowest in ((torch.half, 10, -14), (torch.bfloat16, 7, -126)):
        own = CastMode.CAST_RINT if not mode or (mode is CastMode.CAST_ODD and bits == 7) else mode
        units = [Fraction(2) ** (max(math.frexp(value)[1] - 1, lowest) - bits) for value in exact]
        expected.append(
            torch.tensor(
                [float(rounded(value / unit, own) * unit) for value, unit in zip(exact, units, strict=True)]
            ).to(dtype)
        )
    check(
        lambda x: tuple(pypto.cast(x, to, mode) for to in (DT_INT32, DT_FP16, DT_BF16)),
        lambda _: tuple(expected),
        x,
        rtol=0,
        atol=0,
    )


@pytest.mark.parametrize("mode", list(CastMode)[1:-1])
def test_cast_modes_from_integers_and_at_the_ends_of_a_range(mode):
    x = torch.cat([whole(-60000, 60000, 99), torch.tensor([0, 2049, -2051, 4098]).int()])
    for source, dtype, bits in ((x, DT_FP16, 11), (x * 4099, DT_FP32, 24)):
        units = [2 ** max(0, value.bit_length() - bits) for value in source.tolist()]
        exact = [
            rounded(Fraction(value, unit), mode) * unit for value, unit in zip(source.tolist(), units, strict=True)
        ]
        expected = torch.tensor(exact).to(torch.half if bits == 11 else torch.float32)
        check(lambda x, to=dtype: pypto.cast(x, to, mode), lambda _, e=expected: e, source, rtol=0, atol=0)

    high = 65504 if mode in (CastMode.CAST_FLOOR, CastMode.CAST_TRUNC) else math.inf
    low = -65504 if mode in (CastMode.CAST_CEIL, CastMode.CAST_TRUNC) else -math.inf
    ends = torch.tensor([1e6, -1e6, math.inf, math.nan])
    check(lambda x: pypto.cast(x, DT_FP16, mode), lambda _: torch.tensor([high, low, math.inf, math.nan]).half(), ends)


def test_the_vector_functions_are_accurate_over_their_range():
    x = torch.cat([torch.logspace(-44, 38, 999), torch.linspace(0.01, 3, 999)])
    for name in ("log", "tanh", "floor", "ceil", "round"):
        function = getattr(torch, name)
        check(getattr(pypto, name), lambda x, f=function: f(x.double()).float(), torch.cat([x, -x]), rtol=3e-7, atol=0)


def test_peaks_and_ranks_of_unusual_values():
    x = normal(6, 101)
    x[0, 3], x[1, 100], x[2, :2], x[3], x[4, 7:9] = math.nan, math.nan, math.inf, -math.inf, torch.tensor([0, -0.0])
    x[2, 33] = -math.inf
    check(lambda x: x.amax(-1), lambda x: x.amax(-1), x)
    for largest in (False, True):
        for k in (2, 101):
            values, order = x.sort(descending=largest, stable=True)
            expected = values[:, :k], order[:, :k].int()
            check(lambda x, k=k, top=largest: x.topk(k, largest=top), lambda _, e=expected: e, x)
    check(lambda x: x.argsort(-1, True), lambda x: x.argsort(descending=True, stable=True).int(), INTS)


def test_cast_saturates_or_keeps_the_low_bits():
    x = torch.tensor([-300, -129, -3.7, 127, 128, 300], dtype=torch.half)
    check(lambda x: pypto.cast(x, DT_INT8, satmode=SaturationMode.ON), lambda x: x.clamp(-128, 127).char(), x)
    check(lambda x: pypto.cast(x, DT_INT8), lambda x: x.int().char(), x)


def test_int4_packs_two_to_a_byte():
    x = torch.tensor([1, -2, 7, -8], dtype=torch.half)
    expected = torch.tensor(struct.unpack("2b", bytes([0xE1, 0x87])), dtype=torch.int8)
    check(lambda x: pypto.view(pypto.cast(x, pypto.DT_INT4), dtype=DT_INT8), lambda _: expected, x)
    check(lambda x: pypto.cast(pypto.view(x, dtype=pypto.DT_INT4), DT_FP16), lambda _: x, expected)
