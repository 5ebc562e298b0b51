"""Operators on blocks with tails, on unusual types, and in the forms of earlier releases, against PyTorch."""

import math

import pytest
import torch
import torch.nn.functional as F

import pypto
from pypto import DT_BF16, DT_BOOL, DT_FP16, DT_FP32, DT_INT8, DT_INT32, TransMode, experimental
from pypto.error import KernelWarning, PyptoError
from pypto.pypto_impl import TileL0Info, TileL1Info
from tile.test_operators import CUBE, DIVISORS, INTS, PAGED, X, Y, check, normal, paged_rows, pairs, whole
from tile_support import launch


def in_blocks(function, inputs, like, block):
    """function() of each block of the inputs, stored at the block's offsets."""
    out = torch.zeros_like(like)
    *sources, target = tensors = [pypto.from_torch(each) for each in (*inputs, out)]
    rows, columns = inputs[0].shape
    with pypto.function("blocks", *tensors):
        for i in pypto.loop(math.ceil(rows / block[0])):
            for j in pypto.loop(math.ceil(columns / block[1])):
                pypto.set_vec_tile_shapes(4, 128)
                at = [i * block[0], j * block[1]]
                valid = [(rows - at[0]).min(block[0]), (columns - at[1]).min(block[1])]
                views = [pypto.view(each, block, at, valid_shape=valid) for each in sources]
                views[0].move(function(*views))
                pypto.assemble(views[0], at, target)
    pypto.runtime._device_run_once_data_from_host(*tensors)
    return out


def sorted_pairs(x, run):
    parts = [(x[:, at : at + run].sort(descending=True), at) for at in range(0, x.shape[1], run)]
    return torch.cat([pairs(values, order + at) for (values, order), at in parts], 1)


EACH = {
    "arithmetic": lambda m, x, y: m.sub(m.add(x, y, alpha=2), 0.5, alpha=3) / (y * y + 1),
    "functions": lambda m, x, y: m.sigmoid(x) + m.expm1(y) * m.hypot(x, y) + m.round(x, decimals=1),
    "choices": lambda m, x, y: m.where(m.logical_and(x > y, y), m.clip(x, -1.0, 0.5), m.copysign(x, y)),
    "masks": lambda m, x, y: m.logical_not(m.signbit(x * y)),
}
ALONG = {
    "softmax": lambda m, x: m.softmax(x, -1),
    "reductions": lambda m, x: m.sum(x, 1, True) + m.amax(x, 1, True) * m.prod(x, -1, True),
    "cumsum": lambda m, x: m.cumsum(x, 1),
    "topk": lambda m, x: m.topk(x, 5)[0],
}


@pytest.mark.parametrize("name", EACH)
def test_elementwise_operators_on_blocks_with_tails(name):
    expected = EACH[name](torch, X, Y)
    torch.testing.assert_close(in_blocks(lambda x, y: EACH[name](pypto, x, y), [X, Y], expected, [4, 16]), expected)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        *((lambda x, f=f: f(pypto, x), lambda x, f=f: f(torch, x)) for f in ALONG.values()),
        (lambda x: x.argmin(1, True), lambda x: x.argmin(1, True).int()),
        (lambda x: x.gather(1, x.argsort()), lambda x: x.sort().values),
        (pypto.sort32, lambda x: sorted_pairs(x, 32)),
        (lambda x: x.sort32().mrgsort(32), lambda x: sorted_pairs(x, 64)),
    ],
)
def test_rows_end_where_their_valid_shape_does(ours, theirs):
    torch.testing.assert_close(in_blocks(ours, [X], theirs(X), [4, 48]), theirs(X))


def test_integers_that_give_another_type():
    small = whole(-4, 5, 5, 37, dtype=torch.int8)
    check(lambda x: (x.exp2(), x.expm1()), lambda x: (x.exp2(), x.expm1()), small)
    check(lambda x: x.cumsum(0), lambda x: x.cumsum(0), INTS.short() * 300)
    check(pypto.copysign, torch.copysign, INTS, DIVISORS)
    check(lambda x: x**0.5, lambda x: x**0.5, INTS.abs())
    for base, exponent in ((X.half(), DIVISORS), (X.abs().half(), Y), (DIVISORS.abs(), Y.bfloat16())):
        check(pypto.pow, torch.pow, base, exponent)


