"""Every class of race, each with its corrected twin, and the safe patterns that must not alarm.

A racy program takes `fixed`. Its two lines end in `# first` and `# second`.
"""

import threading

import pytest
import torch
from torch.npu import Event, Stream, current_stream, stream, synchronize

from support import marks

RACY = {}
SAFE = []


def racy(kind):
    return lambda program: RACY.setdefault(program, kind) and program


def safe(program):
    SAFE.append(program)
    return program


def settled(*shape, device="npu"):
    tensor = torch.ones(*shape, device=device)
    synchronize(device)
    return tensor


@racy("read-after-write")
def read_after_write(fixed):
    x, side = settled(8), Stream()
    with stream(side):
        x.fill_(2)  # first
    x.record_stream(side)
    if fixed:
        current_stream().wait_stream(side)
    x.sum()  # second


@racy("write-after-read")
def producer_refills_without_waiting_back(fixed):
    x, side = settled(8), Stream()
    for step in range(4):
        if fixed:
            side.wait_stream(current_stream())
        with stream(side):
            x.fill_(step)  # second
        current_stream().wait_stream(side)
        x.sum()  # first


@racy("write-after-write")
def write_after_write(fixed):
    x, side = settled(8), Stream()
    x.zero_()  # first
    if fixed:
        side.wait_stream(current_stream())
    with stream(side):
        x.fill_(1)  # second
    synchronize()


@racy("read-after-write")
def reversed_wait(fixed):
    x, side = settled(8), Stream()
    with stream(side):
        x.fill_(2)  # first
    current_stream().wait_stream(side) if fixed else side.wait_stream(current_stream())
    x.sum()  # second
    synchronize()


@racy("read-after-write")
def wait_before_record(fixed):
    x, side, done = settled(8), Stream(), Event()
    done.wait()
    with stream(side):
        x.fill_(2)  # first
        done.record()
    if fixed:
        done.wait()
    x.sum()  # second
    synchronize()


@racy("read-after-write")
def event_recorded_before_the_write(fixed):
    x, side = settled(8), Stream()
    done = side.record_event()
    with stream(side):
        x.fill_(2)  # first
    if fixed:
        done.record(side)
    done.wait()
    x.sum()  # second
    synchronize()


@racy("read-after-write")
def reduction_waits_for_one_of_several_producers(fixed):
    parts, producers = settled(3, 8), [Stream() for _ in range(3)]
    for part, producer in zip(parts, producers, strict=True):
        with stream(producer):
            part.mul_(2)  # first
    for producer in producers if fixed else producers[-1:]:
        current_stream().wait_stream(producer)
    parts.sum(0)  # second
    synchronize()


@racy("read-after-write")
def overlapping_views(fixed):
    x, side = settled(8), Stream()
    with stream(side):
        x.fill_(2)  # first
    if fixed:
        side.synchronize()
    x[2:].sum()  # second
    synchronize()


@racy("write-after-write")
def indexed_writes_share_a_row(fixed):
    cache, side = settled(64, 4), Stream()
    mine, theirs = torch.arange(0, 32).npu(), torch.arange(32 if fixed else 31, 64).npu()
    row = settled(4)
    with stream(side):
        cache[mine] = row  # first
    cache.index_fill_(0, theirs, 0)  # second
    synchronize()


@racy("memory-reuse")
def noise_recycled_before_use(fixed):
    side, weights = Stream(), settled(4321)
    with stream(side):
        noise = torch.randn(4321, device="npu")
    current_stream().wait_stream(side)
    weights.add_(noise)  # first
    if fixed:
        noise.record_stream(current_stream())
    del noise
    with stream(side):
        torch.randn(4321, device="npu")  # second
    synchronize()


@racy("memory-reuse")
def weights_freed_by_resize_during_a_download(fixed):
    torch.npu.empty_cache()
    weights, side = settled(3 << 20), Stream()
    with stream(side):
        saved = weights.to("cpu", non_blocking=True)  # first
    if fixed:
        weights.record_stream(side)
    weights.untyped_storage().resize_(0)
    torch.zeros(3 << 20, device="npu")  # second
    synchronize()
    assert saved.sum() == 3 << 20


