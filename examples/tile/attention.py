"""Attention with tiles that are too small: `foothill tune-kernel examples/tile/attention.py` finds better ones."""

import torch

import pypto
from pypto import DT_FP32, DYNAMIC, STATIC, Tensor

Heads = Tensor([DYNAMIC, STATIC, STATIC])  # head, token, size


@pypto.frontend.jit
def attention(queries: Heads, keys: Heads, values: Heads, out: Heads):
    heads, _, size = queries.shape
    for head in pypto.loop(heads):
        pypto.set_cube_tile_shapes([32, 32], [32, 32], [32, 32])
        scores = pypto.matmul(queries[head], keys[head], DT_FP32, b_trans=True)
        pypto.set_vec_tile_shapes(2, 64)
        weights = pypto.cast(pypto.softmax(scores * size**-0.5, -1), values.dtype)
        pypto.set_cube_tile_shapes([32, 32], [32, 32], [32, 32])
        out[head] = pypto.matmul(weights, values[head], out.dtype)


def main():
    given = torch.randn(3, 8, 512, 128).half()
    out = torch.empty_like(given[0], device="npu")
    attention(*given.npu(), out)
    expected = torch.nn.functional.scaled_dot_product_attention(*given.float())
    torch.testing.assert_close(out.cpu().float(), expected, rtol=2e-3, atol=2e-3)
    print("attention matches PyTorch")


if __name__ == "__main__":
    main()