def test_a_scalar_is_not_rounded_to_bf16():
    check(
        lambda x: (x * 0.1, x / 0.3, 0.7 - x),
        lambda x: tuple(each.bfloat16() for each in (x.float() * 0.1, x.float() / 0.3, 0.7 - x.float())),
        X.bfloat16(),
        rtol=0,
        atol=0,
    )


def test_exponentials_keep_subnormal_results():
    x = torch.cat([torch.linspace(-110, -80, 301), torch.tensor([-math.inf, -1e30, 0, 88.7])])
    check(pypto.exp, lambda x: x.double().exp().float(), x, rtol=3e-7, atol=1.5e-45)
    check(pypto.exp2, torch.exp2, x * 1.4, rtol=3e-7, atol=1.5e-45)
    check(lambda x: x.softmax(0), lambda x: x.softmax(0), x[:-1], rtol=1e-6, atol=3e-45)


def test_a_byte_holds_eight_conditions():
    mask = whole(0, 256, 3, 4, 1, dtype=torch.uint8)
    check(lambda m, x: pypto.where(m, x, 0.0), lambda m, x: x * (m >> torch.arange(8) & 1), mask, CUBE)


def test_keywords_of_the_earlier_release():
    check(lambda x: pypto.bitwise_or(input1=x, input2=pypto.bitwise_xor(first=x, second=5)), lambda x: x | x ^ 5, INTS)
    check(lambda x: pypto.pad(input=x, pad=[0, 3], value="-inf"), lambda x: F.pad(x, [0, 3], value=-math.inf), X)
    check(lambda x: pypto.add(input=x, other=x, alpha=3), lambda x: x * 4, INTS)


def tf32(x):
    fraction, exponent = x.frexp()
    return torch.ldexp((fraction * 2**11).round() / 2**11, exponent)


