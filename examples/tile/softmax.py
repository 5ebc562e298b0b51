"""Softmax over any number of rows: `foothill run examples/tile/softmax.py`."""

import torch

import pypto
from pypto import DYNAMIC, STATIC, Tensor


@pypto.frontend.jit
def softmax(x: Tensor([DYNAMIC, STATIC]), out: Tensor([DYNAMIC, STATIC]), block=256):
    rows, width = x.shape  # rows is known only at run time
    pypto.set_vec_tile_shapes(max(1, 8192 // width), width)
    for first in pypto.loop(0, rows, block):
        out[first:, :] = pypto.softmax(x[first : first + block], -1)  # the last block is valid only in part


def main():
    for rows in (1, 300, 1000):
        x = torch.randn(rows, 1000)
        out = torch.empty_like(x, device="npu")
        softmax(x.npu(), out)
        torch.testing.assert_close(out.cpu(), x.softmax(-1))
    print("softmax matches PyTorch")


if __name__ == "__main__":
    main()
