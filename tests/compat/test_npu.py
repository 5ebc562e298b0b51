"""torch.npu"""

import collections
import threading

import pytest
import torch
from torch import npu

import torch_npu
from support import python
from torch_npu.utils import _npu_trace


def test_devices():
    assert npu is torch_npu.npu
    assert (npu.is_available(), npu.device_count(), npu.get_device_name(), npu.get_soc_version()) == (
        True,
        8,
        "Ascend910B3",
        223,
    )
    properties = npu.get_device_properties("npu:7")
    assert (properties.cube_core_num, properties.vector_core_num, properties.total_memory) == (20, 40, 64 << 30)
    assert torch.accelerator.current_accelerator().type == "npu"
    with npu.device(2):
        x = torch.ones(1).npu()
        npu.set_device(-1)
        assert npu.current_device() == torch.accelerator.current_device_index() == 2
    assert (x.device.index, x.is_npu, npu.current_device()) == (2, True, 0)
    with npu.device_of(x):
        assert npu.current_device() == 2


def test_bad_devices():
    with pytest.raises(AssertionError):
        npu.get_device_name(8)
    with pytest.raises(ValueError, match="npu device"):
        npu.get_device_properties("cpu")
    with pytest.raises(RuntimeError, match="npu:8"):
        torch.ones(1, device="npu:8")


def test_streams_come_from_a_pool_and_are_current_per_thread():
    pool = [npu.Stream() for _ in range(33)]
    assert pool[0] == pool[32] and len(set(pool)) == len({s.npu_stream for s in pool}) == 32
    seen = []
    with npu.stream(npu.Stream(3)), npu.stream(None):
        assert npu.current_device() == 3
        assert npu.current_stream() != npu.default_stream()
        thread = threading.Thread(target=lambda: seen.append(npu.current_stream(3)))
        thread.start()
        thread.join()
    assert seen == [npu.default_stream(3)] == [npu.current_stream(3)]
    with pool[1]:
        assert torch.accelerator.current_stream() == npu.current_stream() == pool[1]


def test_events():
    start, end = npu.Event(enable_timing=True), npu.Event(enable_timing=True)
    assert start.query()
    with pytest.raises(RuntimeError, match="recorded"):
        start.elapsed_time(end)
    npu.synchronize()
    start.record()
    npu._sleep(1_800_000)
    end.record()
    assert not end.query()
    assert start.elapsed_time(end) == pytest.approx(1.02)
    assert end.query()
    with pytest.raises(RuntimeError, match="does not match"):
        end.record(npu.default_stream(1))


def test_external_event_serves_one_wait(watch):
    x, event, side = torch.ones(4, device="npu"), npu.ExternalEvent(), npu.Stream()
    for value in (2, 3):
        with npu.stream(side):
            event.wait()
            total = x.sum()
        assert not side.query()
        x.fill_(value)
        event.record()
        side.synchronize()
        assert total.item() == 4 * value
    assert not watch.findings().races


def test_sync_debug_mode():
    x = torch.ones(1, device="npu")
    npu.set_sync_debug_mode("error")
    try:
        x + 1
        with pytest.raises(RuntimeError, match="synchronizing"):
            x.item()
    finally:
        npu.set_sync_debug_mode(0)


def test_generators_are_per_device_and_apart_from_the_cpus():
    def draw(device="npu"):
        return torch.nn.functional.dropout(torch.randn(64, device=device)).tolist()

    torch.manual_seed(7)
    on_cpu, first, state, second = torch.get_rng_state(), draw(), npu.get_rng_state(), draw()
    assert first != second and first == draw("npu:1")
    assert torch.equal(torch.get_rng_state(), on_cpu)
    npu.set_rng_state(state)
    assert (draw(), npu.initial_seed()) == (second, 7)

    own = [torch.rand(3, device="npu", generator=torch.Generator("npu").manual_seed(1)).tolist() for _ in range(2)]
    assert own[0] == own[1]
    with pytest.raises(RuntimeError, match="generator"):
        torch.rand(3, device="npu", generator=torch.Generator())


