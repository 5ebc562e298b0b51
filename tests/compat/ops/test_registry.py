"""What holds for every fused operator: one launch, both names, shapes without values, compile and capture."""

import csv
import json
import re
import runpy
import sys

import pytest
import torch
from torch._dispatch.python import enable_python_dispatcher
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.sym_node import SymNode
from torch.fx.experimental.symbolic_shapes import DimDynamic, ShapeEnv, StatelessSymbolicContext
from torch.utils._pytree import tree_map_only

import samples
import torch_npu
from foothill import _core
from foothill._compile.timing import rehearsed_seconds
from foothill._ops import atb
from foothill._ops.npu import OPERATORS
from foothill._ops.registry import Namespace, series
from foothill._report.record import seconds
from support import ROOT, execute, foothill_run


def test_every_operator_has_a_sample():
    """Gradients are reached through their operators, and what is not one launch has tests of its own."""
    sampled = {each.base for each in (*samples.gather(), *samples.gather("calls_on_950"))}
    launches = {
        name
        for name, packet in (OPERATORS | atb.OPERATORS).items()
        if _core.find_row(packet._qualified_op_name).is_one_launch and not re.search("_grad|_backward", name)
    }
    assert launches - sampled == set()


@pytest.mark.parametrize(
    "call", samples.gather("calls_on_950" if series() == "A5" else "calls"), ids=lambda call: call.name
)
def test_operator(call, watch):
    operator = call.operator

    def prepared(device, function=operator):
        args, kwargs = call.on(device)
        return lambda: samples.tensors_in(function(*args, **kwargs))

    eager = prepared("npu")
    watch.restart()
    expected = eager()
    assert list(watch.ops().values()) == [1]
    # A run knows what is in L2, and a rehearsal does not.
    assert rehearsed_seconds(prepared("meta")) == pytest.approx(seconds(sum(watch.ops("time").values())), rel=0.1)
    assert [(each.shape, each.dtype) for each in prepared("meta")()] == [(each.shape, each.dtype) for each in expected]

    torch.compiler.reset()
    compiled = torch.compile(lambda *args, **kwargs: operator(*args, **kwargs), fullgraph=True)
    torch.testing.assert_close(prepared("npu", compiled)(), expected)

    graph, captured = torch.npu.NPUGraph(), prepared("npu")
    with torch.npu.graph(graph):
        results = captured()
    graph.replay()
    torch.testing.assert_close(results, expected)


def test_tracing_never_takes_the_number_of_rows_as_an_int(monkeypatch):
    """vLLM compiles once for all sizes of a batch, and refuses to start if an operator fixes that size."""
    taken, as_int = set(), SymNode.guard_int

    def noting(node, *place):
        if not node.expr.is_number:
            taken.add(call.name)
        return as_int(node, *place)

    def traced(tensor):
        kinds = [DimDynamic.STATIC] * tensor.dim()
        if tensor.dim() and tensor.shape[:1] == rows:
            kinds[0] = DimDynamic.DUCK
        return mode.from_tensor(tensor, symbolic_context=StatelessSymbolicContext(kinds))

    monkeypatch.setattr(SymNode, "guard_int", noting)
    for call in samples.gather():
        given, mode = call.on("npu"), FakeTensorMode(shape_env=ShapeEnv())
        rows = next((each.shape[:1] for each in samples.tensors_in(given)), None)
        args, kwargs = tree_map_only(torch.Tensor, traced, given)
        with mode, enable_python_dispatcher():
            call.operator(*args, **kwargs)
    assert taken == set()


@pytest.mark.parametrize("call", samples.gather("calls_on_950"), ids=lambda call: call.name)
def test_earlier_chips_refuse_small_floats(call):
    args, kwargs = call.on("npu")
    with pytest.raises(RuntimeError, match="need a 950 chip"):
        call.operator(*args, **kwargs)


def test_the_950_runs_them():
    command = [sys.executable, "-m", "pytest", "-q", f"{__file__}::test_operator"]
    done = execute(command, ROOT, FOOTHILL_DEVICE="950")
    assert done.returncode == 0 and f"{len(samples.gather('calls_on_950'))} passed" in done.stdout, done.stdout


def test_tracing_heeds_packed_lengths_and_leaves_no_trace(watch):
    def attend(device):
        x, ends = torch.zeros(1024, 4, 64, dtype=torch.bfloat16, device=device), list(range(128, 1025, 128))
        lengths = {"actual_seq_qlen": ends, "actual_seq_kvlen": ends}
        return lambda: torch_npu.npu_fusion_attention(x, x, x, 4, "TND", keep_prob=0.9, **lengths)

    state = torch.npu.get_rng_state()
    traced = rehearsed_seconds(attend("meta"))
    assert torch.equal(torch.npu.get_rng_state(), state) and (watch.ops(), watch.findings().shown) == ({}, [])
    attend("npu")()
    assert traced == pytest.approx(seconds(watch.ops("time")["npu::npu_fusion_attention"]), rel=0.02)
    assert [each.kind for each in watch.findings().shown] == ["attention-scale"]


def test_an_operator_needs_a_row():
    with pytest.raises(ImportError, match="npu::npu_unheard_of has no row"):
        Namespace("npu").operator("npu_unheard_of(Tensor x) -> Tensor")


