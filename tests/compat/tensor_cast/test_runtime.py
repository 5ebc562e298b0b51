import json

import pytest
import torch

from mutation import survives
from support import ROOT
from tensor_cast.core.model_runner import ModelRunner
from tensor_cast.core.user_config import UserInputConfig
from tensor_cast.device import A5, ATLAS_800, TEST_DEVICE, TEST_INTERCONNECT, CommGrid, DeviceProfile
from tensor_cast.performance_model.analytic import AnalyticPerformanceModel
from tensor_cast.performance_model.base import PerformanceModel
from tensor_cast.performance_model.empirical import EmpiricalPerformanceModel
from tensor_cast.performance_model.memory_tracker import MemoryTracker
from tensor_cast.performance_model.op_estimator_registry import register_op_estimator
from tensor_cast.performance_model.op_invoke_info import OpInvokeInfo
from tensor_cast.performance_model.profiling_database import InterpolatingDataSource, ProfilingDataSource
from tensor_cast.runtime import Runtime, current_runtime

ops = torch.ops.tensor_cast
BANDWIDTH = 1.6 * 2**40 * 0.6


def meta(*shape, dtype=torch.bfloat16):
    return torch.empty(shape, dtype=dtype, device="meta")


def record(function, *arguments, device=TEST_DEVICE, model=None, tracker=None):
    with Runtime(model or AnalyticPerformanceModel(device), device, tracker) as runtime:
        function(*arguments)
    return runtime


def microseconds(*arguments, **keywords):
    (seconds,) = record(*arguments, **keywords).total_execution_time_s().values()
    return seconds * 1e6


SMALL, MEDIUM, LARGE = meta(100, 100, dtype=torch.float32), meta(1000, 1000, dtype=torch.float32), meta(4096, 4096)


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ((torch.mm, SMALL, SMALL), 5.1137),
        ((torch.add, SMALL, SMALL), 2.1137),
        ((torch.add, MEDIUM, MEDIUM), 13.3687),
        ((torch.mm, LARGE, LARGE), 559.7933),
        ((ops.all_reduce, LARGE, 0, [0, 1]), 1714.5608),
        ((ops.all_reduce, LARGE, 0, list(range(8))), 446.1902),
        ((ops.all_reduce, LARGE, 0, list(range(16))), 1997.3961),
        ((ops.all_gather, LARGE, 0, 0, list(range(8))), 3 * 1.3 + 7 * 2**25 / (196e3 * 0.7)),
        ((ops.reduce_scatter, LARGE, 0, 0, list(range(8))), 3 * 1.3 + 7 * 2**22 / (196e3 * 0.7)),
        ((ops.all_to_all, LARGE, [10, 20], [96, 4000], 0, [0, 8]), 10 + 4000 * 8192 / (50e3 * 0.7)),
        ((ops.matmul_all_reduce, LARGE, LARGE, None, 0, list(range(8))), 559.7933),
        ((torch.inference_mode()(torch.nn.functional.linear), LARGE, LARGE), 559.7933),
        ((torch._int_mm, LARGE.to(torch.int8), LARGE.to(torch.int8)), 5 + 554.7933 / 2),
        ((torch.t, LARGE), 0),
        ((meta, 4096, 4096), 0),
    ],
    ids=lambda value: getattr(value[0], "__name__", "") if isinstance(value, tuple) else "",
)
def test_flat_prices(call, expected):
    assert microseconds(*call) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad, torch.inference_mode])
def test_attention_is_one_causal_kernel(mode):
    query = meta(1, 32, 4096, 128)
    attend = mode()(lambda: torch.nn.functional.scaled_dot_product_attention(query, query, query, is_causal=True))
    pairs = 32 * 4096 * 4097 / 2
    assert microseconds(attend) == pytest.approx(5 + pairs * (512 / 353.9e6 + 4 / 11e6) / 0.7)


def test_lengths_are_read_at_each_call():
    cache, lengths = meta(128, 128, 1, 128), torch.tensor([128])
    arguments = (meta(1, 1024), cache, cache, None, meta(1, 128, dtype=torch.int32), None, lengths, torch.tensor([1]))
    runtime = record(ops.attention, *arguments)
    lengths[0] = 16384
    with runtime:
        ops.attention(*arguments)
        assert current_runtime() is runtime and runtime.total_execution_time_s()["analytic"] > 0
    times = [event.perf_results["analytic"].execution_time_s * 1e6 for event in runtime.event_list]
    assert times == pytest.approx([5.07, 12.95], abs=0.005)


