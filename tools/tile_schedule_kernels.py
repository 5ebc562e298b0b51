"""The kernels of compare_tile_schedules.py, in the language that both compilers have: no return annotations."""

import functools
from collections.abc import Callable, Sequence

import torch

import pypto
from pypto import DT_BF16, DT_FP32, Tensor

Made = tuple[Callable[..., None], list[torch.Tensor]]  # a kernel and its arguments
Cube = Sequence[list[int]]


def _zeros(dtype: torch.dtype, *shapes: tuple[int, int]) -> list[torch.Tensor]:
    return [torch.zeros(shape, dtype=dtype) for shape in shapes]


def matmul(vector: Sequence[int], cube: Cube) -> Made:
    def kernel(a: Tensor([], DT_BF16), b: Tensor([], DT_BF16), out: Tensor([], DT_BF16)):
        pypto.set_vec_tile_shapes(vector[0], vector[1])
        pypto.set_cube_tile_shapes(cube[0], cube[1], cube[2])
        out[:] = pypto.matmul(a, b, DT_BF16)

    return kernel, _zeros(torch.bfloat16, (768, 384), (384, 768), (768, 768))


def softmax(vector: Sequence[int], _: Cube) -> Made:
    def kernel(x: Tensor([], DT_FP32), out: Tensor([], DT_FP32)):
        pypto.set_vec_tile_shapes(vector[0], vector[1])
        out[:] = pypto.softmax(x, -1)

    return kernel, _zeros(torch.float32, (512, 512), (512, 512))


def attention(vector: Sequence[int], cube: Cube) -> Made:
    def kernel(q: Tensor([], DT_BF16), k: Tensor([], DT_BF16), v: Tensor([], DT_BF16), out: Tensor([], DT_BF16)):
        pypto.set_vec_tile_shapes(vector[0], vector[1])
        pypto.set_cube_tile_shapes(cube[0], cube[1], cube[2])
        weights = pypto.softmax(pypto.matmul(q, k, DT_FP32, b_trans=True) * 0.1, -1)
        out[:] = pypto.matmul(pypto.cast(weights, DT_BF16), v, DT_BF16)

    return kernel, _zeros(torch.bfloat16, (384, 128), (512, 128), (512, 128), (384, 128))


def blocked(vector: Sequence[int], cube: Cube, unroll: int = 1) -> Made:
    """Attention over four blocks of keys, with a running softmax."""

    def kernel(q: Tensor([], DT_BF16), k: Tensor([], DT_BF16), v: Tensor([], DT_BF16), out: Tensor([], DT_FP32)):
        pypto.set_vec_tile_shapes(vector[0], vector[1])
        pypto.set_cube_tile_shapes(cube[0], cube[1], cube[2])
        for first in pypto.loop(0, 256, 128):
            mixed = pypto.tensor([128, 128], DT_FP32, "mixed")
            peak = pypto.tensor([128, 1], DT_FP32, "peak")
            total = pypto.tensor([128, 1], DT_FP32, "total")
            for block in pypto.loop(4, unroll_list=[unroll]):
                queries = pypto.view(q, [128, 128], [first, 0])
                scores = pypto.matmul(queries, pypto.view(k, [256, 128], [block * 256, 0]), DT_FP32, b_trans=True)
                own_peak = pypto.amax(scores, -1, True)
                powers = pypto.exp(scores - own_peak)
                own_total = pypto.sum(powers, -1, True)
                own = pypto.matmul(pypto.cast(powers, DT_BF16), pypto.view(v, [256, 128], [block * 256, 0]), DT_FP32)
                if pypto.is_loop_begin(block):
                    mixed[:] = own
                    peak[:] = own_peak
                    total[:] = own_total
                else:
                    higher = pypto.maximum(peak, own_peak)
                    old = pypto.exp(peak - higher)
                    new = pypto.exp(own_peak - higher)
                    mixed[:] = mixed * old + own * new
                    total[:] = total * old + own_total * new
                    peak[:] = higher
                if pypto.is_loop_end(block):
                    pypto.assemble(mixed / total, [first, 0], out)

    return kernel, _zeros(torch.bfloat16, (256, 128), (1024, 128), (1024, 128)) + _zeros(torch.float32, (256, 128))


unrolled = functools.partial(blocked, unroll=2)
