"""The host as a party to races, through torch, NumPy and tolist; and correct programs left alone."""

import faulthandler

import numpy as np
import pytest
import torch

from support import marks, run_source

SIZES = [4, 100_000]


def pinned(size):
    return torch.zeros(size).pin_memory()


@pytest.mark.parametrize("size", SIZES)
def test_numpy_refill_is_found_at_its_line(size, watch):
    staging = pinned(size)
    array = staging.numpy()
    uploaded = staging.to("npu", non_blocking=True)  # first
    array[:] = 0  # second
    assert uploaded.sum().item() == 0
    assert [marks(race) for race in watch.findings().races] == [("first", "second")]


def test_numpy_refill_of_part_of_a_page_is_found_at_the_sync(watch):
    staging = pinned(64)
    array = staging.numpy()
    staging[8:16].to("npu", non_blocking=True)  # first
    array[9] = 1
    torch.npu.synchronize()  # second
    (race,) = watch.findings().races
    assert marks(race) == ("first", "second")
    assert "noticed" in race["note"]


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("read", [torch.sum, torch.Tensor.tolist, lambda x: x.numpy().sum(), lambda x: x[-1].item()])
def test_download_read_early(read, size, watch):
    result = torch.ones(size, device="npu").to("cpu", non_blocking=True)
    read(result)
    torch.npu.synchronize()
    assert [(race["kind"], race["count"]) for race in watch.findings().races] == [("read-after-write", 1)]
    assert result.sum() == size


@pytest.mark.parametrize("read", [torch.clone, lambda x: x.tolist(), lambda x: x[torch.tensor([1])]])
def test_download_into_part_of_a_page_read_early(read, watch):
    results = pinned(64)
    results[8:16].copy_(torch.ones(8, device="npu"), non_blocking=True)
    read(results[:8]), read(results[16:])
    assert watch.findings().races == []
    read(results[8:16])
    assert len(watch.findings().races) == 1


def test_reading_an_upload_and_viewing_a_download_are_safe(watch):
    staging = pinned(5000)
    result = staging.to("npu", non_blocking=True).to("cpu", non_blocking=True)
    staging.sum(), staging.numpy().sum(), staging.tolist()
    array, row = result.numpy(), result.view(2, -1)[0]
    torch.npu.synchronize()
    assert array.sum() == row.sum() == 0
    assert watch.findings().races == []


def test_round_trips_through_one_buffer_on_one_stream_are_safe(watch):
    staging, x = pinned(64)[3:40], torch.ones(37, device="npu")
    for _ in range(3):
        staging.copy_(x * 2, non_blocking=True)
        x.copy_(staging, non_blocking=True)
    torch.npu.synchronize()
    assert staging.tolist() == [8] * 37
    assert watch.findings().races == []


def test_system_calls_on_the_other_half_of_a_double_buffer_work(watch, tmp_path):
    halves = pinned(2 * 3000).view(2, 3000)
    halves[0].copy_(torch.ones(3000, device="npu"), non_blocking=True)
    np.save(tmp_path / "half.npy", halves[1].numpy())
    with open(tmp_path / "half.npy", "rb", buffering=0) as file:
        assert file.readinto(halves[1].numpy()) == 4 * 3000
    torch.npu.synchronize()
    assert watch.findings().races == []


def test_faulthandler_does_not_make_the_finding_fatal(watch):
    for toggle in (faulthandler.disable, lambda: faulthandler.enable(2)):
        result = torch.ones(8, device="npu").to("cpu", non_blocking=True)
        toggle()
        assert result.numpy().sum() == 8
        assert len(watch.findings().races) == 1


def test_dataloader_workers_run_beside_copies_in_flight(watch):
    data = torch.arange(4096.0).view(64, 64).pin_memory()
    data.to("npu", non_blocking=True)
    loader = torch.utils.data.DataLoader(data, batch_size=8, num_workers=2, pin_memory=True)
    total = sum(batch.to("npu", non_blocking=True).sum() for batch in loader)
    assert total.item() == data.sum().item()
    assert watch.findings().races == []


def test_real_crash_is_still_fatal_and_reported(tmp_path):
    run = run_source(
        tmp_path,
        """
        import ctypes, faulthandler, resource, torch
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        faulthandler.enable()
        result = torch.ones(8, device="npu").to("cpu", non_blocking=True)
        ctypes.string_at(0)
        """,
    )
    assert run.status == -11
    assert "Segmentation fault" in run.stderr
    assert run.report["launches"] == 2


def test_watching_tolist_does_not_disturb_the_compiler(watch):
    x = torch.tensor([2, 3]).npu()
    with torch._dynamo.config.patch(capture_scalar_outputs=True):
        assert torch.compile(lambda v: v * v.tolist()[1], fullgraph=True)(x).tolist() == [6, 9]
