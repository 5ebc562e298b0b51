import contextlib
import json
import os
import runpy
import signal
import sys
import textwrap
from unittest import mock

import pytest
import torch
from typer.testing import CliRunner

from foothill._cli import app
from foothill._io.errors import InputError
from foothill._tile import overrides
from foothill._tile_tuning import edits, launches, search
from foothill._tile_tuning.sites import Line, VectorTile
from foothill._tile_tuning.summary import summary
from foothill._tile_tuning.tuning import tune
from support import FOOTHILL, execute, write

START = """\
import dataclasses, torch, pypto
from pypto import DT_FP32, DYNAMIC, STATIC, Tensor
x, out = torch.randn(256, 256), torch.zeros(256, 256)
"""
DOUBLE = """
@pypto.jit
def double(x: Tensor(), out: Tensor()):
    pypto.set_vec_tile_shapes(1, 32)
    out[:] = x + x

double(x.npu(), out.npu())
"""


class Clock(overrides.Tuner):
    seconds = 0

    @contextlib.contextmanager
    def launching(self, place, compiled, tensors, retracer):
        yield
        self.seconds += compiled.latest(0)["predicted_seconds"]


@pytest.fixture
def script(tmp_path):
    return lambda source, name="script.py": write(tmp_path / name, START + textwrap.dedent(source))


def run_under(tuner, path):
    overrides.tuner = tuner
    try:
        runpy.run_path(str(path))
    finally:
        overrides.tuner = None
    return tuner


def tuned(path, trials=8, kernel=None, seed=0):
    return tune(run_under(launches.Recorder(), path), kernel, trials, seed, lambda: False)


def applied(text, changes):
    lines = text.split("\n")
    for change in sorted(changes, key=lambda change: -change["line"]):
        old = change["old"].split("\n")
        part = slice(change["line"] - 1, change["line"] - 1 + len(old))
        assert lines[part] == old
        lines[part] = [change["new"]]
    return "\n".join(lines)


def seconds_with(path, changes, name="changed.py"):
    return run_under(Clock(), write(path.with_name(name), applied(path.read_text(), changes))).seconds


