"""What torch_npu has besides the device itself: ranges, counters, snapshots, switches and helpers."""

import gc
import json
import pickle
from multiprocessing.reduction import ForkingPickler

import pytest
import torch
from torch import npu
from torch.cuda import _memory_viz
from torch.utils.checkpoint import checkpoint

import torch_npu
from torch_npu import profiler
from torch_npu.npu import _hints


def ones(*shape):
    return torch.ones(shape, device="npu")


def test_ranges_cover_their_kernels_in_a_profile(tmp_path):
    x = ones(64, 64)
    config = profiler._ExperimentalConfig(mstx=True, mstx_domain_exclude=["hidden"])
    with profiler.profile(experimental_config=config) as profile:
        outer = npu.mstx.range_start("outer")
        x.neg()
        npu.mstx.mstx_range("product", npu.current_stream())(torch.mm)(x, x)
        assert [npu.mstx.range_push("unseen", domain="hidden"), npu.mstx.range_pop("hidden")] == [0, 0]
        npu.mstx.range_end(outer)
        npu.mstx.mark("done")
        x.abs()
    profile.export_chrome_trace(tmp_path / "trace.json")
    events = {event["name"]: event for event in json.loads((tmp_path / "trace.json").read_text())}
    span = {name: (each["ts"], each["ts"] + each.get("dur", 0)) for name, each in events.items() if "ts" in each}
    assert span["product"] == span["aten::mm"] and "unseen" not in span
    assert span["outer"] == pytest.approx((span["aten::neg"][0], span["aten::mm"][1]))
    assert span["done"][0] == pytest.approx(span["outer"][1], abs=1e-3)
    with pytest.warns(UserWarning, match="needs a message"):
        assert (npu.mstx.range_start(""), npu.mstx.range_pop()) == (0, -1)


def test_flops_are_those_of_products():
    counter, x = torch_npu.utils.FlopsCounter(), ones(3, 4)
    x @ x.T
    counter.start()
    (x @ x.T).exp()
    counter.pause()
    x.T @ x
    counter.resume()
    assert counter.get_flops() == [72, 72 + 96]
    counter.stop()
    x @ x.T
    assert counter.get_flops() == [0, 0]


def test_a_snapshot_has_the_history_and_pytorch_reads_it(tmp_path):
    npu.empty_cache()
    npu.memory._record_memory_history(max_entries=100)
    try:
        kept, gone = ones(1000), torch.empty(3 << 28, dtype=torch.uint8, device="npu")
        address = gone.data_ptr()
        del gone
        npu.empty_cache()
        npu.memory._dump_snapshot(tmp_path / "snapshot.pickle")
    finally:
        npu.memory._record_memory_history(None)
    snapshot = pickle.loads((tmp_path / "snapshot.pickle").read_bytes())
    actions = [entry["action"] for entry in snapshot["device_traces"][0] if entry["addr"] == address]
    assert actions == ["segment_alloc", "alloc", "free_requested", "free_completed", "segment_free"]
    blocks = {block["address"]: block for segment in snapshot["segments"] for block in segment["blocks"]}
    block = blocks[kept.data_ptr()]
    assert (block["requested_size"], block["frames"][0]["name"]) == (4000, "ones")
    assert "768.0MiB" in _memory_viz.trace(snapshot) and "total_reserved" in _memory_viz.segsum(snapshot)
    assert not npu.memory._snapshot()["device_traces"][0]


def test_allocator_settings_and_raw_blocks():
    def taken():
        before = npu.memory_allocated()
        address = npu.caching_allocator_alloc(1200, stream=npu.Stream().npu_stream)
        size = npu.memory_allocated() - before
        npu.caching_allocator_delete(address)
        assert npu.memory_allocated() == before
        return size

    gc.collect()
    kept = ones(1)
    npu.memory._set_allocator_settings("roundup_power2_divisions:4,max_split_size_mb:64")
    try:
        assert npu.memory_stats()["max_split_size"] == 64 << 20
        with pytest.warns(UserWarning, match="keeps expandable_segments:False"):
            npu.memory._set_allocator_settings("expandable_segments:True")
        with pytest.raises(RuntimeError, match="cannot use 'foo:1'"):
            npu.memory._set_allocator_settings("foo:1")
    finally:
        npu.memory._set_allocator_settings("")
    assert (taken(), npu.memory_stats()["max_split_size"], kept.item()) == (1536, -1, 1)


def test_swapped_memory_is_not_the_devices(watch):
    gc.collect()
    before = npu.memory_allocated()
    row = torch_npu.empty_with_swapped_memory([3, 500], dtype=torch.float16, device="npu")[1]
    gc.collect()
    assert npu.memory_allocated() == before
    torch.zeros(1500, dtype=torch.float16).pin_memory()
    assert row.is_npu and row.fill_(2).sum().item() == 1000
    assert not watch.findings().shown


def test_rng_state_and_host_functions_take_effect_at_replay():
    graph, calls = npu.NPUGraph(), []
    with npu.graph(graph):
        torch.rand(4, device="npu")
        state = npu.get_rng_state()
        first = torch.rand(4, device="npu")
        npu.set_rng_state(state)
        again = torch.rand(4, device="npu")
        npu._launch_host_func(npu.current_stream(), calls.append, "called")
    assert not calls
    drawn = []
    for _ in range(2):
        graph.replay()
        drawn.append(first.tolist())
        assert again.tolist() == drawn[-1]
    assert drawn[0] != drawn[1] and calls == ["called"] * 2


