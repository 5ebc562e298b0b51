"""The host as a party to races, through torch, NumPy and tolist; and correct programs left alone."""

import faulthandler
import random
import signal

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


def test_numpy_refill_of_part_of_a_page_is_found_at_its_line(watch):
    staging = pinned(64)
    array = staging.numpy()
    staging[8:16].to("npu", non_blocking=True)  # first
    array[:8] = array[16:24] = 1
    array[9] = 0  # second
    assert [marks(race) for race in watch.findings().races] == [("first", "second")]


READS = [np.sum, np.max, np.copy, np.ndarray.tolist, np.ndarray.tobytes, lambda x: x + 1, lambda x: x.astype("f8")]
WRITES = [lambda x: x.fill(0), lambda x: np.add(x, 1, out=x), lambda x: np.copyto(x, np.ones_like(x))]


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int16, torch.float32, torch.int64, torch.float64])
def test_raw_accesses_race_exactly_where_they_meet_a_copy(dtype, watch):
    draw, size = random.Random(0), 3 * 4096 // dtype.itemsize
    buffer = torch.zeros(size, dtype=dtype).pin_memory()
    array = buffer.numpy()
    for _ in range(150):
        start = draw.choice([0, size // 3, draw.randrange(size - 300)]) + draw.randrange(8)
        copied = slice(start, start + draw.choice([1, 1, 3, 40, 200]), draw.choice([1, 1, 7]))
        first = max(0, start + draw.randrange(-70, 70))
        touched = slice(first, first + draw.choice([1, 5, 33, 100, 5000]), draw.choice([1, 1, 1, 2]))
        downloads, use = draw.random() < 0.7, draw.choice(READS + WRITES)
        on_device = torch.empty(buffer[copied].shape, dtype=dtype, device="npu")
        (buffer[copied] if downloads else on_device).copy_(on_device if downloads else buffer[copied], True)
        use(array[touched])
        torch.npu.synchronize()
        meets = not set(range(size)[copied]).isdisjoint(range(size)[touched])
        expected = meets and (downloads or use in WRITES)
        assert bool(watch.findings().races) == expected, (copied, touched, downloads, (READS + WRITES).index(use))


def test_more_copies_in_flight_than_a_process_may_have_mappings(watch):
    x, kept = torch.ones(2, device="npu"), []
    for _ in range(36_000):
        kept += [x.to("cpu", non_blocking=True), torch.empty(2, pin_memory=True)]
    kept[1].numpy().fill(1)
    assert watch.findings().races == []
    for index in (0, 36_000, -2):
        assert kept[index].numpy().sum() == 2
        assert len(watch.findings().races) == 1
    torch.npu.synchronize()
    assert kept[2].numpy().sum() == 2 and watch.findings().races == []


def test_a_system_call_that_races_is_a_finding_and_no_failure(watch, tmp_path):
    result = torch.ones(5000, device="npu").to("cpu", non_blocking=True)  # first
    with open(tmp_path / "result", "wb", buffering=0) as file:
        assert file.write(result.numpy()) == 20_000  # second
    assert [marks(race) for race in watch.findings().races] == [("first", "second")]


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


def test_another_handler_of_faults_does_not_make_the_finding_fatal(watch):
    for toggle in (
        faulthandler.disable,
        lambda: signal.signal(signal.SIGSEGV, signal.SIG_DFL),
        lambda: faulthandler.enable(2),
    ):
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
