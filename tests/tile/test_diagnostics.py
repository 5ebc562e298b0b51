"""Each mistake is explained at its line, with the numbers and a remedy."""

import re

import pytest
import torch

import pypto
from pypto import DT_FP16, DT_FP32, DYNAMIC, STATIC, Tensor
from pypto.error import KernelWarning, PyptoError
from tile_support import launch, marked

ROWS = Tensor([DYNAMIC, STATIC])
X = torch.ones(64, 64)


def rejection(kernel, *tensors, **constants):
    with pytest.raises(PyptoError) as caught:
        launch(kernel, *tensors, **constants)
    assert f"{marked(kernel)}: " in str(caught.value)
    return str(caught.value)


def warning(kernel, *tensors, **constants):
    with pytest.warns(KernelWarning) as caught:
        launch(kernel, *tensors, **constants)
    (found,) = caught
    assert f"{found.filename}:{found.lineno}" == marked(kernel)
    return str(found.message)


def advised(message):
    """The arguments of the last call that the message suggests."""
    return eval(f"({re.findall(r'pypto[.]set_[a-z]+_tile_shapes[(](.*?)[)]', message)[-1]},)")


def test_an_output_that_is_rebound_or_returned():
    @pypto.jit
    def rebinds(x: Tensor(), out: Tensor()):
        pypto.set_vec_tile_shapes(8, 64)
        out = x + x  # noqa: F841 # here

    @pypto.jit
    def returns(x: Tensor()):
        return x  # here

    def add_to(total, x):
        total = total + x

    @pypto.jit
    def delegates(x: Tensor(), copy: Tensor(), out: Tensor()):
        pypto.set_vec_tile_shapes(8, 64)
        add_to(x, x)  # an input, whose new value is used
        add_to(out, x)  # here
        copy[:] = x

    assert "`out` is rebound here but never stored" in warning(rebinds, X, X)
    assert "`out` is rebound here but never stored" in warning(delegates, X, X, X)
    assert re.search(r"SyntaxError.*`out\[:\] = ...`", rejection(returns, X))


@pytest.mark.parametrize(
    ("tile", "pattern"),
    [
        (None, r"FC1000.*\[mul\] no vector tile is set for this \[512, 512\]"),
        ([64], r"tile \[64\], set at .*:\d+, has fewer entries"),
        ([256, 512], "need 524288 bytes, but it has 196608"),
    ],
)
def test_a_bad_vector_tile_comes_with_one_that_works(tile, pattern):
    @pypto.jit
    def double(x: Tensor(), out: Tensor(), tile):
        if tile:
            pypto.set_vec_tile_shapes(*tile)
        out[:] = x * 2  # here

    x = torch.ones(512, 512)
    message = rejection(double, x, x, tile=tile)
    assert re.search(pattern, message)
    assert torch.equal(launch(double, x, x, tile=advised(message)), x * 2)


def test_an_unaligned_tile_warns_but_fails_a_concat():
    @pypto.jit
    def adds(x: Tensor(), out: Tensor()):
        pypto.set_vec_tile_shapes(8, 12)  # here
        out[:] = x + x

    @pypto.jit
    def joins(x: Tensor(), out: Tensor()):
        pypto.set_vec_tile_shapes(8, 12)
        out[:] = pypto.concat([x[:32], x[32:]])  # here

    assert "48 bytes, which is no multiple of 32; use 8 or 16" in warning(adds, X, X)
    assert "FC1001" in rejection(joins, X, X)