def test_fused_layers_have_shapes_and_costs():
    x, weight, indices = meta(64, 512), meta(512), meta(64, 2, dtype=torch.int64)
    int8, cache = x.to(torch.int8), meta(8, 128, 576)
    calls = {
        (ops.rms_norm, x, weight, 1e-6): (64, 512),
        (ops.swiglu, x, x): (64, 512),
        (ops.permute_tokens, x, indices): (128, 512),
        (ops.static_quant_linear, int8, int8.t(), weight, None, None, None, None, torch.half): (64, 64),
        (ops.multihead_latent_attention, meta(64, 4, 192), cache, indices, *[None] * 6, 128): (64, 4, 128),
    }
    for call, shape in calls.items():
        (event,) = record(*call).event_list
        assert event.op_invoke_info.out.shape == shape and event.perf_results["analytic"].execution_time_s > 2e-6


def test_table_breakdown_and_trace(tmp_path):
    runtime = record(lambda: (SMALL @ SMALL + SMALL, LARGE @ LARGE))
    lines = runtime.table_averages(group_by_input_shapes=True, dump_op_bound_results=True).splitlines()
    assert lines[3].split()[:2] == ["aten.mm.default", "compute_bound_mma"] and "[4096, 4096], [4096, 4096]" in lines[3]
    assert lines[-1] == "Total time for analytic: 567.021us"
    bounds = runtime.get_breakdowns()["analytic_OpBound"]
    assert list(bounds.values()) == pytest.approx([240_000 / BANDWIDTH, 0, 554.7933e-6, 0])
    runtime.export_chrome_trace(tmp_path / "trace.json")
    spans = [event for event in json.loads((tmp_path / "trace.json").read_text())["traceEvents"] if event["ph"] == "X"]
    assert [span["ts"] for span in spans] == pytest.approx([0, 5.1137, 7.2274], abs=1e-3)


def test_memory_is_freed_after_the_last_use_through_a_view():
    tracker = MemoryTracker(TEST_DEVICE)
    record(lambda: MEDIUM.exp().t().sin().cos_().view(-1, 1000), tracker=tracker)
    usage = [(each.usage_before_call_bytes / 4e6, each.usage_after_call_bytes / 4e6) for each in tracker.get_profile()]
    assert usage == [(1, 2), (2, 2), (2, 3), (2, 2), (2, 2), (2, 2)]
    assert tracker.peak_mem_usage(5) == 12e6 + 5


def test_a_users_operator_model_and_estimator():
    @torch.library.custom_op("tests::mixed", mutates_args=())
    def mixed(x: torch.Tensor) -> torch.Tensor:
        return x.clone()

    @OpInvokeInfo.register_op_properties(torch.ops.tests.mixed.default)
    def properties(info):
        found = info.get_memory_access_properties()
        found.compute_ops = {torch.int8: info.ComputeOps(mma_ops=707.8e6), torch.float32: info.ComputeOps(gp_ops=5.5e6)}
        return found

    class Constant(PerformanceModel):
        def process_op(self, op_invoke_info):
            return self.Result(1e-6)

    x = torch.ones(1)
    assert microseconds(mixed, x) == pytest.approx(5 + 2 / 0.7)
    assert microseconds(mixed, x, model=Constant("constant", TEST_DEVICE)) == 1
    register_op_estimator(torch.ops.tests.mixed.default, A5.A350_84G.name)(lambda *_: PerformanceModel.Result(1e-3))
    assert microseconds(lambda: mixed(x).t(), device=A5.A350_84G) == 1000
    with pytest.raises(ValueError, match="already registered"):
        OpInvokeInfo.register_op_properties(torch.ops.tests.mixed.default)(properties)


def test_profiles():
    assert len(DeviceProfile.all_device_profiles) == 11
    assert ATLAS_800.A2_313T_64G.mma_ops[torch.bfloat16] == pytest.approx(294.9e12)
    with pytest.raises(ValueError, match="already exists"):
        DeviceProfile("TEST_DEVICE", "X", TEST_INTERCONNECT)
    with pytest.raises(ValueError, match="FP8"):
        DeviceProfile("X", "X", TEST_INTERCONNECT, mma_ops={torch.float8_e4m3fn: 1, torch.float8_e5m2: 2})
    with pytest.raises(ValueError, match="topologies"):
        CommGrid(torch.arange(4), {})