def test_autocast_has_the_vendors_lists():
    half, functional = torch.ones(1, 2, 4, 4, dtype=torch.float16, device="npu"), torch.nn.functional
    with torch.autocast("npu", torch.float16):
        kept = functional.rms_norm(half, [4], half[0, 0, 0]), functional.interpolate(half, scale_factor=2)
        widened = functional.layer_norm(half, [4]), half.exp(), torch.linalg.vecdot(half.float(), half.float())
        narrowed = half.float() @ half.float()
    assert [each.dtype for each in (*kept, narrowed, *widened)] == [torch.float16] * 3 + [torch.float32] * 3


def test_legacy_tensor_types():
    x = npu.FloatTensor([1, 2])
    assert isinstance(x, npu.FloatTensor) and not isinstance(x, npu.HalfTensor)
    assert x.type(npu.HalfTensor).dtype == torch.float16
    assert npu.LongTensor(2, 3).shape == (2, 3)


def test_unknown_operator_is_an_attribute_error():
    with pytest.raises(AttributeError, match=r"has no attribute .npu_nothing"):
        torch_npu.npu_nothing  # noqa: B018


def test_trace_callbacks():
    seen = collections.defaultdict(list)
    hooks = ["memory_allocation", "record_stream", "erase_stream", "event_record", "memory_deallocation"]

    def register(make):
        for hook in hooks:
            getattr(_npu_trace, f"register_callback_for_npu_{hook}")(make(hook), "test")

    register(lambda hook: lambda *subjects: seen[hook].append(subjects))
    x, side = torch.empty(4, device="npu"), npu.Stream()
    address, event = x.data_ptr(), side.record_event()
    x.record_stream(side)
    torch_npu.erase_stream(x, side)
    del x
    register(lambda hook: lambda *subjects: None)
    on_side = (address, side.npu_stream)
    assert [seen[hook][-1] for hook in hooks] == [
        (address,),
        on_side,
        on_side,
        (event.npu_event, side.npu_stream),
        (address,),
    ]


def test_fork_after_use_is_refused_and_before_use_is_fine():
    source = """
        import os, torch
        def child():
            if os.fork() == 0:
                try:
                    print(torch.ones(2, device="npu").sum().item(), flush=True)
                except RuntimeError as error:
                    print("forked" in str(error), flush=True)
                os._exit(0)
            os.wait()
        torch.manual_seed(0)
        print(torch.npu.is_initialized(), flush=True)
        child()
        torch.ones(1).npu()
        child()
    """
    assert python(source).split() == ["False", "2.0", "True"]


def test_transfer_to_npu():
    source = """
        import io, torch
        from torch_npu.contrib import transfer_to_npu
        from torch.cuda.amp import GradScaler, autocast
        assert torch.cuda.is_available() and torch.cuda.device_count() == 8
        model = torch.nn.Linear(2, 2).cuda()
        x = torch.ones(2, 2, device="cuda")
        with torch.device("cuda:1"):
            inside = torch.zeros(1)
        torch.save(x.cpu(), file := io.BytesIO())
        file.seek(0)
        tensors = [x, x.to(2), x.cpu().to(torch.device("cuda")), x.cuda(3), x.new_ones(1, device="cuda:4"), inside,
                   torch.load(file, map_location="cuda:5"), torch.cuda.DoubleTensor(1), model.to("cuda").weight,
                   torch.rand(1, device=0, generator=torch.Generator("cuda"))]
        print([t.device.index for t in tensors], all(t.is_cuda and t.is_npu for t in tensors))
        with torch.autocast("cuda"), torch.cuda.stream(torch.cuda.Stream(torch.device("cuda"))):
            print(model(x).dtype, GradScaler().is_enabled(), torch.jit.script(model) is model)
        torch.cuda.synchronize("cuda:0")
        print(torch.compile(lambda v: v.to("cuda") * 2)(x).sum().item(), torch.cuda.CUDAGraph is torch.npu.NPUGraph)
    """
    assert python(source).splitlines() == ["[0, 2, 0, 3, 4, 1, 5, 0, 0, 0] True", "torch.float16 True True", "8.0 True"]
