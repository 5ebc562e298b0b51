import collections
import dataclasses
import os
import sys
import types

import pytest

# Before anything imports torch: the tests want the virtual device even on a machine with a GPU.
os.environ["FOOTHILL"] = "1"
os.environ["GLOO_SOCKET_IFNAME"] = "lo"

pytest.register_assert_rewrite("mutation", "reference", "support")


def pytest_addoption(parser):
    parser.addoption("--all-operators", action="store_true", help="run all of PyTorch's operator samples, not a slice")
    parser.addoption("--programs", type=int, default=300, help="how many random programs to check against the oracle")


class Watch:
    """What the device has seen, in this process, since the test began."""

    def __init__(self):
        import torch

        from foothill import _device

        self._machine = _device.machine
        _device.observer.check()
        for device in range(torch.npu.device_count()):
            torch.npu.synchronize(device)
        self.restart()

    def restart(self):
        from foothill._report.news import News

        self._news = News(self._machine)
        self._news.take()
        self._before = self._ops()

    def _ops(self):
        import json

        totals = collections.defaultdict(collections.Counter)
        for op in json.loads(self._machine.record())["ops"]:
            totals[op["name"]].update(op["total"])
        return totals

    def ops(self, figure="launches"):
        changes = {name: op[figure] - self._before.get(name, {}).get(figure, 0) for name, op in self._ops().items()}
        return {name: change for name, change in changes.items() if change}

    def findings(self):
        """Since the last call, as a report has them."""
        from foothill._report.findings import Findings
        from foothill._report.suppression import Suppressions

        found = Findings.of(self._news.take(), Suppressions())
        return types.SimpleNamespace(**found.to_json(), shown=found.shown)

    def count(self):
        return self._machine.finding_count()


@pytest.fixture(autouse=True)
def fresh_capture_stream():
    """Streams go round a pool, so the one that an earlier test's graph kept could be this test's side stream."""
    if capture := sys.modules.get("torch_npu.npu._capture"):
        capture._capture_stream.cache_clear()


@pytest.fixture
def cpu_arithmetic(monkeypatch):
    """The program's own switches for what --arithmetic cpu does to convolution and GELU."""
    import torch

    monkeypatch.setattr(torch.npu.conv, "allow_hf32", False)
    torch.npu.use_compatible_impl(True)
    yield
    torch.npu.use_compatible_impl(False)


@pytest.fixture
def watch():
    return Watch()


@dataclasses.dataclass
class Outcome:
    status: int
    out: str
    err: str


@pytest.fixture
def foothill(tmp_path, monkeypatch, capsys):
    """The command line, in this process and in a scratch folder."""
    from foothill._cli import main

    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["foothill", *map(str, arguments)])
        with pytest.raises(SystemExit) as ending:
            main()
        return Outcome(ending.value.code, *capsys.readouterr())

    return call