@pytest.mark.parametrize(
    ("tile", "pattern"),
    [
        (None, "no cube tile"),
        (([256, 256], [256, 256], [16, 16]), "L0A needs 256 x 256 x 2 = 131072 bytes, but has 65536"),
        (([16, 16], [256, 256], [256, 256]), "L0B needs"),
        (([256, 256], [16, 16], [256, 256]), "L0C needs"),
        (([256, 256], [64, 2048], [64, 64]), "L1 needs 256 x 2048 x 2"),
        (([16, 24], [16, 16], [16, 16]), "mL1 = 24 is no multiple of mL0 = 16"),
        (([16, 16], [24, 24], [16, 16]), "kL0 is not aligned: 24 elements of DT_FP16 are 48 bytes"),
    ],
)
def test_a_bad_cube_tile_comes_with_one_that_works(tile, pattern):
    @pypto.jit
    def square(x: Tensor(), out: Tensor(), tile):
        if tile:
            pypto.set_cube_tile_shapes(*tile)
        out[:] = pypto.matmul(x, x, DT_FP16, b_trans=True)  # here

    x, out = torch.ones(256, 2048).half(), torch.ones(256, 256).half()
    message = rejection(square, x, out, tile=tile)
    assert pattern in message
    assert launch(square, x, out, tile=advised(message)).eq(2048).all()


def test_a_tile_that_is_far_too_small():
    @pypto.jit
    def double(x: Tensor(), out: Tensor()):
        pypto.set_vec_tile_shapes(1, 8)
        out[:] = x * 2  # here

    x = torch.ones(512, 512)
    assert re.search(r"into 32768 tiles.*dispatch is a predicted \d+%.*tile_shapes\(16, 512\)", warning(double, x, x))


def test_scratch_that_is_never_written_or_only_in_part():
    @pypto.jit
    def never(x: Tensor(), out: Tensor()):
        pypto.set_vec_tile_shapes(8, 64)
        total = pypto.tensor([64, 64], DT_FP32)
        out[:] = total + x  # here

    @pypto.jit
    def partly(x: Tensor(), out: Tensor(), masked=False):
        pypto.set_vec_tile_shapes(8, 64)
        scratch = pypto.tensor([64, 64], DT_FP32)
        scratch[0:, :] = x[:40]
        if masked:
            scratch = pypto.where(pypto.arange(64.0).unsqueeze(1) < 40, scratch, 0.0)
        out[:] = pypto.exp(scratch)  # here

    assert re.search("`total` is read before any write.*pypto.zeros", rejection(never, X, X))
    assert re.search(r"`out`, within \[40:64, 0:64\].*`scratch`.*pypto.zeros", warning(partly, X, X))
    assert launch(partly, X, X, masked=True)[40:].eq(1).all()


def test_a_tail_without_a_valid_shape_warns_only_when_there_is_one():
    @pypto.jit
    def total(x: ROWS, length: Tensor(), out: Tensor()):
        pypto.set_vec_tile_shapes(16, 64)
        sums = pypto.zeros(1, 64)
        for block in pypto.loop(pypto.ceildiv(length[0], 16)):
            sums = sums + x[block * 16 : (block + 1) * 16].sum(0, True)  # here
        out[:] = sums

    assert launch(total, X, torch.tensor([32]), X[:1]).eq(32).all()
    assert re.search(
        "length of 37 in blocks of 16: elements 5:16.*valid_shape", warning(total, X, torch.tensor([37]), X[:1])
    )


def test_whole_blocks_may_be_copied_into_scratch_that_is_read_with_a_valid_shape():
    @pypto.jit
    def total(x: ROWS, length: Tensor(), out: Tensor()):
        pypto.set_vec_tile_shapes(16, 64)
        scratch = pypto.tensor([64, 64], DT_FP32)
        for first in pypto.loop(0, length[0], 16):
            scratch[first:, :] = x[first : first + 16]
        out[:] = pypto.view(scratch, [64, 64], [0, 0], valid_shape=[length[0], 64]).sum(0, True)

    assert launch(total, X, torch.tensor([37]), X[:1]).eq(37).all()