PROGRAMS = {
    "a dataclass that changes between calls, on the CPU": """
        @dataclasses.dataclass
        class Tiles:
            vector: tuple
            cube: tuple = ([16, 16], [32, 32, 64], [32, 32])

        OPTIONS = {"run_mode": pypto.RunMode.SIM, "stitch_function_max_num": 1}

        @pypto.frontend.jit(runtime_options=OPTIONS)
        def product(x: Tensor(), out: Tensor(), tiles):
            pypto.set_cube_tile_shapes(*tiles.cube)
            pypto.set_vec_tile_shapes(*tiles.vector)
            for first in pypto.loop(0, 256, 64):
                out[first:, :] = pypto.relu(pypto.matmul(x[first : first + 64], x, DT_FP32))

        tiles = Tiles((1, 64))
        product(x, out, tiles)
        tiles.vector = (2, 64)
        product(x, out, tiles)
        product(x, out, tiles)
    """,
    "a helper that two kernels share, under pypto.options": """
        @pypto.options(vec_tile_shapes=[1, 32], pass_options={"vec_nbuffer_setting": {-1: 1}})
        def centred(x):
            return x - x.amax(-1, keepdim=True)

        @pypto.jit
        def first(x: Tensor(), out: Tensor()):
            out[:] = centred(x)

        @pypto.jit
        def second(x: Tensor([DYNAMIC, STATIC]), out: Tensor([DYNAMIC, STATIC])):
            for row in pypto.loop(0, x.shape[0], 16):
                out[row:, :] = centred(x[row : row + 16])

        first(x.npu(), out.npu())
        for rows in (16, 64):
            second(x.view(64, 1024)[:rows].npu(), out.view(64, 1024)[:rows].npu())
    """,
    "settings made before the call": """
        @pypto.jit
        def double(x: Tensor(), out: Tensor()):
            out[:] = x + x

        with pypto.options(vec_tile_shapes=(1, 32), pass_options={"vec_nbuffer_setting": {-1: 1}}):
            double(x.npu(), out.npu())
    """,
    "a kernel that reads its tile, with aliased arguments and NaNs": """
        @pypto.jit
        def double(x: Tensor(), out: Tensor()):
            pypto.set_vec_tile_shapes(1, 256)
            rows = pypto.get_vec_tile_shapes()[0]
            for first in pypto.loop(0, 256, rows):
                out[first:, :] = x[first : first + rows] * 2.0

        x[0] = torch.nan
        both = x.npu()
        double(both, both)
    """,
    "lengths that are read from a tensor, and changed in it": """
        @pypto.jit
        def step(x: Tensor(), count: Tensor(), out: Tensor()):
            pypto.set_vec_tile_shapes(1, 32)
            for block in pypto.loop(count[0, 0]):
                out[block * 64 :, :] = x[block * 64 : block * 64 + 64] + 1.0
            for _ in pypto.loop(1):
                count[:] = count + 1

        count = torch.ones(1, 8, dtype=torch.int32).npu()
        for _ in range(3):
            step(x.npu(), count, out.npu())
    """,
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_printed_change_gives_the_predicted_time(script, name):
    path = script(PROGRAMS[name])
    found = tuned(path)
    (kernel,) = found["kernels"]
    assert not found["notes"] and not kernel["other_values"]
    assert kernel["predicted_speedup"] > 1.1
    assert seconds_with(path, [], "same.py") == pytest.approx(kernel["predicted_seconds_before"], rel=1e-12)
    assert seconds_with(path, kernel["changes"]) == pytest.approx(kernel["predicted_seconds"], rel=1e-12)


def test_every_change_gains_and_the_result_is_already_good(script):
    path = script(PROGRAMS["a helper that two kernels share, under pypto.options"])
    (kernel,) = tuned(path, 30)["kernels"]
    for at, change in enumerate(kernel["changes"]):
        others = [each for each in kernel["changes"] if each is not change]
        assert seconds_with(path, others, f"without{at}.py") > kernel["predicted_seconds"]

    tiny = script(DOUBLE.replace("x.npu(), out.npu()", "x[:1, :32].npu(), out[:1, :32].npu()"), "tiny.py")
    found = tuned(tiny, 1000)
    assert found["kernels"][0]["changes"] == [] and found["kernels"][0]["trials"] < 1000
    assert "already good" in summary(found | {"interrupted": False, "device": "chip"})


def test_a_seed_repeats_and_trials_leave_nothing(script, watch, output):
    source = DOUBLE.replace("jit", 'jit(debug_options={"compile_debug_mode": 1, "runtime_debug_mode": 1})')
    recorder = run_under(launches.Recorder(), script(source))
    files, findings = sorted(output.rglob("*")), watch.count()
    watch.restart()
    assert tune(recorder, None, 40, 7, lambda: False) == tune(recorder, None, 40, 7, lambda: False)
    assert (watch.ops(), watch.count(), sorted(output.rglob("*"))) == ({}, findings, files)


def test_tiles_that_give_other_values_are_not_kept(script):
    path = script(DOUBLE.replace("x + x", "x + float(pypto.get_vec_tile_shapes()[1])"))
    (kernel,) = tuned(path, 30)["kernels"]
    assert kernel["other_values"] and kernel["predicted_speedup"] > 1
    assert ", 32)" in applied(path.read_text(), kernel["changes"])


def test_the_next_best_is_taken_if_the_best_fails_its_check(script, monkeypatch):
    recorder = run_under(launches.Recorder(), script(DOUBLE))
    (best,) = tune(recorder, None, 8, 0, lambda: False)["kernels"]
    answers = iter([False, True])
    monkeypatch.setattr(search.Original, "agrees_with", lambda *_: next(answers))
    (second,) = tune(recorder, None, 8, 0, lambda: False)["kernels"]
    assert second["changes"] not in ([], best["changes"]) and second["other_values"] == 1


def test_without_a_cache_each_launch_reads_the_globals_again(script):
    source = DOUBLE.replace("jit", "jit(use_cache=False)").replace("(1, 32)", "(ROWS, 32)")
    recorder = run_under(launches.Recorder(), script(f"ROWS = 1{source}ROWS = 2\ndouble(x.npu(), out.npu())"))
    ((first, second),) = (kernel.cases for kernel in recorder.kernels.values())
    assert "tile [1, 32]" in first.program and "tile [2, 32]" in second.program


def test_a_launch_that_is_only_captured_is_tuned(script):
    call = "double(x.npu(), out.npu())"
    captured = "x, out = x.npu(), out.npu()\nwith torch.npu.graph(torch.npu.NPUGraph()):\n    double(x, out)"
    assert tuned(script(DOUBLE.replace(call, captured)), 2)["kernels"][0]["changes"]


def test_a_size_beyond_its_axis_counts_as_the_whole_axis():
    tile = VectorTile(Line(overrides.VECTOR, "", 1), [[4096, 4096, 1], [4096, 4096, 2]], [(64, 256)])
    assert tile.wanted(tile.of(16384)) == [None, None, None]
    assert tile.wanted(tile.of(4096)) == [16, None, None]
    assert tile.wanted(tile.proposed("pypto.set_vec_tile_shapes(24, 256) fits")) == [16, None, None]


def test_copies_overlap_as_the_arguments_did():
    whole = torch.arange(100.0)
    inputs = launches.Inputs([whole[50:], whole[3:60], torch.empty(0, 4), torch.tensor(7, dtype=torch.int8)])
    whole.zero_()
    tail, middle, empty, single = inputs.copy()
    tail[0] = -1
    assert (middle[47], middle[0], empty.shape, single) == (-1, 3, (0, 4), 7)
    assert torch.equal(inputs.copy()[0], torch.arange(50.0, 100))


def test_what_is_left_out_is_named(script, monkeypatch):
    monkeypatch.setattr(launches, "MOST_CASES", 1)
    source = """
        SCALE = 2.0

        @pypto.jit
        def scale(x: Tensor(), out: Tensor()):
            pypto.set_vec_tile_shapes(1, 32)
            out[:] = x * SCALE

        scale(x.npu(), out.npu())
        double(x[:8].npu(), out[:8].npu())
        SCALE = 3.0
    """
    found = tuned(script(DOUBLE + textwrap.dedent(source)), 1)
    assert [each["kernel"] for each in found["kernels"]] == ["double"]
    assert "checked for 1 launch with" in found["notes"][0] and "scale cannot be tuned: a global" in found["notes"][1]


@pytest.mark.parametrize(
    ("source", "kernel", "message"),
    [
        ("", None, "launched no PyPTO kernel"),
        (DOUBLE, "triple", "--kernel triple: no such kernel was launched, but double"),
        (
            "with pypto.function('f', pypto.from_torch(x)):\n    pypto.set_vec_tile_shapes(8, 32)",
            None,
            r"script.py:4: .* make it a pypto.frontend.jit kernel",
        ),
    ],
)
def test_nothing_to_tune(script, source, kernel, message):
    with pytest.raises(InputError, match=message):
        tuned(script(source), kernel=kernel)


VECTOR, CUBE = (overrides.VECTOR, [8, None]), (overrides.CUBE, [[64, 64], [None, 256], None])
MODE, MERGE = ("device_sched_mode", 1), ("vec_nbuffer_setting", {})


@pytest.mark.parametrize(
    ("change", "old", "new"),
    [
        (VECTOR, "é = set_vec_tile_shapes(rows, width)  # why", "é = set_vec_tile_shapes(8, width)  # why"),
        (VECTOR, "set_vec_tile_shapes(*a or b)", "set_vec_tile_shapes(8, (a or b)[1])"),
        (VECTOR, "cut(1, 2); cut = p.set_vec_tile_shapes", "cut(8, 2); cut = p.set_vec_tile_shapes"),
        (VECTOR, "options(vec_tile_shapes=c.v)", "options(vec_tile_shapes=[8, c.v[1]])"),
        (CUBE, "set_cube_tile_shapes(m, n=n, k=(a, b))", "set_cube_tile_shapes([64, 64], n=n, k=(a, 256))"),
        (CUBE, "set_cube_tile_shapes(*t)", "set_cube_tile_shapes([64, 64], [t[1][0], 256], t[2])"),
        (MERGE, "set_pass_options(vec_nbuffer_setting={\n0: 2})", "set_pass_options(vec_nbuffer_setting={})"),
        (MODE, "jit(f, runtime_options=None)", 'jit(f, runtime_options={"device_sched_mode": 1})'),
        (MODE, "jit(runtime_options=dict(a=2))", "jit(runtime_options=dict(a=2, device_sched_mode=1))"),
        (MODE, "jit(runtime_options={'a': (2)})", """jit(runtime_options={'a': (2), "device_sched_mode": 1})"""),
        (MODE, "jit(runtime_options=R)", 'jit(runtime_options={**(R or {}), "device_sched_mode": 1})'),
        (MODE, "jit(\n  a=1,  # why\n)", 'jit(\n  a=1,\n  runtime_options={"device_sched_mode": 1},  # why\n)'),
        (
            MODE,
            "jit(**J)",
            'jit(**{**J, "runtime_options": {**(J.get("runtime_options") or {}), "device_sched_mode": 1}})',
        ),
        (MODE, "jit(**{'a': 2})", """jit(**{'a': 2, "runtime_options": {"device_sched_mode": 1}})"""),
    ],
)
def test_a_line_is_changed_as_little_as_may_be(tmp_path, change, old, new):
    name, wanted = change
    line = Line(name, str(write(tmp_path / "kernel.py", old)), 1)
    assert applied(old, edits.changed_lines({line: wanted})) == new


@pytest.fixture
def command(monkeypatch):
    monkeypatch.setattr("sys.argv", [])
    monkeypatch.setattr("sys.path", [*sys.path])
    with mock.patch.dict(os.environ):  # the command sets the switch and the device for its script
        yield lambda *arguments: CliRunner().invoke(app, ["tune-kernel", *map(str, arguments)])


@pytest.mark.parametrize(
    ("source", "status", "message"),
    [
        ("raise SystemExit(5)", 5, "ended with status 5, so nothing was tuned"),
        ("1 / 0", 1, 'script.py", line 4'),
        (DOUBLE.replace("(1, 32)", "(256, 256)"), 1, "use the one that the error proposes"),
        ("raise KeyboardInterrupt", 130, "interrupted"),
    ],
)
def test_a_script_that_fails(script, command, source, status, message):
    done = command(script(source))
    assert done.exit_code == status and message in done.output
    assert overrides.tuner is None


def test_ctrl_c_prints_the_best_so_far(script, command, monkeypatch):
    monkeypatch.setattr(search.progress, "report", lambda share: signal.raise_signal(signal.SIGINT))
    done = command(script(DOUBLE))
    assert done.exit_code == 130
    assert all(text in done.output for text in ("best so far", "1 trial;", "+    pypto.set_vec_tile_shapes("))


def test_the_command(script):
    path = script(DOUBLE + "import os, sys; print(sys.argv[1:]); os.chdir('/'); sys.exit()")
    before = path.read_text()
    options = ["--device", "910B4", "--trials", 5, "--kernel", "double", "--json", "-"]
    done = execute([*FOOTHILL, "tune-kernel", *options, path.name, "--own"], cwd=path.parent, FOOTHILL=None)
    assert done.returncode == 0, done.stderr
    document = json.loads(done.stdout)
    assert (document["format"], document["device"], document["kernels"][0]["trials"]) == (1, "Ascend910B4", 5)
    assert all(text in done.stderr for text in ("['--own']", "\nscript.py:7\n-    pypto", "No measurement backs"))
    assert path.read_text() == before