@pytest.mark.parametrize("reentrant", [False, True])
def test_a_checkpoint_recomputes_the_same_dropout(reentrant):
    def square_and_gradient():
        x = ones(64).requires_grad_()
        y = checkpoint(lambda own: torch.nn.functional.dropout(own) * own, x, use_reentrant=reentrant)
        y.sum().backward()
        return y, x.grad

    with npu.graph(graph := npu.NPUGraph()):
        captured = square_and_gradient()
    graph.replay()
    for y, gradient in (captured, square_and_gradient()):
        assert torch.equal(2 * y, gradient) and 0 < y.count_nonzero() < 64


@pytest.mark.parametrize("overflowing", [0, 1])
def test_one_overflow_skips_every_optimizer_until_the_update(overflowing):
    weights = [ones(1).requires_grad_() for _ in range(2)]
    optimizers, scaler = [torch.optim.SGD([weight], lr=1) for weight in weights], npu.amp.GradScaler(4.0)
    for factor, wanted in ((torch.inf, [1, 1]), (1, [0, 0])):
        scaler.scale(weights[overflowing] * factor + weights[1 - overflowing]).backward()
        scaler.unscale_(optimizers[overflowing])
        for optimizer in optimizers:
            scaler.step(optimizer)
            optimizer.zero_grad()
        scaler.update()
        assert [weight.item() for weight in weights] == wanted
    assert scaler.get_scale() == 2


def test_limits_are_checked_and_kept(monkeypatch):
    monkeypatch.setattr(_hints, "_of_devices", {})
    stream = npu.SyncLaunchStream(1)
    assert npu.ExternalStream(stream.npu_stream, 1) == stream
    with pytest.raises(RuntimeError, match="cannot limit"):
        npu.set_device_limit(1, 21)
    npu.set_device_limit(1, vector_num=24)
    npu.set_stream_limit(stream, 8)
    assert npu.get_stream_limit(stream) == {"cube_core_num": 8, "vector_core_num": 24}
    npu.reset_stream_limit(stream)
    assert npu.get_stream_limit(stream) == npu.get_device_limit(1) != npu.get_device_limit(0)
    with pytest.raises(RuntimeError, match="only once"):
        npu.set_device_limit(0, 8)


def test_options_and_switches():
    with npu.aclnn.flags(allow_hf32=False), npu.sdp_kernel(enable_flash=False):
        assert (torch_npu._C._npu_getOption("ALLOW_CONV_HF32"), npu.flash_sdp_enabled()) == (b"disable", False)
    assert npu.conv.allow_hf32 and npu.flash_sdp_enabled() and torch_npu._C._npu_getOption("UNSET") is None
    with pytest.raises(ValueError, match="must_keep_origin_dtype"):
        npu.set_option({"ACL_PRECISION_MODE": "fast"})
    with pytest.raises(NotImplementedError, match=r"npu\.stress_detect"):
        npu.stress_detect()
    with pytest.raises(NotImplementedError, match="ipc_handle"):
        npu.Event(interprocess=True).ipc_handle()


def test_determinism_holds_between_its_marks_in_both_directions():
    seen = []
    inside = npu.enable_deterministic_with_backward(ones(1).requires_grad_()) * 2
    inside.register_hook(lambda _: seen.append(npu._get_deterministic_level()))
    seen.append(npu._get_deterministic_level())
    npu.disable_deterministic_with_backward(inside).backward()
    assert [*seen, npu._get_deterministic_level()] == [1, 1, 0]


def test_combined_tensors_share_one_buffer():
    tensors = [torch.nn.Parameter(ones(2, 2)), ones(3) * 2]
    combined = torch_npu.utils.npu_combine_tensors(tensors).mul_(3)
    assert [tensor.tolist() for tensor in tensors] == [[[3, 3], [3, 3]], [6, 6, 6]]
    assert torch_npu.utils.get_part_combined_tensor(combined, 4, 3).data_ptr() == tensors[1].data_ptr()
    assert [torch_npu.utils.is_combined_tensor_valid(combined, each) for each in (tensors, [ones(1)])] == [True, False]


def test_a_tensor_for_another_process_is_a_copy():
    x = torch.arange(6, device="npu").bfloat16().view(2, 3).T
    with pytest.warns(UserWarning, match="sends a copy"):
        received = pickle.loads(ForkingPickler.dumps(x))
        rebuild, arguments = torch.multiprocessing.reductions.reduce_tensor(x)
    assert torch.equal(received, x) and rebuild is torch_npu.multiprocessing.reductions.rebuild_npu_tensor
    assert rebuild(*arguments[:6], 2, *arguments[7:]).device.index == 2


@pytest.mark.filterwarnings("ignore:TypedStorage")
def test_legacy_storages():
    storage = npu.HalfStorage([1, 2])
    assert isinstance(storage, npu.HalfStorage) and not isinstance(ones(1).storage(), npu.HalfStorage)
    assert (ones(1).storage().type(), npu.HalfTensor(storage).tolist()) == ("torch_npu.npu.FloatStorage", [1, 2])
