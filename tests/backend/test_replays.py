"""A replay uses the addresses and the host values of its capture: the faults that follow, and their cures."""

import threading

import pytest
import torch
from torch import npu
from torch.nn.functional import scaled_dot_product_attention

import torch_npu
from support import run_source

attend = torch_npu.npu_fused_infer_attention_score
OPTIONS = {"num_heads": 2, "input_layout": "BNSD", "scale": 0.25}


def kinds(watch):
    return [each.kind for each in watch.findings().shown]


@pytest.fixture
def inputs():
    torch.manual_seed(0)
    return [torch.randn(1, 2, length, 16).half().npu() for length in (1, 32, 32)]


def assert_attends_over(length, output, inputs):
    query, key, value = (each.cpu().float()[:, :, :length] for each in inputs)
    expected = scaled_dot_product_attention(query, key, value)
    torch.testing.assert_close(output.cpu().float(), expected, rtol=1e-2, atol=1e-2)


@pytest.mark.parametrize(
    ("refill", "is_stale"),
    [
        (lambda held: held["x"].copy_(torch.ones(4)), False),
        (lambda held: held.update(x=held["x"][:2]), False),
        (lambda held: held.update(x=torch.ones(4, device="npu")), True),
        (lambda held: held.clear(), True),
        (lambda held: setattr(held["x"], "data", torch.ones(4, device="npu")), True),
        (lambda held: held["x"].resize_(1 << 16).fill_(1), True),
    ],
)
def test_an_input_that_has_lost_its_memory(refill, is_stale, watch):
    held, graph = {"x": torch.zeros(4, device="npu")}, npu.NPUGraph()
    with npu.graph(graph):
        (held["x"] + 1).exp()
    refill(held)
    graph.replay()
    assert kinds(watch) == ["stale-graph-tensor"] * is_stale


def test_graphs_that_share_a_pool_may_drop_what_they_made(watch):
    x, graphs = torch.ones(4, device="npu"), [npu.NPUGraph(), npu.NPUGraph()]
    with npu.graph(graphs[0]):
        middle = x + 1
    with npu.graph(graphs[1], pool=graphs[0].pool()):
        y = middle * 3
    del middle
    for graph in graphs:
        graph.replay()
    assert (y.tolist(), kinds(watch)) == ([6] * 4, [])


@pytest.mark.parametrize(("length", "kind"), [(8, "frozen-lengths"), (20, "stale-lengths")])
def test_a_replay_keeps_the_lengths_of_its_capture(length, kind, inputs, watch):
    lengths, graph = [8], npu.NPUGraph()
    with npu.graph(graph):
        output, _ = attend(*inputs, actual_seq_lengths_kv=lengths, **OPTIONS)
    lengths[0] = length
    graph.replay()
    assert_attends_over(8, output, inputs)
    assert kinds(watch) == [kind]


@pytest.mark.parametrize("replays_first", [False, True])
def test_update_gives_it_new_ones(replays_first, inputs, watch):
    graph = npu.NPUGraph()
    with npu.graph(graph, auto_dispatch_capture=True):
        doubled = attend(*inputs, actual_seq_lengths_kv=[8], **OPTIONS)[0] * 2
    for length in (20, 3, 32):
        steps = [lambda own=length: graph.update(cpu_update_input=[{"actual_seq_lengths_kv": [own]}]), graph.replay]
        for step in steps[:: -1 if replays_first else 1]:
            step()
        assert_attends_over(length, doubled / 2, inputs)
    assert kinds(watch) == []


def test_an_update_of_what_no_call_named_changes_nothing(inputs, watch):
    graph = npu.NPUGraph()
    with npu.graph(graph, auto_dispatch_capture=True):
        output, _ = attend(*inputs, actual_seq_lengths_kv=[8], **OPTIONS)
    graph.update(cpu_update_input=[{"actual_seq_kvlen": [20]}])
    graph.replay()
    assert_attends_over(8, output, inputs)
    assert kinds(watch) == ["ignored-argument"]


class ByHand:
    def __init__(self, inputs, waits=True):
        self.graph, self.event, self.side = npu.NPUGraph(), npu.ExternalEvent(), npu.Stream()
        self.inputs, self.out = inputs, [torch.empty_like(inputs[0]), inputs[0].new_empty(1)]
        sized = torch_npu._npu_fused_infer_attention_score_get_max_workspace
        self.workspace = sized(*inputs, actual_seq_lengths_kv=[32], **OPTIONS)
        with npu.graph(self.graph):
            stream = npu.current_stream()
            if waits:
                self.event.wait(stream)
                self.event.reset(stream)
            npu.graph_task_group_begin(stream)
            self.attend(8)
            self.handle = npu.graph_task_group_end(stream)

    def attend(self, length):
        attend.out(*self.inputs, actual_seq_lengths_kv=[length], workspace=self.workspace, out=self.out, **OPTIONS)

    def update(self, length):
        with npu.stream(self.side):
            npu.graph_task_update_begin(self.side, self.handle)
            self.attend(length)
            npu.graph_task_update_end(self.side)
            self.event.record(self.side)


def test_a_replay_waits_for_an_update_that_comes_after_it(inputs, watch):
    step = ByHand(inputs)
    for length in (20, 3):
        step.graph.replay()
        result = step.out[0] + 0
        assert not npu.current_stream().query()
        step.update(length)
        assert_attends_over(length, result, inputs)
    assert kinds(watch) == []


def test_an_update_that_nothing_orders_races_with_the_replay(inputs, watch):
    step = ByHand(inputs, waits=False)
    step.update(3)
    npu.synchronize()
    step.graph.replay()
    step.update(20)
    npu.synchronize()
    assert kinds(watch) == ["write-after-read"]


def test_a_wait_that_nothing_will_end_is_an_error(tmp_path):
    source = """
        import torch
        torch.npu.ExternalEvent().wait()
        torch.ones(1, device="npu").item()
    """
    run = run_source(tmp_path, source)
    assert run.status != 0 and [each["kind"] for each in run.report["errors"]] == ["stream-deadlock"]
    assert "program.py:2" in run.stderr


def test_another_thread_may_end_a_wait(watch):
    event = npu.ExternalEvent()
    with npu.stream(npu.Stream()):
        event.wait()
        x = torch.ones(1, device="npu")
        threading.Timer(0.2, event.record).start()
        assert x.item() == 1
    assert kinds(watch) == []


@pytest.mark.parametrize(
    ("mode", "expected"),
    [("global", ["blocking-in-capture"]), ("thread_local", ["blocking-beside-capture"]), ("relaxed", [])],
)
def test_a_blocking_copy_in_another_thread(mode, expected, watch):
    raised = []

    def upload():
        try:
            with npu.stream(npu.Stream()):
                torch.ones(4).npu()
        except RuntimeError as error:
            raised.append("107030" in str(error))

    with npu.graph(npu.NPUGraph(), capture_error_mode=mode):
        (thread := threading.Thread(target=upload)).start()
        thread.join()
    assert (kinds(watch), raised) == (expected, [True] * (mode == "global"))