def test_the_rows_the_functions_and_the_manual_have_the_same_operators():
    rows = {row.name.removeprefix("npu::") for row in _core.rows() if row.name.startswith("npu::npu_")}
    defined = {name.rstrip("_") for name in OPERATORS}
    assert rows - defined == {"npu_swiglu_pair"}  # the compiler's
    tool = runpy.run_path(str(ROOT / "tools/list_operators.py"))
    assert tool["PAGE"].read_text() == tool["page"](), "run tools/list_operators.py"


def test_the_profiler_shows_an_operands_format(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.npu.config, "allow_internal_format", True)
    x = torch.ones(16, 16).half().npu()
    weight = torch_npu.npu_format_cast(x, 29)
    with torch_npu.profiler.profile(on_trace_ready=torch_npu.profiler.tensorboard_trace_handler(str(tmp_path))):
        x @ weight
    (row,) = csv.DictReader(next(tmp_path.rglob("kernel_details.csv")).read_text().splitlines())
    assert row["Input Formats"] == "ND;FRACTAL_NZ"


def test_gradients_through_aot_autograd_with_dynamic_shapes():
    def block(x, gamma):
        normed = torch_npu.npu_rms_norm(x, gamma)[0]
        return torch_npu.npu_swiglu(
            torch_npu.npu_fusion_attention(normed, normed, normed, 2, "BSH", scale=0.3)[0]
        ).sum()

    torch.compiler.reset()
    compiled = torch.compile(block, backend="aot_eager", dynamic=True, fullgraph=True)
    for length in (5, 9):
        inputs = [torch.randn(shape).npu().requires_grad_() for shape in ((3, length, 16), 16)]
        torch.testing.assert_close(
            torch.autograd.grad(compiled(*inputs), inputs), torch.autograd.grad(block(*inputs), inputs)
        )


def test_fused_adamw_is_adamw(watch):
    weights = [torch.linspace(-1, 1, 6, device=device).requires_grad_() for device in ("npu", "cpu")]
    for weight, kind in zip(weights, (torch_npu.optim.NpuFusedAdamW, torch.optim.AdamW), strict=True):
        optimizer = kind([weight], lr=0.1)
        for _ in range(3):
            optimizer.zero_grad()
            weight.square().sum().backward()
            optimizer.step()
    torch.testing.assert_close(weights[0].cpu(), weights[1])
    assert watch.ops()["aten::_foreach_addcdiv_.ScalarList"] == 3
    with pytest.raises(ValueError, match="set_to_none"):
        torch_npu.optim.NpuFusedAdamW(weights[:1]).zero_grad(set_to_none=True)


def test_profiler_writes_the_scheduled_steps_as_predicted(tmp_path, watch):
    profiler, x = torch_npu.profiler, torch.ones(8, 4).bfloat16().npu()
    with profiler.profile(
        activities=[profiler.ProfilerActivity.CPU, profiler.ProfilerActivity.NPU],
        schedule=profiler.schedule(1, 2, warmup=1, repeat=1),
        on_trace_ready=profiler.tensorboard_trace_handler(str(tmp_path)),
        experimental_config=profiler._ExperimentalConfig(profiler_level=profiler.ProfilerLevel.Level1),
    ) as profile:
        profile.add_metadata_json("sizes", '{"tp": 2}')
        for _ in range(6):
            (x @ x.T).relu()
            profile.step()
    assert json.loads(next(tmp_path.glob("*/profiler_metadata.json")).read_text()) == {"sizes": {"tp": 2}}
    (table,) = tmp_path.glob("*_ascend_pt/ASCEND_PROFILER_OUTPUT/kernel_details.csv")
    rows = list(csv.DictReader(table.read_text().splitlines()))
    assert [(row["Step Id"], row["Type"], row["Accelerator Core"]) for row in rows[:2]] == [
        ("2", "mm", "AI_CORE"),
        ("2", "relu", "AI_VECTOR_CORE"),
    ]
    assert (len(rows), rows[0]["Input Shapes"], rows[0]["Input Data Types"]) == (4, '"8,4;4,8"', "DT_BF16;DT_BF16")
    assert float(rows[0]["Duration(us)"]) == pytest.approx(seconds(watch.ops("time")["aten::mm"]) / 6 * 1e6, abs=1e-3)
    assert all("predicted" in row["Source"] for row in rows)
    trace = json.loads(table.with_name("trace_view.json").read_text())
    assert sum(event["ph"] == "X" for event in trace) == 4


def test_moe_example_matches_its_plain_twin(tmp_path):
    run = foothill_run(tmp_path, "--strict", ROOT / "examples/moe_decoder.py")
    assert run.status == 0, run.stderr
    assert "npu::npu_grouped_matmul" in [op["name"] for op in run.report["ops"]]


def test_environment_chooses_the_instruction_set():
    """The C++ tests run the kernels of each."""
    command = [sys.executable, "-c", "from foothill import _core; print(_core.instruction_set())"]
    for name in _core.instruction_sets():
        assert execute(command, FOOTHILL_ISA=name).stdout.strip() == name
    assert "FOOTHILL_ISA=mmx" in execute(command, FOOTHILL_ISA="mmx").stderr
