"""What is wrong with a kernel is a finding like any other."""

import json
import warnings

import pytest
import torch

import pypto
from foothill import diff
from pypto import Tensor
from support import run_source


def lost(x: Tensor(), out: Tensor()):
    pypto.set_vec_tile_shapes(8, 64)
    out = x + x  # noqa: F841


def outside(x: Tensor(), out: Tensor()):
    pypto.set_vec_tile_shapes(8, 64)
    pypto.assemble(x + x, [8, 0], out)


def beyond(x: Tensor(), out: Tensor()):
    pypto.set_vec_tile_shapes(8, 64)
    out[0:, 0:] = x[16:17] + 1.0


def partial(x: Tensor(), out: Tensor()):
    pypto.set_vec_tile_shapes(8, 64)
    out[:] = x[0:8] + 1.0


def unconverted(x: Tensor(), out: Tensor()):
    pypto.set_vec_tile_shapes(8, 64)
    out[:] = pypto.cast(x, pypto.DT_FP16)


def many_axes(x: Tensor(), out: Tensor()):
    pypto.set_vec_tile_shapes(2, 2, 2, 2, 64)
    out[:] = pypto.reshape(pypto.reshape(x, [2, 2, 2, 2, 64]) + 1.0, [16, 64])


@pytest.mark.parametrize(
    ("function", "kind", "severity"),
    [
        (lost, "tile-lost-value", "warning"),
        (outside, "tile-store-out-of-bounds", "error"),
        (beyond, "tile-load-out-of-bounds", "warning"),
        (partial, "tile-undefined-data", "warning"),
        (unconverted, "tile-surprise", "warning"),
        (many_axes, "tile-shape", "warning"),
        (lambda: pypto.jit(runtime_options={"device_sched_mod": 1})(lost), "tile-ignored-option", "warning"),
    ],
)
def test_kinds(function, kind, severity, watch):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        kernel = function() if function.__name__ == "<lambda>" else pypto.jit(function)
        kernel(torch.ones(16, 64).npu(), torch.zeros(16, 64).npu())
    found = next(each for each in watch.findings().shown if each.kind == kind)
    assert (found.severity, found.at.key[0]) == (severity, __file__) and found.detail and found.fix


def test_every_reader_of_findings_shows_them(tmp_path):
    source = """
        import pypto, torch

        @pypto.jit
        def double(x: pypto.Tensor(), out: pypto.Tensor(), spare: pypto.Tensor()):
            pypto.set_vec_tile_shapes(8, 64)
            pypto.assemble(x + x, [8, 0], out)
            spare = x + x

        double(*(torch.ones(16, 64, device="npu") for _ in range(3)))
    """
    run = run_source(tmp_path, source, "--sarif", "r.sarif", "--html", "r.html")
    found = [(each["kind"], each["line"], each["count"]) for key in ("errors", "warnings") for each in run.report[key]]
    assert run.status == 3 and found == [("tile-store-out-of-bounds", 6, 1), ("tile-lost-value", 7, 1)]
    results = json.loads((tmp_path / "r.sarif").read_text())["runs"][0]["results"]
    assert [(each["ruleId"], each["level"]) for each in results] == [(found[0][0], "error"), (found[1][0], "warning")]
    assert all(kind in text for kind, *_ in found for text in (run.stderr, (tmp_path / "r.html").read_text()))

    (tmp_path / "pyproject.toml").write_text('[[tool.foothill.suppress]]\nkind = "tile-store-out-of-bounds"')
    quiet = run_source(tmp_path, source)
    assert (quiet.status, [each["kind"] for each in quiet.report["suppressed"]]) == (0, [found[0][0]])
    assert run_source(tmp_path, source, "--strict").status == 3
    change = diff(quiet.report, run.report, fail_above=100)
    assert not change["passed"] and change["new_findings"][0].startswith("tile-store-out-of-bounds at ")


@pytest.mark.parametrize(("rows", "races"), [((0, 8), 0), ((0, 7), 1)])
@pytest.mark.parametrize("replayed", [False, True])
def test_kernels_race_only_where_their_stores_meet(rows, races, replayed, watch):
    @pypto.jit
    def store(x: Tensor(), cache: Tensor(), row: Tensor()):
        pypto.set_vec_tile_shapes(8, 64)
        cache[row[0] :, :] = x + x

    x, cache = torch.ones(8, 64).npu(), torch.zeros(16, 64).npu()
    starts, graphs = [torch.tensor([4]).npu() for _ in rows], [torch.npu.NPUGraph() for _ in rows]
    for start, row, graph in zip(starts, rows, graphs, strict=True):
        with torch.npu.graph(graph):
            store(x, cache, start)
        graph.replay()
        start.fill_(row)
    torch.npu.synchronize()
    watch.restart()
    for start, graph in zip(starts, graphs, strict=True):
        with torch.npu.stream(torch.npu.Stream()):
            graph.replay() if replayed else store(x, cache, start)
    torch.npu.synchronize()
    assert len(watch.findings().races) == races


@pytest.mark.parametrize("reshapes", [0, 1, 4])
def test_a_read_is_seen_through_another_dtype_and_any_reshapes(reshapes, watch):
    @pypto.jit
    def last_row(words: Tensor(), out: Tensor()):
        pypto.set_vec_tile_shapes(8, 64)
        halves = pypto.view(words, pypto.DT_INT32)
        for _ in range(reshapes):
            halves = pypto.reshape(pypto.reshape(halves, [2, 64]), [4, 32])
        out[:] = halves[3:4, 16:32] + 1

    words, out = torch.zeros(4, 16, dtype=torch.int64).npu(), torch.zeros(1, 16).int().npu()
    with torch.npu.stream(torch.npu.Stream()):
        last_row(words, out)
    words[3, 15:].zero_()
    torch.npu.synchronize()
    assert [race["kind"] for race in watch.findings().races] == ["write-after-read"]
