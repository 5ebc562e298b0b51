"""What the host pays for each call, and the ranges that a report's times get from the host's and the kernels'."""

import pytest

from foothill import _chips, _core
from foothill._report import doubt
from foothill._report.saved import Progress
from support import run_source, write

UNIT = 100e-6  # so slow a host decides every small case
SHARES = _core.host_shares()
CALLS = {
    "x + x": "simple",
    "y.copy_(x)": "plain_copy",
    "x.half()": "simple",
    "x @ x": "matmul",
    "x[None] @ x": "light light matmul light",
    "x.softmax(0)": "fused",
    "x.sum().item()": "simple simple sync",
    "x.cpu()": "simple sync",
    "x.nonzero()": "counting sync",
    "x[mask]": "simple counting sync",
    "x + x; torch.npu.synchronize(); torch.npu.synchronize()": "simple sync",
    "x + x; event.record(); all(iter(lambda: not event.query(), False))": "simple",
    "weight * 2": "light simple",
    "torch.autograd.grad(doubled, weight, x)": "light simple",
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("host")
    write(folder / "slow.toml", f"format = 1\nbase = '950'\nhost_dispatch_seconds = {UNIT}")
    source = f"""
        import torch
        x, y, weight = (torch.ones(8, 8, device="npu") for _ in range(3))
        mask, doubled, event = x > 0, weight.requires_grad_() * 2, torch.npu.Event()
        large = torch.ones(1 << 28, device="npu")
        for _ in range(50):
            large.sum().item()
        for code in {[*CALLS, "for _ in range(50): large.add_(1)"]}:
            torch.npu.synchronize()
            with torch.profiler.record_function(code):
                exec(code)
    """
    return run_source(folder, source, "--no-values", "--device", "slow.toml")


def stretch(run, start):
    return min((each for each in run.report["ranges"] if each["name"].startswith(start)), key=lambda each: each["name"])


@pytest.mark.parametrize(("code", "calls"), CALLS.items())
def test_the_host_pays_for_each_call(run, code, calls):
    assert stretch(run, code)["host_dispatch_seconds"] == pytest.approx(UNIT * sum(map(SHARES.get, calls.split())))


def test_a_stretch_has_the_range_of_what_decides_it(run):
    def factors(figure):
        return [end / figure["predicted_seconds"] for end in figure["predicted_range_seconds"]]

    chip = _chips.resolve("950")
    unknown = doubt.of_host(_core.CostModel(chip))
    chip.host_dispatch_seconds = UNIT
    host = doubt.of_host(_core.CostModel(chip))
    assert unknown.low < host.low < 1 < host.high < unknown.high
    small, large = stretch(run, "x.sum().item()"), stretch(run, "for _")
    (add,) = (op for op in run.report["ops"] if op["name"] == "aten::add_.Tensor")
    assert [small["expected_error"], *factors(small)] == pytest.approx(list(host), rel=0.1)
    assert [large["expected_error"], *factors(large)] == pytest.approx([add["expected_error"], *factors(add)], rel=0.1)


def test_every_time_lies_within_its_range(run):
    report = run.report
    for each in [report, *report["ranges"], *report["ops"], *report["lines"], *report["processes"]]:
        low, high = each["predicted_range_seconds"]
        assert 0 <= low < each["predicted_seconds"] < high
    (low, high), gain = (report["advice"][0][f"predicted_gain_{key}"] for key in ("range_seconds", "seconds"))
    assert 0 <= low < gain < high
    assert "8 times in 10" in run.stderr


def test_the_summary_says_that_nothing_backs_a_figure(run):
    assert run.report["basis"]["unbacked_share"] > 0.9
    assert "no measurement backs" in run.stderr


def played(rounds, host_factor=1.0, device_factor=1.0):
    """Each round is a dispatch, its kernel, and whether the host waits for that."""
    now = done = 0.0
    for dispatch, kernel, waits in rounds:
        now += dispatch * host_factor
        done = max(now, done) + kernel * device_factor
        now = done if waits else now
    return done


@pytest.mark.parametrize(
    "rounds",
    [
        [(20, 2, False)] * 99,
        [(20, 200, False)] * 99,
        [(20, 25, False)] * 99,
        [(20, 30, True)] * 99,
        [(20, 2, False)] * 99 + [(20, 300, False)] * 9,
        [(20, 15, False), (20, 40, False), (60, 2, True)] * 33,
    ],
)
def test_a_range_is_that_of_the_timeline_played_quicker_and_slower(rounds):
    dispatches, kernels, _ = map(sum, zip(*rounds, strict=True))
    spread = (share * kernels for share in (1, 0.8, 1.3, 0.1))
    progress = Progress(played(rounds), dispatches, kernels, 0, len(rounds), *spread)
    found = doubt.of_stretch(progress, doubt.Doubt(0.4, 0.5, 2)).around(progress.elapsed)
    assert found == pytest.approx([played(rounds, 0.5, 0.8), played(rounds, 2, 1.3)], rel=0.1)
