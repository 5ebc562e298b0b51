import io

import psutil
import pytest
import torch

from foothill import InputError
from foothill._install import allocator
from support import python

MIB = 1 << 20


@pytest.fixture(autouse=True)
def own_device():
    with torch.npu.device(5):
        yield
        torch.npu.empty_cache()


def block(size):
    return torch.empty(size, dtype=torch.uint8, device="npu")


@pytest.mark.parametrize(
    ("size", "allocated", "reserved"),
    [
        (1, 512, 2 * MIB),
        (480, 512, 2 * MIB),
        (512, 1024, 2 * MIB),
        (MIB, MIB + 512, 20 * MIB),
        (10 * MIB, 10 * MIB + 512, 12 * MIB),
    ],
)
def test_rounding(size, allocated, reserved):
    kept = block(size)
    assert (torch.npu.memory_allocated(), torch.npu.memory_reserved()) == (allocated, reserved)
    assert torch.accelerator.memory_allocated() == torch.npu.memory_stats()["allocated_bytes.all.current"] == allocated
    assert torch.npu.mem_get_info() == (pytest.approx(60.96 * (1 << 30) - reserved, abs=MIB), 64 << 30)
    (segment,) = (segment for segment in torch.npu.memory_snapshot() if segment["device"] == 5)
    assert (segment["address"], segment["requested_size"]) == (kept.data_ptr(), size)
    assert f"{allocated:,} B" in torch.npu.memory_summary()


@pytest.mark.parametrize("elements", [16, 1 << 20, 1 << 24])
def test_results_come_from_the_pool_and_scratch_does_not_count(elements):
    x = torch.ones(elements, dtype=torch.float16, device="npu")
    one = torch.npu.memory_allocated()
    address = (x + 1).data_ptr()
    torch.npu.reset_peak_memory_stats()
    y = x.pow(3)  # computed in fp32 buffers
    assert y.data_ptr() == address
    assert torch.npu.max_memory_allocated() == 2 * one
    assert y.sum(dtype=torch.float32).item() == elements


def test_block_is_reused_only_by_its_stream_and_record_stream_delays_that():
    side = torch.npu.Stream()
    address = block(100).data_ptr()
    with torch.npu.stream(side):
        assert block(100).data_ptr() != address
        torch.npu._sleep(10**6)
    recorded = block(100)
    assert recorded.data_ptr() == address
    recorded.record_stream(side)
    del recorded
    assert block(100).data_ptr() != address
    side.synchronize()
    assert block(100).data_ptr() == address


def test_out_of_memory_comes_at_what_the_driver_leaves():
    kept = block(60 << 30)
    with pytest.raises(torch.OutOfMemoryError, match=r"^NPU out of memory"):
        block(1 << 30)
    del kept
    assert block(60 << 30).numel() == 60 << 30


def test_memory_fraction_limits_results_too():
    x = block(40 * MIB)
    torch.npu.set_per_process_memory_fraction(0.001)
    try:
        with pytest.raises(torch.OutOfMemoryError):
            x + 1
    finally:
        torch.npu.set_per_process_memory_fraction(1.0)


def test_mem_pool_keeps_its_blocks_apart():
    pool = torch.npu.MemPool()
    with torch.npu.use_mem_pool(pool):
        address = block(100).data_ptr()
    assert block(100).data_ptr() != address
    torch.npu.empty_cache()
    assert len(pool.snapshot()) == 1


def test_save_and_load():
    x = torch.arange(6.0, device="npu:3")
    torch.save({"x": x, "view": x[2:]}, file := io.BytesIO())
    for location, device in ((None, "npu:3"), ("cpu", "cpu"), ("npu:1", "npu:1"), ({"npu:3": "npu:2"}, "npu:2")):
        loaded = torch.load(io.BytesIO(file.getvalue()), map_location=location)
        loaded["view"].zero_()
        assert (str(loaded["x"].device), loaded["x"].tolist()) == (device, [0, 1, 0, 0, 0, 0])