def test_data_beyond_a_valid_shape():
    @pypto.jit
    def widens(x: Tensor(), out: Tensor()):
        pypto.set_vec_tile_shapes(16, 64)
        out[:] = pypto.view(x, [16, 64], [56, 0], valid_shape=[16, 64]).sum(0, True)  # here

    assert re.search(r"undefined data reaches `out`.*\[56:72, 0:64\].*\[8:16, 0:64\] of it", warning(widens, X, X[:1]))


def test_reading_and_assembling_one_tensor_in_one_body():
    @pypto.jit
    def kernel(x: Tensor(), out: Tensor()):
        pypto.set_vec_tile_shapes(8, 64)
        y = x + 1
        top = y[:32]  # read
        y[32:, :] = top * 2  # here
        out[:] = y

    assert re.search(f"`y` is read at {marked(kernel, '# read')}.*split the loop", rejection(kernel, X, X))


@pytest.mark.parametrize(
    "use",
    [
        lambda x, n: range(n),
        lambda x, n: [1, 2][n],
        lambda x, n: x[:n],
        lambda x, n: pypto.view(x, [n, 64], [0, 0]),
        lambda x, n: pypto.reshape(x, [n, 64]),
        lambda x, n: pypto.zeros(n, 4),
    ],
)
def test_a_run_time_value_where_a_constant_is_needed(use):
    with pytest.raises(
        PyptoError, match=rf"py:{use.__code__.co_firstlineno}: `x.shape\[0\]` is known only at.*valid_shape"
    ):
        launch(applies, X, function=lambda x: use(x, x.shape[0]))


@pypto.jit
def applies(x: ROWS, function):
    pypto.set_vec_tile_shapes(8, 64)
    function(x)


@pytest.mark.parametrize(
    ("function", "pattern"),
    [
        (lambda x: x + x.cast(DT_FP16), r"FC0001.*DT_FP32 and DT_FP16.*pypto.cast\(\.\.\., pypto.DT_FP32\)"),
        (lambda x: x.to(DT_FP16), "no .to; write pypto.cast"),
        (lambda x: x[:4] + x[:5], r"\[4, 64\] and \[5, 64\] do not broadcast"),
        (lambda x: x[:4] @ x[:5], "differ in k: 64 and 5"),
        (lambda x: x.sum(2), "no axis 2"),
        (lambda x: x[::2], "step must be 1"),
        (lambda x: x[:4].reshape([7, -1]), "256 elements"),
        (lambda x: pypto.scaled_mm(x), "pypto.scaled_mm: it needs a 950"),
        (lambda x: pypto.distributed.shmem_put(x), "shmem_put: a kernel runs on one card"),
        (lambda x: x.mean(-1), "no .mean; write pypto.sum"),
        (lambda x: pypto.sofmax(x, -1), "did you mean 'softmax'"),
        (lambda x: pypto.max(x, -1), "takes two integers.*pypto.amax"),
        (lambda x: torch.exp(x), "torch's functions do not take"),
        (lambda x: x + X, "but got torch.Tensor"),
        (lambda x: x.view(-1, 8), "use reshape"),
        (lambda x: x[:, None], "pypto.unsqueeze"),
        (lambda x: x[0, 0], "run-time scalar is an integer"),
        (lambda x: pypto.where(x, x, x), "a comparison, such as"),
        (lambda x: pypto.loop(8 / 2), "divide with //"),
        (lambda x: pypto.set_vec_tile_shapes([8, 64]), r"as in \(32, 128\)"),
        (lambda x: {}["key"], "F00006, KeyError"),
    ],
)
def test_misused_operators(function, pattern):
    with pytest.raises(PyptoError, match=pattern) as caught:
        launch(applies, X, function=function)
    assert f"{__file__}:{function.__code__.co_firstlineno}: " in str(caught.value)


