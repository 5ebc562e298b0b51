"""The products of training, against the plain one of the same arithmetic."""

import pytest

from support import run_source

PROGRAM = """
    import torch, torch_npu, torch.distributed as dist
    dist.init_process_group("hccl")
    hcom = dist.group.WORLD._get_backend(torch.device("npu")).get_hccl_comm_name(0)

    def new(*shape, dtype=torch.bfloat16):
        return torch.empty(shape, dtype=dtype, device="npu")

    def timed(work):
        start, end = torch.npu.Event(enable_timing=True), torch.npu.Event(enable_timing=True)
        torch.npu._sleep(10**7)  # so that the host is ahead
        start.record(); work(); end.record(); end.synchronize()
        print(start.elapsed_time(end))

    x, wide = new(8192, 8192), new(8192, 8192, dtype=torch.float32)
    timed(lambda: x @ x)
    timed(lambda: x.T @ x)
    timed(lambda: new(1024, 1 << 18) @ new(1 << 18, 2048))
    timed(lambda: dist.all_gather_into_tensor(x, x[:1024]))
    timed(lambda: torch_npu.npu_all_gather_base_mm(x[:1024], x, hcom, 8))
    timed(lambda: wide @ wide)
    torch.npu.matmul.allow_hf32 = True
    timed(lambda: wide @ wide)
"""


def test_each_has_its_own_price(tmp_path):
    times = map(float, run_source(tmp_path, PROGRAM, "--ranks", "8").stdout.split())
    plain, transposed, deep, gather, fused, float32, hf32 = times
    assert transposed / plain == pytest.approx(1.25, abs=0.02)
    assert deep > 1.5 * plain
    assert fused == pytest.approx(plain + 0.6 * gather, rel=0.01)
    assert 1.2 < float32 / hf32 <= 2  # L2 feeds it no faster
