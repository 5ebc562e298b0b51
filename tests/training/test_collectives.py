"""What training asks of the device's groups: shards, scaled sums, and memory."""

import pytest

from support import ROOT, python, run_source, two_ranks

ALONE = """
    import torch, torch_npu, torch.distributed as dist
    dist.init_process_group("fake", rank=0, world_size=8)
"""


def test_fused_operators_take_dtensors(tmp_path):
    run = two_ranks(tmp_path, f"import runpy; runpy.run_path({str(ROOT / 'tests/training/sharded.py')!r})['check']()")
    assert run.status == 0, run.stderr


def test_scaled_sums_and_uneven_parts(tmp_path):
    program = """
        more = torch_npu.distributed
        for factor in (0.5, torch.tensor([0.5]).npu()):
            with torch.inference_mode():
                dist.all_reduce(x := torch.full((2,), rank + 1.0).npu(), more._make_hccl_premul_sum(factor))
            assert x.tolist() == [1.5, 1.5]
        more.all_gather_into_tensor_uneven(x := torch.empty(3).npu(), torch.full((rank + 1,), rank + 1.0).npu(), [1, 2])
        assert x.tolist() == [1, 2, 2]
        torch_npu.distributed.reduce_scatter_tensor_uneven(y := torch.empty(rank + 1).npu(), x, [1, 2])
        assert y.tolist() == [[2], [4, 4]][rank]
        torch_npu.distributed.all_to_all_vc(y := torch.empty(2 + 2 * rank).npu(), x + rank, [[1, 2], [1, 2]])
        assert y.tolist() == [[1, 2], [2, 2, 3, 3]][rank]
        try:
            dist.all_reduce(torch.ones(2, dtype=torch.int32).npu(), torch_npu.distributed._make_hccl_premul_sum(2.0))
        except TypeError as error:
            print(error)
    """
    run = two_ranks(tmp_path, program)
    assert run.status == 0, run.stderr
    assert "PREMUL_SUM takes half, bfloat16, float or double" in run.stdout


@pytest.mark.parametrize(("mode", "buffers"), [(None, 1), ("2", 1), ("0", 10)])
def test_a_wait_gives_a_collectives_memory_back(tmp_path, mode, buffers):
    program = f"""{ALONE}
    for _ in range(10):
        dist.all_reduce(torch.zeros(1 << 28, device="npu"))
    print(torch.npu.max_memory_reserved() >> 30)
    """
    run = run_source(tmp_path, program, "--no-values", "--strict", MULTI_STREAM_MEMORY_REUSE=mode)
    assert (run.status, int(run.stdout)) == (0, buffers)


@pytest.mark.parametrize(("records", "kinds"), [(False, ["memory-reuse"]), (True, [])])
def test_a_wait_on_another_stream_needs_that_stream_recorded(tmp_path, records, kinds):
    program = f"""{ALONE}
    x, side = torch.zeros(1 << 20, device="npu"), torch.npu.Stream()
    work = dist.all_reduce(x, async_op=True)
    with torch.npu.stream(side):
        work.wait()
    if {records}:
        x.record_stream(side)
    del x, work
    torch.ones(1 << 20, device="npu")
    """
    report = run_source(tmp_path, program).report
    assert [each["kind"] for each in report["races"] + report["warnings"]] == kinds


def test_the_driver_and_each_group_take_their_share():
    program = f"""{ALONE}
    free = [torch.npu.mem_get_info()[0]]
    dist.all_reduce(torch.empty(0, device="npu"))
    free.append(torch.npu.mem_get_info()[0])
    dist.destroy_process_group()
    print(((64 << 30) - free[0]) >> 30, (free[0] - free[1]) >> 20, torch.npu.mem_get_info()[0] == free[0])
    """
    assert python(program, HCCL_BUFFSIZE="50") == "3 100 True"


def test_a_process_ends_though_its_store_has_been_removed():
    program = """
        import datetime, tempfile, torch, torch_npu
        with tempfile.TemporaryDirectory() as folder:
            torch.distributed.init_process_group("hccl", f"file://{folder}/store", datetime.timedelta(days=1), 1, 0)
        print("over")
    """
    assert python(program) == "over"


def test_cudas_attention_is_refused_with_the_npus_own(tmp_path):
    program = """
        import torch, torch_npu
        q = torch.ones(1, 8, 2, 16, dtype=torch.float16, device="npu")
        torch.ops.aten._flash_attention_forward(q, q, q, None, None, 8, 8, 0.0, False, False)
    """
    (finding,) = run_source(tmp_path, program).report["portability"]
    assert finding["kind"] == "cuda-attention" and "npu_fusion_attention" in finding["fix"]
