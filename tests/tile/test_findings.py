"""What is wrong with a kernel is a finding like any other."""

import json
import warnings

import pytest
import torch

import pypto
from foothill import diff
from pypto import Tensor
from support import FOOTHILL, execute, run_source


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
    out[:] = pypto.reshape(pypto.reshape(x, [2, 2, 2, 2, 64]).cumsum(0), [16, 64])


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


def test_a_replay_tells_what_its_new_integers_do(watch):
    @pypto.jit(debug_options={"runtime_debug_mode": 1})
    def store(x: Tensor(), cache: Tensor(), row: Tensor()):
        pypto.set_vec_tile_shapes(8, 64)
        pypto.assemble(x + x, [64 // row[0], 0], cache)

    tensors, graph = (torch.ones(8, 64).npu(), torch.zeros(16, 64).npu(), torch.tensor([4]).npu()), torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        store(*tensors)
    with pytest.warns(pypto.error.KernelWarning, match="out of bounds"):
        graph.replay()
    tensors[2].zero_()
    with pytest.raises(pypto.error.PyptoError):
        graph.replay()
    assert [each.kind for each in watch.findings().shown] == ["tile-store-out-of-bounds", "tile-refused"]


def test_a_run_goes_on_past_a_tile_and_takes_a_profiles_time_and_owns_up_to_skipped_integers(tmp_path):
    source = """
        import pypto, torch

        @pypto.jit
        def double(x: pypto.Tensor(), out: pypto.Tensor()):
            pypto.set_vec_tile_shapes(512, 512)
            out[:] = (x + x) * 2.0

        @pypto.jit
        def fill(count: pypto.Tensor(), out: pypto.Tensor()):
            for at in pypto.loop(count[0]):
                out[at] = 1

        for rows in (512, 1024):
            double(x := torch.ones(rows, 512, device="npu"), torch.empty_like(x))
        fill(x.sum(1).int(), torch.zeros(1024, dtype=torch.int32, device="npu"))
    """
    (tmp_path / "kernel_details.csv").write_text(
        "Name,Type,Accelerator Core,Duration(us),Input Shapes,Input Data Types,Output Shapes\n"
        'PYPTO_double,PyPTO,AI_CPU,9000,"512,512",FLOAT,"512,512"\n'
        'PYPTO_double,PyPTO,MIX_AIC,7000,"512,512",FLOAT,"512,512"\n'
    )
    done = execute([*FOOTHILL, "calibrate", "kernel_details.csv", "--device", "910B3", "--out", "fit"], cwd=tmp_path)
    assert "tile kernel" in done.stdout, done.stderr
    run = run_source(tmp_path, source, "--keep-going", "--no-values", "--calibration", "fit")
    assert (run.status, [(each["kind"], each["line"]) for each in run.report["portability"]]) == (
        3,
        [("tile-refused", 6)],
    )
    assert run.report["basis"]["measured_share"] * run.report["device_busy_seconds"] == pytest.approx(7e-3, rel=0.01)
    assert [each["line"] for each in run.report["skipped_reads"]] == [10]
