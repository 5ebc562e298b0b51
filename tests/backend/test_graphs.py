import copy

import pytest
import torch
from torch.npu import NPUGraph, graph

import torch_npu
import torchair


def elapsed_us(work):
    start, end = torch.npu.Event(enable_timing=True), torch.npu.Event(enable_timing=True)
    torch.npu.synchronize()
    start.record()
    work()
    end.record()
    return start.elapsed_time(end) * 1000


def test_capture_executes_nothing_and_replay_uses_the_same_addresses(watch):
    x, counter, captured = torch.ones(4, device="npu"), torch.zeros(1, device="npu"), NPUGraph()
    watch.restart()
    with graph(captured):
        assert torch.npu.is_current_stream_capturing()
        counter += 1
        y = (x * 2).cumsum(0)
    assert watch.ops() == {}
    assert counter.item() == 0
    address = y.data_ptr()
    for value in (1, 5):
        x.fill_(value)
        captured.replay()
        assert y.tolist() == [2 * value * n for n in (1, 2, 3, 4)]
    assert (counter.item(), y.data_ptr()) == (2, address)


def test_replay_pays_one_dispatch():
    x, captured = torch.ones(4, device="npu"), NPUGraph()
    with graph(captured):
        for _ in range(50):
            x.add_(1)
    kernel = elapsed_us(lambda: x.add_(1)) - 20
    assert 0 < kernel < 5 and elapsed_us(captured.replay) == pytest.approx(20 + 50 * kernel, abs=0.01)


@pytest.mark.parametrize(
    "sync", [torch.Tensor.item, torch.Tensor.cpu, torch.nonzero, lambda _: torch.npu.synchronize()]
)
def test_a_host_sync_fails_and_leaves_the_capture_valid(sync):
    x, captured = torch.ones(1, device="npu"), NPUGraph()
    with graph(captured):
        x += 1
        with pytest.raises(RuntimeError, match="capturing"):
            sync(x)
        x *= 3
    captured.replay()
    assert x.item() == 6


def test_misuse_is_refused(monkeypatch):
    captured = NPUGraph()
    with pytest.raises(RuntimeError, match="non-default stream"):
        captured.capture_begin()
    with torch.npu.stream(torch.npu.Stream()):
        captured.capture_begin()
        with pytest.raises(RuntimeError, match="same stream"), torch.npu.stream(torch.npu.Stream()):
            captured.capture_end()
        captured.capture_end()
    with pytest.raises(RuntimeError, match="already owns"), graph(captured):
        pass
    monkeypatch.setenv("TASK_QUEUE_ENABLE", "2")
    with pytest.raises(RuntimeError, match="TASK_QUEUE_ENABLE"), graph(NPUGraph()):
        pass


@pytest.mark.parametrize("joined", [True, False])
def test_branches_inside_a_graph_are_checked(joined, watch):
    x, side, captured = torch.ones(4, device="npu"), torch.npu.Stream(), NPUGraph()
    with graph(captured):
        side.wait_stream(torch.npu.current_stream())
        with torch.npu.stream(side):
            x.mul_(2)
        if joined:
            torch.npu.current_stream().wait_stream(side)
        y = x + 1
        torch.npu.current_stream().wait_stream(side)
    captured.replay()
    assert y.tolist() == [3] * 4
    assert [race["first"]["source"] for race in watch.findings().races] == ([] if joined else ["x.mul_(2)"])


def test_each_replay_draws_new_numbers_and_follows_new_indices(watch):
    table, row, captured = torch.zeros(4, 8, device="npu"), torch.zeros(1, dtype=torch.long, device="npu"), NPUGraph()
    with graph(captured):
        table.index_copy_(0, row, torch.rand(1, 8, device="npu"))
    captured.replay()
    row.fill_(2)
    torch.npu.synchronize()
    captured.replay()
    with torch.npu.stream(torch.npu.Stream()):
        first = table[0].cpu()
    assert watch.findings().races == []
    assert not torch.equal(first, table[2].cpu())


def test_replay_survives_the_loss_of_its_tensors():
    x, captured = torch.ones(1 << 23, device="npu"), NPUGraph()
    with graph(captured):
        total = x.mul_(0).sum()
    del x
    torch.npu.empty_cache()
    captured.replay()
    assert total.item() == 0


