"""Optimizers, switches and clocks that differ between CUDA and the NPU."""

import pytest
import torch
from torch.testing import assert_close

from support import run_source


def trained(device, optimizer, scaled=(), **options):
    weights = [torch.linspace(-1, 1, size, device=device).requires_grad_() for size in (3, 4, 5)]
    optimizer = optimizer(weights, lr=0.1, fused=True, **options)
    scaler = torch.amp.GradScaler(device, 4.0, enabled=bool(scaled))
    for factor in scaled or (1, 1):
        optimizer.zero_grad()
        scaler.scale(sum(each.square().sum() for each in weights) * factor).backward()
        scaler.step(optimizer)
        scaler.update()
    return torch.cat(weights).detach().cpu()


@pytest.mark.parametrize("options", [{}, {"amsgrad": True, "maximize": True}])
def test_the_fused_adamw_launches_for_each_parameter(watch, options):
    assert_close(trained("npu", torch.optim.AdamW, **options), trained("cpu", torch.optim.AdamW, **options))
    assert watch.ops()["aten::_fused_adamw_"] == watch.ops()["aten::sub.Scalar"] == 3 * 2
    assert watch.findings().shown == []


def test_the_fused_adamw_ignores_a_scaler(watch):
    assert not trained("npu", torch.optim.AdamW, (torch.inf, 1)).isfinite().any()
    assert [each.kind for each in watch.findings().shown] == ["fused-adamw-ignores-scaler"]
    # With a large eps a step is in proportion to the gradient, which is still 4 times too large.
    assert_close(trained("npu", torch.optim.AdamW, (1,), eps=9), trained("cpu", torch.optim.AdamW, (4,), eps=9))


def test_the_fused_sgd_honours_one(watch):
    assert_close(trained("npu", torch.optim.SGD, (torch.inf, 1)), trained("cpu", torch.optim.SGD, (torch.inf, 1)))
    assert watch.findings().shown == []


def test_the_fused_adam_runs_on_the_host(watch):
    assert_close(trained("npu", torch.optim.Adam), trained("cpu", torch.optim.Adam))
    (found,) = watch.findings().shown
    assert found.kind == "cpu-fallback" and "fused=True" in found.fix


def test_cudas_matmul_precision_changes_no_value():
    x = torch.randn(256, 256, device="npu")
    exact = x @ x
    torch.set_float32_matmul_precision("medium")
    try:
        assert torch.get_float32_matmul_precision() == "medium" and (x @ x).equal(exact)
    finally:
        torch.set_float32_matmul_precision("highest")


@pytest.mark.parametrize("is_held", [False, True])
def test_a_captured_upload_is_frozen_unless_its_buffer_can_be_refilled(watch, is_held):
    graph, batch = torch.npu.NPUGraph(), torch.zeros(4).pin_memory()
    with torch.npu.graph(graph):
        result = batch[:2].to("npu", non_blocking=True) + 1
    batch.fill_(2)
    if not is_held:
        del batch
    graph.replay()
    assert result.tolist() == [3, 3]
    assert [each.kind for each in watch.findings().shown] == ["frozen-upload"] * (not is_held)


def test_compiled_code_keeps_its_lines_and_the_report_says_how_it_is_timed(tmp_path):
    source = """
        import time, torch, torch_npu
        def work(x):
            y = x @ x
            return y.relu()
        x, start = torch.ones(64, 64, device="npu"), time.perf_counter()
        torch.compile(work)(x)
    """
    run = run_source(tmp_path, source)
    assert {each["line"] for each in run.report["lines"]} == {3, 4, 5}
    assert "torch.compile (program.py:3) is priced and advised on as eager code" in run.stderr
    assert "by time.perf_counter (program.py:5) are of this machine's CPU" in run.stderr