@pytest.mark.parametrize(
    ("function", "pattern"),
    [
        (lambda x: x[:8].sum(-1, True), r"shape \[8, 1\] replaces `out`, which is \[8, 64\]"),
        (lambda x: x[64:72], "index 64 is past the end"),
        (lambda x: x[:8].cast(DT_FP16), r"does not convert it.*pypto.cast\(x, pypto.DT_FP32\)"),
        (lambda x: x[:8].reshape([1, 1, 1, 8, 64]).amax(0, True), "at most 4 axes"),
    ],
)
def test_doubtful_results(function, pattern):
    @pypto.jit
    def kernel(x: Tensor(), out: Tensor()):
        pypto.set_vec_tile_shapes(8, 64, 8, 8, 64)
        out[:] = function(x)

    with pytest.warns(KernelWarning, match=pattern):
        launch(kernel, X, X[:8])


def test_what_a_loop_cannot_carry():
    @pypto.jit
    def halves(x: Tensor()):
        factor = 1.0
        for _ in pypto.loop(4):
            factor /= 2  # here

    @pypto.jit
    def undeclared(x: Tensor()):
        for row in pypto.loop(4):
            total = x[row] if pypto.is_loop_begin(row) else total + x[row]  # noqa: F821, F841 # here

    @pypto.jit
    def tests_a_tensor(x: Tensor()):
        if x > 0:  # here
            pass

    assert "`factor` is a float" in warning(halves, X)
    assert "make it before the loop" in rejection(undeclared, X)
    assert "pypto.where" in rejection(tests_a_tensor, X)


def test_an_argument_that_is_not_contiguous():
    with pytest.raises(PyptoError, match=r"`x` is not contiguous.*x.contiguous\(\)"):
        applies(X.npu().T, id)


def test_python_that_a_kernel_cannot_have():
    @pypto.jit
    def breaks(x: Tensor()):
        for row in pypto.loop(4):
            if row > 2:
                break  # here

    @pypto.jit
    def imports(x: Tensor()):
        import math  # noqa: F401 # here

    @pypto.jit
    def grows(x: Tensor()):
        pypto.set_vec_tile_shapes(8, 64)
        y = x + x
        for _ in pypto.loop(4):  # here
            y = pypto.concat([y, y])

    @pypto.jit
    def disagrees(x: ROWS, out: Tensor()):
        for row in pypto.loop(x.shape[0]):
            if row > 4:  # noqa: SIM108
                y = x[:4]
            else:
                y = x[:2]
        out[:] = y  # here

    assert "cannot be left" in rejection(breaks, X)
    assert "`import` is not allowed" in rejection(imports, X)
    assert "enters the loop as DT_FP32[64, 64] and leaves it as DT_FP32[128, 64]" in warning(grows, X)
    assert "`y` is DT_FP32[4, 64] on one side" in rejection(disagrees, X, X)


@pytest.mark.parametrize("index", [-1, 64, 2**40])
def test_no_index_leaves_its_buffer(index):
    @pypto.jit
    def gathers(x: Tensor(), at: Tensor(), out: Tensor()):
        pypto.set_vec_tile_shapes(8, 64)
        out[:] = pypto.index_select(x, 0, at)  # here

    @pypto.jit
    def stores(x: Tensor(), at: Tensor(), out: Tensor(), case):
        pypto.set_vec_tile_shapes(8, 64)
        out[at[0] :, :] = x[:1]

    assert f"index {index}, at [0] of the indices, is out of range" in rejection(
        gathers, X, torch.tensor([index]), X[:1]
    )
    around = torch.zeros(66, 64).npu()
    with pytest.warns(KernelWarning, match="a store is out of bounds"):
        stores(X.npu(), torch.tensor([index]).npu(), around[1:-1], index)
    assert not around.any()


def test_run_time_failures():
    @pypto.jit
    def divides(n: Tensor(), out: Tensor()):
        out[0] = 1 // n[0]  # here

    @pypto.jit
    def asserts(n: Tensor()):
        assert n[0] > 0  # here

    assert "divided by zero" in rejection(divides, torch.tensor([0]), torch.tensor([0]))
    assert "assertion fails" in rejection(asserts, torch.tensor([0]))