@racy("write-after-read")
def next_offsets_written_ahead_of_their_upload(fixed):
    staging, offsets = torch.zeros(8, dtype=torch.int64).pin_memory(), settled(8).long()
    for step in range(3):
        staging.fill_(step)  # second
        offsets.copy_(staging, non_blocking=True)  # first
        if fixed:
            current_stream().record_event().synchronize()
    synchronize()


@racy("read-after-write")
def download_read_early(fixed):
    result = settled(8).to("cpu", non_blocking=True)  # first
    if fixed:
        current_stream().synchronize()
    result.sum()  # second


@racy("read-after-write")
def loader_thread(fixed):
    x, side = settled(8), Stream()

    def load():
        with stream(side):
            x.fill_(2)  # first

    loader = threading.Thread(target=load)
    loader.start()
    loader.join()
    if fixed:
        current_stream().wait_stream(side)
    x.sum()  # second
    synchronize()


@racy("read-after-write")
def running_statistics_of_batch_norm(fixed):
    norm, x, side = torch.nn.BatchNorm1d(4).npu(), settled(3, 4), Stream()
    with stream(side), torch.no_grad():
        norm(x)  # first
    if fixed:
        current_stream().wait_stream(side)
    norm.running_mean.sum()  # second
    synchronize()


@racy("read-after-write")
def copy_under_inference_mode(fixed):
    x, side = settled(8), Stream()
    with torch.inference_mode():
        with stream(side):
            x.fill_(2)  # first
        if fixed:
            current_stream().wait_stream(side)
        x.to(torch.float16)  # second
    synchronize()


@racy("read-after-write")
def only_one_device_synchronized(fixed):
    x, side = settled(8, device="npu:1"), Stream(1)
    with stream(side):
        x.fill_(2)  # first
    synchronize(1 if fixed else 0)
    x.sum()  # second
    synchronize(1)


@racy("read-after-write")
def side_stream_belongs_to_another_device(fixed):
    x, side = settled(8, device="npu:1"), Stream(1)
    with stream(side):
        x.fill_(2)  # first
    with stream(side if fixed else Stream(0)):
        x.sum()  # second
    synchronize(1)


@racy("read-after-write")
def graph_inputs_refilled_on_an_unordered_stream(fixed):
    x, graph, side = settled(8), torch.npu.NPUGraph(), Stream()
    with torch.npu.graph(graph):
        x * 2
    with stream(side):
        x.fill_(3)  # first
    if fixed:
        current_stream().wait_stream(side)
    graph.replay()  # second
    synchronize()


@racy("read-after-write")
def graph_output_read_on_an_unordered_stream(fixed):
    x, graph, side = settled(8), torch.npu.NPUGraph(), Stream()
    with torch.npu.graph(graph):
        y = x * 2
    graph.replay()  # first
    if fixed:
        side.wait_stream(current_stream())
    with stream(side):
        y.sum()  # second
    synchronize()


@racy("write-after-read")
def weight_overwritten_during_backward(fixed):
    x, weight, side = settled(8).requires_grad_(), settled(8), Stream()
    y = (x * weight).sum()  # first
    synchronize()
    y.backward()
    if fixed:
        side.wait_stream(current_stream())
    with stream(side):
        weight.zero_()  # second
    synchronize()


@safe
def many_readers_of_settled_data():
    x = settled(8)
    for _ in range(4):
        with stream(Stream()):
            x.sum()
    synchronize()


@safe
def disjoint_and_interleaved_slices():
    x = settled(6, 8)
    for part in (x[:2], x[2:, 0::2], x[2:, 1:4:2], x[2:, 5], x[2:, 7]):
        with stream(Stream()):
            part.add_(1)
    synchronize()


@safe
def order_through_a_third_stream():
    x, first, second = settled(8), Stream(), Stream()
    with stream(first):
        x.fill_(2)
    second.wait_stream(first)
    current_stream().wait_stream(second)
    x.sum()


@safe
def two_objects_for_one_stream():
    x, pool = settled(8), [Stream() for _ in range(33)]
    for side in (pool[0], pool[32]):
        with stream(side):
            x.add_(1)
    synchronize()


