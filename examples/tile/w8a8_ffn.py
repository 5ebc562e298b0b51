"""A SwiGLU feed-forward layer with int8 weights, and activations that are quantised token by token."""

import torch

import pypto
from pypto import DT_BF16, DT_FP16, DT_FP32, DT_INT8, DT_INT32, DYNAMIC, STATIC, CastMode, Tensor


def linear(x, weight, weight_scale):
    scale = pypto.maximum(pypto.amax(pypto.abs(x), -1, keepdim=True), 1e-12) / 127
    # The device has no cast from FP32 to INT8.
    whole = pypto.cast(x / scale, DT_INT32, CastMode.CAST_RINT)
    codes = pypto.cast(pypto.cast(whole, DT_FP16), DT_INT8)
    return pypto.cast(codes @ weight, DT_FP32) * scale * weight_scale


@pypto.frontend.jit
def w8a8_ffn(
    x: Tensor([DYNAMIC, STATIC], DT_BF16),
    gate_up: Tensor([STATIC, STATIC], DT_INT8),
    gate_up_scale: Tensor([1, STATIC], DT_FP32),
    down: Tensor([STATIC, STATIC], DT_INT8),
    down_scale: Tensor([1, STATIC], DT_FP32),
    out: Tensor([DYNAMIC, STATIC], DT_BF16),
    block=128,
):
    inner = down.shape[0]
    pypto.set_vec_tile_shapes(8, 1024)
    pypto.set_cube_tile_shapes([128, 128], [128, 512], [128, 128])
    for first in pypto.loop(0, x.shape[0], block):
        both = linear(pypto.cast(x[first : first + block], DT_FP32), gate_up, gate_up_scale)
        gate, up = both[:, :inner], both[:, inner:]
        out[first:, :] = pypto.cast(linear(gate * pypto.sigmoid(gate) * up, down, down_scale), DT_BF16)


def reference(x, gate_up, gate_up_scale, down, down_scale):
    def product(rows, weight, weight_scale):
        scale = rows.abs().amax(-1, keepdim=True).clamp(min=1e-12) / 127
        return ((rows / scale).round().double() @ weight.double()).float() * scale * weight_scale

    gate, up = product(x.float(), gate_up, gate_up_scale).chunk(2, -1)
    return product(torch.nn.functional.silu(gate) * up, down, down_scale).bfloat16()


def main():
    hidden, inner = 512, 768
    given = [torch.randn(150, hidden).bfloat16()]
    for shape in ((hidden, 2 * inner), (inner, hidden)):
        given += [torch.randint(-127, 128, shape, dtype=torch.int8), torch.rand(1, shape[1]) / 1000]
    out = torch.empty_like(given[0], device="npu")
    w8a8_ffn(*(tensor.npu() for tensor in given), out)
    # A value on the edge between two codes may round either way.
    torch.testing.assert_close(out.cpu(), reference(*given), rtol=0.016, atol=0.01)
    print("w8a8_ffn matches PyTorch")


if __name__ == "__main__":
    main()