def test_pinned_memory():
    assert not torch.ones(3).is_pinned()
    assert torch.ones(3).pin_memory()[1:].is_pinned()
    assert torch.ones(3, device="npu").to("cpu", non_blocking=True).is_pinned()
    torch.npu.synchronize()


def test_environment_chooses_the_chip_and_the_allocator():
    source = """
        import torch
        kept = [torch.empty(11 << 20, dtype=torch.uint8, device="npu") for _ in range(3)]
        print(torch.npu.mem_get_info()[1] >> 30, torch.npu.memory_reserved() >> 20, torch.npu.device_count())
    """
    settings = {"PYTORCH_NPU_ALLOC_CONF": "expandable_segments:True", "ASCEND_RT_VISIBLE_DEVICES": "1,4,9,5"}
    assert python(source, FOOTHILL_DEVICE="910b4", **settings) == "32 40 2"


def test_settings_are_read_at_first_use_and_an_a3_server_has_sixteen_devices():
    source = """
        import os, torch, torch_npu
        os.environ["ASCEND_RT_VISIBLE_DEVICES"] = "3,12,15"
        os.environ["PYTORCH_ALLOC_CONF"] = "roundup_power2_divisions:[2:1,>:4],large_segment_size_mb:50"
        kept = torch.empty(5 << 20, dtype=torch.uint8, device="npu:2")
        print(torch.npu.device_count(), torch.npu.memory_allocated(2) >> 20, torch.npu.memory_reserved(2) >> 20)
    """
    assert python(source, FOOTHILL_DEVICE="A3") == "3 6 50"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("expandable_segments:True,max_split_size_mb:256", "refuses max_split_size_mb together"),
        ("expandable_segments:true", "no value for expandable_segments"),
        ("expandable:True", "the options are"),
        ("max_split_size_mb:5", "at least 20"),
    ],
)
def test_allocator_options_that_the_device_refuses(text, words, monkeypatch):
    monkeypatch.setenv("PYTORCH_NPU_ALLOC_CONF", text)
    with pytest.raises(InputError, match=words):
        allocator.options()


def test_empty_cache_waits_for_the_device(watch):
    with torch.npu.stream(torch.npu.Stream()):
        x = torch.ones(4, device="npu")
    torch.npu.empty_cache()
    assert x.sum().item() == 4 and watch.findings().races == []


def test_a_result_that_cannot_fit_raises_before_the_host_is_asked_for_it():
    """Each would take terabytes, which the host refuses with another error."""
    column = torch.ones(1 << 20, 1, dtype=torch.float16, device="npu")
    out, failures = column.new_empty(0), torch.npu.memory_stats()["num_ooms"]
    calls = [
        lambda: column * column.T,
        lambda: torch.mul(column, column.T, out=out),
        lambda: column @ column.T,
        lambda: column.repeat(1, 1 << 20),
        lambda: torch.cat([column.expand(-1, 1 << 19)] * 2),
    ]
    for call in calls:
        with pytest.raises(torch.OutOfMemoryError, match=r"Tried to allocate 2048\.00 GiB"):
            call()
    assert torch.npu.memory_stats()["num_ooms"] == failures + len(calls)


def test_scratch_that_would_not_fit_is_no_failure():
    x = torch.ones(20 * MIB, dtype=torch.uint8, device="npu")
    scale = x.new_ones(1, dtype=torch.float32)
    torch.npu.set_per_process_memory_fraction(64 * MIB / (64 << 30))
    try:
        assert x.sum(dtype=torch.int64).item() == 20 * MIB  # the CPU first widens all of it
        assert (x >= scale).all()
    finally:
        torch.npu.set_per_process_memory_fraction(1.0)


def test_large_zeros_take_no_host_memory_and_leave_their_neighbours():
    resident = psutil.Process().memory_info
    before = resident().rss
    cache = torch.zeros(8 << 30, dtype=torch.int8, device="npu")
    assert resident().rss - before < 64 << 20
    part = cache[: 70 << 20].fill_(1)
    part[3:-5].zero_()
    assert part.cpu().nonzero().flatten().tolist() == [0, 1, 2, *range((70 << 20) - 5, 70 << 20)]