def model():
    torch.manual_seed(0)
    return torch.nn.Sequential(
        torch.nn.Linear(8, 16), torch.nn.LayerNorm(16), torch.nn.GELU("tanh"), torch.nn.Linear(16, 2)
    )


def train(module, device):
    optimizer = torch.optim.SGD(module.parameters(), lr=0.1)
    for step in range(3):
        optimizer.zero_grad()
        module(torch.full((4, 8), float(step), device=device)).square().mean().backward()
        optimizer.step()
    return [parameter.detach().cpu() for parameter in module.parameters()]


def test_graphed_callable_trains_like_the_cpu(watch):
    graphed = torch.npu.make_graphed_callables(model().npu(), (torch.ones(4, 8, device="npu"),))
    torch.testing.assert_close(train(graphed, "npu"), train(model(), "cpu"))
    assert watch.findings().shown == []


@pytest.mark.parametrize("backend", ["inductor", "npu", "aot_eager", torchair.get_npu_backend()])
def test_compiled_model_trains_like_the_cpu(backend):
    torch.compiler.reset()
    torch.testing.assert_close(train(torch.compile(model().npu(), backend=backend), "npu"), train(model(), "cpu"))


@pytest.mark.parametrize("backend", ["inductor", "aot_eager"])
def test_compiled_attention_with_dynamic_shapes(backend):
    def attend(x):
        heads = x.unflatten(2, (2, -1)).transpose(1, 2)
        mixed = torch.nn.functional.scaled_dot_product_attention(heads, heads, heads, is_causal=True)
        return (mixed.transpose(1, 2).flatten(2) @ x.mT).softmax(-1).to(torch.bfloat16)

    torch.compiler.reset()
    compiled = torch.compile(attend, backend=backend, dynamic=True, fullgraph=True)
    for length in (5, 7):
        x = torch.randn(3, length, 8)
        torch.testing.assert_close(compiled(x.npu().requires_grad_()).cpu(), attend(x))


def replaying_torchair():
    config = torchair.CompilerConfig()
    config.mode = "reduce-overhead"
    return {"backend": torchair.get_npu_backend(compiler_config=config)}


@pytest.mark.parametrize("options", [{"mode": "reduce-overhead"}, {"backend": "npugraph_ex"}, replaying_torchair()])
def test_backends_that_ask_for_replay_get_it(options, watch):
    torch.compiler.reset()
    deep = torch.nn.Sequential(*(torch.nn.Linear(8, 8) for _ in range(20)))
    compiled = torch.compile(copy.deepcopy(deep).npu(), **options)
    inputs = [torch.randn(2, 8) for _ in range(3)]
    with torch.no_grad():
        results = [compiled(x.npu()) for x in inputs]
        torch.testing.assert_close([y.cpu() for y in results], [deep(x) for x in inputs])
        x = inputs[0].npu()
        assert elapsed_us(lambda: compiled(x)) < 20 * 20 / 2
    assert watch.findings().shown == []


def test_formats_survive_replay(monkeypatch):
    @torch.library.custom_op("graphs::relabel", mutates_args=())
    def relabel(x: torch.Tensor) -> torch.Tensor:
        return torch_npu.npu_format_cast(x + 1, torch_npu.get_npu_format(x))

    relabel.register_fake(torch.empty_like)
    monkeypatch.setattr(torch.npu.config, "allow_internal_format", True)
    torch.compiler.reset()
    compiled = torch.compile(lambda x: relabel(x), **replaying_torchair())
    given = [torch_npu.npu_format_cast(torch.ones(16, 16).half().npu(), label) for label in (29, 2, 29)]
    assert [torch_npu.get_npu_format(compiled(x)) for x in given] == [29, 2, 29]


def test_replayed_function_still_mutates_its_input():
    torch.compiler.reset()
    bump = torch.compile(lambda x: x.add_(1) * 2, backend="npugraph_ex")
    x = torch.zeros(2, device="npu")
    assert [bump(x).tolist() for _ in range(3)] == [[2, 2], [4, 4], [6, 6]]