def test_a_database_answers_exactly_then_between_rows_and_never_beyond(tmp_path):
    header = "Input Shapes,Input Data Types,Output Shapes,Average Duration(us)\n"
    rows = [f'"{m},4096;1024,4096",DT_BF16;DT_BF16,"{m},1024",{time}\n' for m, time in ((1, 17), (16, 10), (64, 12))]
    (tmp_path / "MatMulV2.csv").write_text(header + "".join(rows))
    (tmp_path / "Odd.csv").write_text(header + '"100,100",FLOAT,"100,100",42\n')
    (tmp_path / "op_mapping.yaml").write_text("operator_mappings: {aten.cos.default: {kernel_type: Odd, composite: 1}}")
    with pytest.warns(UserWarning, match="not used: composite"):
        model = EmpiricalPerformanceModel(TEST_DEVICE, InterpolatingDataSource(ProfilingDataSource(tmp_path)))
    weight, inputs = meta(4096, 1024), [meta(rows, 4096) for rows in (16, 32, 128)]
    runtime = record(lambda: ([x @ weight for x in inputs], SMALL.cos(), SMALL.sin()), model=model)
    results = [event.perf_results["empirical"] for event in runtime.event_list]
    assert [each.statistics.get("source") for each in results] == ["MEASURED", "INTERPOLATED", None, "MEASURED", None]
    assert [results[place].execution_time_s for place in (0, 3)] == pytest.approx([10e-6, 42e-6])
    assert 9e-6 < results[1].execution_time_s < 12e-6
    assert [record.miss_reason for record in model.op_records] == [None, None, "shape_mismatch", None, "unmapped"]

    (tmp_path / "Odd.csv").write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(ValueError, match=r"Odd\.csv: line 1: this is a Git LFS pointer"):
        ProfilingDataSource(tmp_path)


@pytest.mark.filterwarnings("ignore:.*these keys are not used")
@pytest.mark.parametrize("victim", ["MatMulV2.csv", "op_mapping.yaml"])
def test_a_mutated_database_gives_a_time_or_a_clear_error(tmp_path, victim):
    (tmp_path / "MatMulV2.csv").write_text(
        'Input Shapes,Input Data Types,Output Shapes,Average Duration(us)\n"16,64;32,64",DT_BF16;DT_BF16,"16,32",9.5\n'
    )
    (tmp_path / "op_mapping.yaml").write_text(
        'communication_data_ref: "."\noperator_mappings:\n  aten.mm.default:\n    kernel_type: "MatMulV2"\n'
        '    alternate_kernel_types: ["MatMulV3"]\n    tc_input_count: 2\n    zero_cost: false\n'
    )
    x, weight = meta(16, 64), meta(64, 32)

    def read():
        record(lambda: x @ weight, model=EmpiricalPerformanceModel(TEST_DEVICE, ProfilingDataSource(tmp_path)))

    survives(tmp_path / victim, read)


def test_a_runner_follows_its_config_and_refuses_experts_that_are_not_there():
    config = UserInputConfig(model_id=str(ROOT / "examples/models/qwen3-32b"), num_queries=1, query_len=100)
    runner = ModelRunner(config)
    one = runner.run_inference().kv_cache_size_gb
    config.num_queries = 3
    assert runner.run_inference().kv_cache_size_gb == pytest.approx(3 * one)
    config.world_size = config.ep_size = 2
    with pytest.raises(ValueError, match="needs experts"):
        ModelRunner(config)


def test_a_whole_model():
    def step(devices):
        model, device = str(ROOT / "examples/models/qwen3-32b"), "ATLAS_800_A3_752T_128G_DIE"
        layout = {"world_size": devices, "tp_size": devices, "quantize_linear_action": "DISABLED"}
        return ModelRunner(UserInputConfig(device, model, 16, 1, 4096, decode=True, **layout)).run_inference()

    metrics = step(8)
    streamed = (metrics.model_weight_size_gb + metrics.kv_cache_size_gb) * 2**30 / BANDWIDTH
    assert streamed < metrics.execution_time_s["analytic"] < 2 * streamed
    with pytest.raises(ValueError, match="does not fit"):
        step(1)
