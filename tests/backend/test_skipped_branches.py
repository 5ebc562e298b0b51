"""Comparisons of skipped values, `--cache-hits`, and what the host holds of skipped weights."""

import json

import pytest

from support import run_source, write

CACHES = """
    import numpy as np

    def change(x):
        return (x.abs().mean() / x.abs().max()).item()

    def by_number(x):
        distance = change(x)
        return distance > 0.2  # decides

    def by_flag(x):
        return not x.abs().mean() < 0.2  # decides

    def by_float(x):
        return float(x.mean()) >= 0.2  # decides

    class Accumulating:
        total = 0

        def __call__(self, x):
            self.total += np.poly1d([-5784.0, 256.0, 0.3])(x.abs().mean().cpu().item())
            if self.total < 0.2:  # decides
                return False
            self.total = 0
            return True
"""
PROGRAM = """
    import json, torch, caches
    x = torch.randn(1 << 20, device="npu")
    computed = []
    for computes in (caches.by_number, caches.by_flag, caches.by_float, caches.Accumulating()):
        first, second = [], []
        for step in range(1, 7):
            first += [step] * bool(computes(x))
            second += [step] * bool(computes(x))  # as guidance does
        assert first == second
        computed.append(first)
    print(json.dumps(computed))

    # None of these decides what runs by a skipped float.
    loss = x.sum().item()
    losses = [loss]
    assert loss < 10 and type(loss) is float and x.sum() < 10
    if len(losses) > 3 or x.isnan().any() or x.argmax() < 0 or torch.ones(1, device="npu").sum().item() > 2:
        raise SystemExit(1)
"""


def run(folder, *flags):
    write(folder / "caches.py", CACHES)
    return run_source(folder, PROGRAM, "--no-values", "--strict", *flags)


def test_a_threshold_on_a_skipped_float_is_a_finding(tmp_path):
    done = run(tmp_path)
    assert done.status == 3 and [each["kind"] for each in done.report["warnings"]] == ["skipped-branch"] * 4
    assert json.dumps(done.report["warnings"]).count("# decides") == 4


@pytest.mark.parametrize(("hits", "computed"), [("2-3,6", [1, 4, 5]), ("50%", [1, 3, 5])])
def test_the_user_says_which_steps_hit(tmp_path, hits, computed):
    done = run(tmp_path, "--cache-hits", hits)
    assert (done.status, json.loads(done.stdout)) == (0, [computed] * 4), done.stderr
    assert [place["source"].endswith("# decides") for place in done.report["steered"]] == [True] * 4


@pytest.mark.parametrize(
    ("flags", "named"), [("--cache-hits 3", "needs --no-values"), ("--no-values --cache-hits 4-2", "5-9,12")]
)
def test_bad_hits_are_refused(foothill, tmp_path, flags, named):
    done = foothill("run", *flags.split(), write(tmp_path / "empty.py", ""))
    assert done.status == 2 and named in done.err


def test_skipped_weights_cost_the_host_nothing_and_read_as_zeros(tmp_path):
    source = """
        import resource, torch
        weight = torch.randn(1 << 28, device="npu")
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        kept = weight.cpu().pin_memory(), weight.to("cpu", non_blocking=True), weight.to("cpu", torch.float16)
        assert kept[0].is_pinned() and resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 1 << 17

        for host in (torch.ones(1 << 18), torch.ones(1 << 18).pin_memory(), torch.ones(1 << 18).share_memory_()):
            host[3:-3].copy_(weight[: len(host) - 6])
            assert host.sum() == 6 == host[:3].sum() + host[-3:].sum()
    """
    done = run_source(tmp_path, source, "--no-values")
    assert done.status == 0, done.stderr
