"""Compiled code does what eager code does."""

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.testing import assert_close

import torch_npu
from foothill.compile import Backend


class Block(nn.Module):
    def __init__(self, epsilon=1e-3):
        super().__init__()
        self.weight, self.epsilon = nn.Parameter(torch.randn(8)), epsilon

    def forward(self, x, cos):
        x = x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + self.epsilon) * (1 + self.weight)
        return x * cos + torch.cat([-x[..., x.shape[-1] // 2 :], x[..., : x.shape[-1] // 2]], -1) * cos


def inputs(rows=5):
    return torch.randn(2, rows, 8).npu(), torch.randn(rows, 8).npu()


def operators(backend):
    return [[each.operator for each in report.fused] for report in backend.reports]


@pytest.fixture(autouse=True)
def inference():
    torch.compiler.reset()
    with torch.no_grad():
        yield


def test_one_graph_serves_every_length():
    block, backend = Block().npu(), Backend()
    compiled = torch.compile(block, backend=backend, dynamic=True)
    for rows in (5, 7, 12):
        given = inputs(rows)
        assert_close(compiled(*given), block(*given))
    assert operators(backend) == [["npu_rms_norm", "npu_rotary_mul"]]
    block.epsilon = 0.5
    assert_close(compiled(*given), block(*given))


def test_what_follows_from_the_weights_is_computed_once_for_each_version(watch):
    block, given, backend = Block().npu(), inputs(), Backend()
    compiled = torch.compile(block, backend=backend)
    for _ in range(2):
        compiled(*given)
        watch.restart()
        found = compiled(*given)
        assert watch.ops() == {"npu::npu_rms_norm": 1, "npu::npu_rotary_mul": 1}
        assert_close(found, block(*given))
        block.weight.mul_(2)
    (report,) = backend.reports
    assert (report.frozen_tensors, report.launches_after) == (1, 2)


@pytest.mark.parametrize("capture", [False, True])
def test_no_way_to_change_a_weight_leaves_a_frozen_result_stale(capture):
    block, given = Block().npu(), inputs()
    compiled, graph = torch.compile(block, backend=Backend(capture=capture)), torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        block.weight.data.add_(1)

    def replace():
        values = block.weight.cpu() * 3
        block.weight.data = block.weight.new_empty(0)
        block.weight.data = values.npu()  # where the old one was

    for change in (graph.replay, lambda: block.weight.data.mul_(2), lambda: block.weight.data[3:].zero_(), replace):
        compiled(*given)
        change()
        assert_close(compiled(*given), block(*given))


def test_the_report_has_the_times_that_the_device_predicts(watch):
    block, given, backend = Block().npu(), inputs(), Backend(freeze=False)
    measured = []
    for function in (block, torch.compile(block, backend=backend)):
        watch.restart()
        function(*given)
        measured += [sum(watch.ops().values()), sum(watch.ops("time").values()) * 1e-12]
    (report,) = backend.reports
    assert [report.launches_before, report.launches_after] == measured[::2]
    # A run also knows what is in L2, and copies the views that its kernels cannot take.
    assert [report.predicted_seconds_before, report.predicted_seconds_after] == pytest.approx(measured[1::2], rel=0.15)


def test_aliases_and_mutations_are_those_of_eager_code():
    def function(x, y):
        before = x.clone()
        x.mul_(2).add_(y)
        return before, y.clone(), y.view(-1), before.clone() * 2 + y

    x, y = torch.ones(2, 2).npu(), torch.full((2, 2), 3.0).npu()
    before, copy, view, total = torch.compile(function, backend="foothill")(x, y)
    y.zero_()
    assert [tensor.max().item() for tensor in (x, before, copy, view, total)] == [5, 1, 3, 0, 5]


def test_a_captured_graph_leaves_earlier_inputs_and_results_alone(watch):
    block, calls = Block().npu(), [inputs(), inputs(), inputs(9), inputs()]
    kept = calls[0][0].clone()
    compiled = torch.compile(block, backend=Backend(capture=True), dynamic=False)
    assert_close([compiled(*given) for given in calls], [block(*given) for given in calls])
    assert_close(calls[0][0], kept)
    assert watch.findings().races == []


def test_gradients_are_right_and_the_report_says_what_they_prevent():
    block, given, backend = Block().npu(), inputs(), Backend()
    with torch.enable_grad():
        wanted = given[0].requires_grad_(), block.weight
        functions = block, torch.compile(block, backend=backend)
        assert_close(*(torch.autograd.grad(function(*given).square().sum(), wanted) for function in functions))
    assert "torch.no_grad()" in backend.reports[0].near_misses[0].reason


@pytest.mark.parametrize(
    "write",
    [
        lambda x: torch_npu.npu_apply_rotary_pos_emb(x, x.clone(), x[:, :, :1] * 0, x[:, :, :1] * 0),
        lambda x: torch_npu.npu_scatter_nd_update_(x, x.new_zeros((1, 1), dtype=torch.int64), x * 0),
    ],
)
def test_operators_that_write_in_place_still_do(write):
    def function(x):
        write(x)
        return functional.silu(x) * x

    x = torch.ones(1, 2, 2, 64).npu()
    assert torch.compile(function, backend="foothill")(x).abs().sum() == x.abs().sum() == 0


def test_an_unknown_pattern_is_refused():
    with pytest.raises(ValueError, match=r"some of \['rms_norm', .*but is \['norm'\]"):
        Backend(patterns=["norm"])