@pytest.mark.parametrize(
    ("ours", "theirs", "inputs", "pattern"),
    [
        (lambda x: x.sum(-1), lambda x: x.sum(-1), [X.half()], "does not take DT_FP16, only .*DT_BF16, DT_FP32"),
        (lambda x: x.amin(0), lambda x: x.amin(0), [(INTS // 2 + 200).byte()], "does not take DT_UINT8"),
        (lambda x: x.cast(DT_INT8), lambda x: x.char(), [X * 9], "DT_FP32 -> DT_INT32 -> DT_FP16 -> DT_INT8"),
        (lambda x: x.cast(DT_FP32), lambda x: x.float(), [X > 0], "for a mask, use pypto.where"),
        (lambda x: x.cast(DT_BOOL), lambda x: x.bool(), [INTS], "for a mask"),
        (lambda x: x.sqrt(), lambda x: x.sqrt().int(), [INTS.abs()], "does not take DT_INT32"),
        (lambda x: x > 2**30, lambda x: x > 2**30, [INTS + 2**30], "does not take DT_INT32"),
        (lambda x: x * 2.5, lambda x: x * 2, [INTS], "2.5 is cut to an integer"),
        (pypto.lt, torch.lt, [X.half(), Y], "one type, not DT_FP16 and DT_FP32"),
        (pypto.bitwise_not, lambda x: (~x.view(torch.int32)).view(torch.float32), [X], "only integers"),
        (lambda x: x.transpose(0, 1), lambda x: x.transpose(0, 1), [CUBE[None]], "cannot swap axes 0 and 1"),
        (
            lambda x: x.matmul(x, DT_BF16, b_trans=True),
            lambda x: (x.float() @ x.float().T).bfloat16(),
            [X.half()],
            "no product from DT_FP16 to DT_BF16",
        ),
        (
            lambda x: x.matmul(x, DT_FP32, b_trans=True, extend_params={"trans_mode": TransMode.CAST_RINT}),
            lambda x: tf32(x) @ tf32(x).T,
            [X],
            "only if it is a 950",
        ),
    ],
)
def test_what_only_the_manual_excludes_is_computed_with_a_warning(ours, theirs, inputs, pattern):
    with pytest.warns(KernelWarning, match=pattern):
        check(ours, theirs, *inputs)


def test_an_unverified_form_is_a_finding(watch):
    @pypto.jit
    def total(x: pypto.Tensor(), out: pypto.Tensor()):
        pypto.set_vec_tile_shapes(8, 64)
        out[:] = x.sum(-1, True)

    with pytest.warns(KernelWarning):
        launch(total, X.half(), X[:, :1].half())
    assert [(each.kind, each.severity) for each in watch.findings().shown] == [("tile-unverified", "warning")]


@pytest.mark.parametrize(
    ("function", "pattern"),
    [
        (lambda x, w: x @ w, r"convert `rows` with pypto.cast\(rows, pypto.DT_BF16\)"),
        (lambda x, w: x * w, r"convert `weights` with pypto.cast\(weights, pypto.DT_FP32\)"),
        (lambda x, w: pypto.gelu(x), r"write x \* 0.5 \* \(1.0 \+ pypto.erf"),
        (lambda x, w: x.cast(DT_INT32).log(), "takes only floats"),
        (lambda x, w: pypto.gcd(x, x), "does not take DT_FP32"),
        (lambda x, w: x.matmul(x, DT_INT8), "needs a scale"),
        (lambda x, w: x.matmul(x, DT_FP32, extend_params={"bias_tensor": x}), r"must be DT_FP32\[1, n\]"),
        (lambda x, w: pypto.arange(2**33), "cannot hold"),
        (lambda x, w: pypto.set_conv_tile_shapes([1, 1]), "expected a pypto_impl.TileL1Info"),
    ],
)
def test_refusals_say_what_to_write(function, pattern):
    @pypto.jit
    def kernel(rows: pypto.Tensor(), weights: pypto.Tensor()):
        function(rows, weights)

    with pytest.raises(PyptoError, match=pattern):
        launch(kernel, torch.ones(32, 32), torch.ones(32, 32).bfloat16())


def test_an_fp32_product_is_rounded_once():
    a, b = whole(-99, 99, 9, 40).float(), whole(-99, 99, 40, 24).float()
    check(lambda a, b: a.matmul(b, DT_BF16), lambda a, b: (a @ b).bfloat16(), a, b, rtol=0, atol=0)


def test_pages_are_gathered_from_where_a_view_starts():
    def ours(cache, tokens, table):
        head = pypto.view(cache[2:, 1:], [2, 6], [1, 1], valid_shape=[1, 6])
        return experimental.gather_in_ub(head, tokens, table, 4, -2)

    check(ours, lambda cache, *rest: paged_rows(cache[3:, 2:], *rest), normal(19, 8), *PAGED[1:])


def test_a_view_that_got_a_new_value_is_gathered_from_itself():
    def ours(cache, tokens, table):
        rows = pypto.view(cache, [16, 8], [0, 0])
        rows.move(rows * 2.0)
        return experimental.gather_in_ub(rows, tokens, table, 4, -2)

    check(ours, lambda *given: paged_rows(*given) * 2, *PAGED)


def test_convolution_keeps_its_tiles_and_takes_a_tail_of_filters():
    tiles = TileL1Info(1, 1, 32, 32, 16, 16, tileN=16, tileBatch=1), TileL0Info(1, 16, 16, 16)

    def ours(x, taps):
        pypto.set_conv_tile_shapes(*tiles)
        assert pypto.get_conv_tile_shapes() == (*tiles, True)
        return pypto.conv(x, pypto.view(taps, [16, 4, 3], [0, 0, 0]), DT_FP16, [1], [1, 1], [1])[:, :5]

    check(
        ours, lambda x, taps: F.conv1d(x.float(), taps.float(), padding=1).half(), CUBE.half(), normal(5, 4, 3).half()
    )
    assert pypto.get_conv_tile_shapes() == (TileL1Info(), TileL0Info(), False)
