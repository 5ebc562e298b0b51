"""Each pair of tiles lies on the two sides of a boundary of the vendor's compiler, pypto 0.2.0."""

import re

import pytest
import torch

import pypto
from pypto import DT_BF16, DT_FP16, DT_FP32, Tensor
from pypto.error import PyptoError


def run(function, vector=(), cube=(), shape=(768, 128)):
    x = pypto.from_torch(torch.zeros(shape))
    y, out = (pypto.from_torch(torch.zeros(shape)) for _ in range(2))
    with pypto.function("limits", x, y, out):
        if vector:
            pypto.set_vec_tile_shapes(*vector)
        if cube:
            pypto.set_cube_tile_shapes(*cube)
        result = function(x, y)
        pypto.set_vec_tile_shapes(32, 128)
        pypto.assemble(result.cast(DT_FP32), [0, 0], out)


def proposed(error):
    return eval(f"({re.findall(r'_tile_shapes[(]([^)]*)[)] fits', str(error.value))[-1]},)")


VECTOR = {
    "in place": (lambda x, y: x.exp(), (384, 128), (385, 128)),
    "padded rows": (lambda x, y: x[:, :121].exp(), (384, 128), (385, 128)),
    "not in place": (lambda x, y: x.rsqrt(), (192, 128), (193, 128)),
    "two inputs": (lambda x, y: x + y, (192, 128), (193, 128)),
    "inputs that are read again": (lambda x, y: (x + y) * x - y, (128, 128), (129, 128)),
    "a broadcast": (lambda x, y: x + y[:1], (192, 128), (193, 128)),
    "a cast": (lambda x, y: x.cast(DT_FP16), (256, 128), (257, 128)),
    "BF16 as FP32": (lambda x, y: x.cast(DT_BF16) + y.cast(DT_BF16), (192, 128), (193, 128)),
    "a selection": (lambda x, y: pypto.where(pypto.gt(x, 0.0), x, y), (159, 128), (160, 128)),
    "a whole row": (lambda x, y: x.sum(1, True), (245, 128), (246, 128)),
    "a row in parts": (lambda x, y: x.sum(1, True), (256, 64), (257, 64)),
    "softmax": (lambda x, y: pypto.softmax(x, 1), (192, 128), (193, 128)),
    "a transpose": (lambda x, y: x[:256].transpose(0, 1)[:, :128], (128, 128), (129, 128)),
    "each input of a concat": (lambda x, y: pypto.concat([x[:384], y[:384]]), (768, 128), (768, 100)),
    "an aligned reduction": (lambda x, y: x.sum(1, True), (64, 136), (64, 132)),
    "a reduction's rank": (lambda x, y: x.sum(1).unsqueeze(1), (64, 128), (64,)),
    "a transpose's rank": (lambda x, y: x[:128].transpose(0, 1), (64, 64), (64, 64, 64)),
    "dead code": (lambda x, y: [x.exp(), y][1].cast(DT_FP16), (64, 128), (64,)),
    "a sort's scratch": (lambda x, y: pypto.topk(x, 8)[0], (127, 128), (128, 128)),
    "top k": (lambda x, y: pypto.topk(x, 64)[0], (64, 64), (64, 32)),
}
CUBE = {
    "L0A": (([256, 256], [64, 64], [16, 16]), ([257, 257], [64, 64], [16, 16])),
    "L0C": (([512, 512], [16, 16], [64, 64]), ([512, 512], [16, 16], [80, 80])),
    "L1 for each alone": (([128, 512], [64, 1024], [128, 128]), ([128, 128], [64, 1088], [128, 128])),
    "larger than its operand": (([16, 16], [128, 128], [512, 512]), ([16, 16], [144, 144], [512, 512])),
    "two depths": (([64, 64], [64, 128, 256], [64, 64]), ([64, 64], [64, 128, 192], [64, 64])),
}


@pytest.mark.parametrize("case", VECTOR)
def test_a_vector_boundary(case):
    function, accepted, refused = VECTOR[case]
    run(function, accepted)
    with pytest.raises(PyptoError, match="FC100") as error:
        run(function, refused)
    run(function, proposed(error))


@pytest.mark.parametrize("case", CUBE)
def test_a_cube_boundary(case):
    def product(x, y):
        return pypto.matmul(x, y[:128], DT_FP32, b_trans=True)

    accepted, refused = CUBE[case]
    run(product, cube=accepted, shape=(512, 2048))
    with pytest.raises(PyptoError, match="FC4000") as error:
        run(product, cube=refused, shape=(512, 2048))
    run(product, cube=proposed(error), shape=(512, 2048))


def test_a_proposal_fits_the_later_operators_too():
    def grows(x, y):
        return (x.exp() + y.exp()).sum(1, True)

    with pytest.raises(PyptoError, match=r"\[exp\].*overflows UB") as error:
        run(grows, (768, 128))
    assert proposed(error) == (192, 128)


def test_a_copy_between_parameters_needs_an_aligned_tile_unless_a_view_has_its_own():
    @pypto.jit
    def copies(x: Tensor(), out: Tensor()):
        pypto.set_vec_tile_shapes(*x.shape)
        rows = x if x.shape[0] == 16 else x[:16]
        pypto.set_vec_tile_shapes(8, 35)
        pypto.assemble(rows, [0, 0], out)

    copies(torch.ones(32, 64), out := torch.zeros(16, 64))
    assert out.eq(1).all()
    with pytest.raises(PyptoError, match="FC1001"):
        copies(torch.ones(16, 64), out)


def test_arithmetic_on_a_dynamic_shape():
    @pypto.jit
    def doubles(x: Tensor([pypto.DYNAMIC, 64]), out: Tensor([pypto.DYNAMIC, 64])):
        pypto.set_vec_tile_shapes(8, 64)
        out[:] = x + x

    with pytest.raises(PyptoError, match=r"dynamic shape.*pypto.loop"):
        doubles(torch.ones(8, 64), torch.ones(8, 64))
