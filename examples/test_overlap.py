"""A test of NPU code. Without the wait its assertion still holds, but `pytest --foothill` fails it for the race."""

import torch

import torch_npu  # noqa: F401


def test_a_side_stream_sums_what_the_default_one_filled():
    x, side = torch.ones(4, device="npu"), torch.npu.Stream()
    side.wait_stream(torch.npu.current_stream())
    with torch.npu.stream(side):
        assert x.sum().item() == 4