@safe
def metadata_reads_no_data():
    x = settled(2, 4)
    with stream(Stream()):
        x.fill_(2)
    x.new_zeros(3), torch.ones_like(x), torch.randn_like(x), x.is_same_size(x), x.T.unsqueeze(0), x.split(1), x.detach()
    synchronize()


@safe
def fresh_memory_first_used_elsewhere():
    x = torch.empty(8, device="npu")
    with stream(Stream()):
        x.fill_(1)
    synchronize()


@safe
def indexed_accesses_to_different_rows():
    cache, values = settled(200, 4), settled(40, 4)
    slots = torch.randperm(200).view(5, 40).npu()
    accesses = [
        lambda rows: cache.index_put_((rows,), values),
        lambda rows: cache.index_copy_(0, rows, values),
        lambda rows: cache.scatter_(0, rows[:, None].expand(40, 4), values),
        lambda rows: torch.nn.functional.embedding(rows, cache),
        lambda rows: cache[rows],
    ]
    for access, rows in zip(accesses, slots, strict=True):
        with stream(Stream()):
            access(rows)
    synchronize()


@safe
def use_after_polling():
    x, side = settled(8), Stream()
    with stream(side):
        torch.npu._sleep(10**9)
        x.fill_(2)
    assert not side.query()
    while not side.query():
        pass
    x.sum()


@safe
def use_after_a_blocking_read_on_the_producer():
    for read in (lambda x: x[0].item(), torch.Tensor.cpu, torch.nonzero, lambda x: x[x > 0]):
        x = settled(8)
        with stream(Stream()):
            read(x.fill_(2))
        x.sum()
        synchronize()


@safe
def free_ordered_after_the_use():
    for order in (current_stream().wait_stream, Stream.synchronize):
        x, side = settled(8), Stream()
        with stream(side):
            x.sum()
        order(side)
        del x
        settled(8)


@safe
def backward_across_streams():
    x, side = settled(8).requires_grad_(), Stream()
    with stream(side):
        y = x * 2
    current_stream().wait_stream(side)
    y.sum().backward()
    x.grad.sum()
    synchronize()


@safe
def copy_between_devices():
    x = torch.ones(8, device="npu:0").mul_(2)
    y = x.to("npu:1")
    x.zero_()
    assert y.sum().item() == 16


@safe
def pinned_source_freed_early():
    for value in range(3):
        torch.full((8,), value).pin_memory().to("npu", non_blocking=True)


@pytest.mark.parametrize("program", RACY, ids=lambda program: program.__name__)
def test_race_is_found_once(program, watch):
    program(fixed=False)
    findings = watch.findings()
    assert [(race["kind"], marks(race)) for race in findings.races] == [(RACY[program], ("first", "second"))]
    assert findings.warnings == []


@pytest.mark.parametrize("program", RACY, ids=lambda program: program.__name__)
def test_corrected_twin_is_clean(program, watch):
    program(fixed=True)
    assert watch.findings().shown == []


@pytest.mark.parametrize("program", SAFE, ids=lambda program: program.__name__)
def test_safe_pattern_does_not_alarm(program, watch):
    program()
    assert watch.findings().shown == []


def test_one_defect_is_one_finding_with_a_count(watch):
    x, side = settled(8), Stream()
    for _ in range(10):
        with stream(side):
            x.fill_(2)
        x.sum()
        x.max()
        synchronize()
    (race,) = watch.findings().races
    assert race["count"] == 20
    assert "default_stream().wait_stream(" in race["fix"]


def test_reuse_names_the_allocation_the_use_and_the_reuse(watch):
    noise_recycled_before_use(fixed=False)
    (race,) = watch.findings().races
    assert race["allocation"]["source"].startswith("noise = ")
    assert race["reuse"]["line"] == race["second"]["line"]
    assert "record_stream" in race["fix"]


def test_missing_record_stream_that_has_not_struck_is_a_warning(watch):
    x = settled(8)
    with stream(Stream()):
        x.sum()
    del x
    findings = watch.findings()
    assert findings.races == []
    found = [(item["kind"], item["source"], item["freed"]["source"]) for item in findings.warnings]
    assert found == [("missing-record-stream", "x.sum()", "del x")]
