"""A kernel as one launch of the device."""

import collections
import dataclasses
import runpy

import pytest
import torch

import pypto
from foothill import _tile_core
from pypto import Tensor
from support import ROOT, run_source

EXAMPLES = sorted((ROOT / "examples/tile").glob("*.py"))


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_an_example_matches_pytorch(example, capsys):
    runpy.run_path(str(example), run_name="__main__")
    assert "matches PyTorch" in capsys.readouterr().out


@dataclasses.dataclass
class Tiles:
    rows: int = 8


@pypto.jit
def scale(x: Tensor(), out: Tensor(), factor=2.0, tiles=None):
    pypto.set_vec_tile_shapes((tiles or Tiles()).rows, 64)
    out[:] = x * factor


def test_a_call_is_one_launch_that_takes_its_predicted_time(watch):
    x, out = torch.ones(64, 64).npu(), torch.empty(64, 64).npu()
    start, end = (torch.npu.Event(enable_timing=True) for _ in range(2))
    torch.npu._sleep(10**7)
    watch.restart()
    start.record()
    assert scale(x, out) is None
    end.record()
    end.synchronize()
    assert watch.ops() == {"npu::tile_scale": 1}
    assert start.elapsed_time(end) == pytest.approx(1e3 * scale.schedule()["predicted_seconds"], rel=1e-4)


def test_races_are_found_on_what_it_writes_and_not_on_what_both_read(watch):
    x, out = torch.ones(64, 64).npu(), torch.empty(64, 64).npu()
    torch.npu.synchronize()
    with torch.npu.stream(torch.npu.Stream()):
        scale(x, out)
    x + 1
    assert not watch.findings().races
    out + 1
    (race,) = watch.findings().races
    assert race["first"]["source"] == "scale(x, out)"
    torch.npu.synchronize()


def test_a_graph_replays_it_with_new_run_time_integers():
    @pypto.jit
    def fill(count: Tensor(), out: Tensor()):
        for at in pypto.loop(count[0]):
            out[at] = count[0]

    count, out, graph = torch.tensor([1]).npu(), torch.zeros(4).int().npu(), torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        fill(count, out)
    assert not out.any()
    count.fill_(3)
    graph.replay()
    assert out.tolist() == [3, 3, 3, 0]


def direct(x):
    out = torch.empty_like(x)
    scale(x + 1, out, 3.0, tiles=Tiles(4))
    return out + 1


@pytest.mark.parametrize(
    ("wrapped", "backend"), [(False, "npu"), (False, "npugraph_ex"), (True, "npu"), (False, "aot_eager")]
)
def test_it_stays_whole_under_torch_compile(wrapped, backend):
    torch.compiler.reset()
    function = torch.compiler.allow_in_graph(lambda x: direct(x)) if wrapped else direct
    compiled = torch.compile(lambda x: function(x * 1), fullgraph=True, backend=backend)
    for value in (1.0, 2.0):
        assert compiled(torch.full((16, 64), value).npu()).eq(3 * value + 4).all()


@dataclasses.dataclass
class Factor:
    value: float = 1


@dataclasses.dataclass(frozen=True, slots=True)
class FrozenFactor:
    value: float = 1


class PlainFactor:
    def __init__(self, value):
        self.value = value


@pypto.jit
def scale_by(x: Tensor(), out: Tensor(), factors, dtype):
    pypto.set_vec_tile_shapes(8, 64)
    out[:] = pypto.cast(x, dtype) * factors["all"][0].value


@pytest.mark.parametrize("kind", [Factor, FrozenFactor, PlainFactor, collections.namedtuple("Named", "value")])
@pytest.mark.parametrize("made_inside", [False, True])
def test_constants_keep_their_values_under_torch_compile(kind, made_inside):
    def function(x, given):
        out = torch.empty_like(x)
        scale_by(x, out, {"all": [kind(given) if made_inside else given]}, dtype=pypto.DT_FP32)
        return out

    torch.compiler.reset()
    compiled = torch.compile(function, fullgraph=kind is not PlainFactor or torch.__version__ >= "2.13")
    for value in (2, 3, 4, 0.5, 1.5):  # a number that changes would become symbolic
        assert compiled(torch.ones(8, 64).npu(), value if made_inside else kind(value)).eq(value).all()


PROGRAM = """
    import os, pypto, torch

    @pypto.jit
    def double(x: pypto.Tensor(), out: pypto.Tensor()):
        pypto.set_vec_tile_shapes(8, 64)
        out[:] = x + x

    x = torch.ones(64, 64, device=f"npu:{os.environ['TILE_FWK_DEVICE_ID']}")
    for _ in range(3):
        double(x, torch.empty_like(x))
"""


def test_a_run_reports_each_kernels_schedule(tmp_path):
    run = run_source(tmp_path, PROGRAM, "--html", tmp_path / "page.html", "--no-values", TILE_FWK_DEVICE_ID=None)
    (kernel,) = run.report["tile_kernels"]
    assert (run.status, kernel["kernel"], kernel["line"], kernel["launches"], kernel["tasks"]) == (0, "double", 3, 3, 8)
    assert "limited by dispatch" in run.stderr + run.stdout
    assert "Tile kernels" in (tmp_path / "page.html").read_text()


def test_without_values_a_dynamic_output_is_not_computed(monkeypatch):
    build = _tile_core.Kernel
    monkeypatch.setattr(_tile_core, "Kernel", lambda program, costs, _, **more: build(program, costs, False, **more))

    @pypto.jit
    def double(x: Tensor([pypto.DYNAMIC, 64], pypto.DT_FP32), out: Tensor([pypto.DYNAMIC, 64], pypto.DT_FP32)):
        pypto.set_vec_tile_shapes(8, 64)
        for at in pypto.loop(out.shape[0] // 8):
            pypto.assemble(pypto.view(x, [8, 64], [8 * at, 0]) * 2.0, [8 * at, 0], out)

    double(torch.ones(16, 64), out := torch.zeros(16, 64))
    assert double.schedule()["tasks"] > 0 and not out.any()
