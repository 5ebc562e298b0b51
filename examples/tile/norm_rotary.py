"""RMSNorm over each head, and then rotary embedding."""

import torch

import pypto
from pypto import DT_FP32, DYNAMIC, STATIC, Tensor

EPSILON = 1e-6


def rotate(x, cos, sin):
    half = x.shape[-1] // 2
    low, high = x[..., :half], x[..., half:]
    return low * cos - high * sin, high * cos + low * sin


@pypto.frontend.jit
def norm_rotary(
    x: Tensor([DYNAMIC, STATIC, STATIC]),
    weight: Tensor([STATIC]),
    cos: Tensor([DYNAMIC, 1, STATIC], DT_FP32),
    sin: Tensor([DYNAMIC, 1, STATIC], DT_FP32),
    out: Tensor([DYNAMIC, STATIC, STATIC]),
):
    tokens, heads, size = x.shape
    pypto.set_vec_tile_shapes(2, heads, size)
    for first, count in pypto.loop_unroll(tokens, unroll_list=[32, 4]):
        last = first + count
        normed = pypto.rms_norm(pypto.cast(x[first:last], DT_FP32), weight, EPSILON)
        low, high = rotate(normed, cos[first:last], sin[first:last])
        out[first:, :, 0:] = pypto.cast(low, out.dtype)
        out[first:, :, size // 2 :] = pypto.cast(high, out.dtype)


def reference(x, weight, cos, sin):
    low, high = torch.nn.functional.rms_norm(x.float(), weight.shape, weight.float(), EPSILON).chunk(2, -1)
    return torch.cat([low * cos - high * sin, high * cos + low * sin], -1).to(x.dtype)


def inputs(tokens, heads=8, size=128, dtype=torch.bfloat16):
    angles = torch.outer(torch.arange(tokens), 10000 ** -torch.linspace(0, 1, size // 2))[:, None]
    return torch.randn(tokens, heads, size).to(dtype), torch.rand(size).to(dtype), angles.cos(), angles.sin()


def main():
    given = inputs(77)
    out = torch.empty_like(given[0], device="npu")
    norm_rotary(*(tensor.npu() for tensor in given), out)
    torch.testing.assert_close(out.cpu(), reference(*given))
    print("norm_rotary matches PyTorch")


if __name__ == "__main__":
    main()
