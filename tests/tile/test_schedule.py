"""The predicted schedule: its tasks and their dependencies, each option's effect, and the files that show it."""

import json
import os

import pytest
import torch

import pypto
from foothill import _core, _device
from pypto import DYNAMIC, STATIC, Tensor
from pypto.error import KernelWarning
from tile_support import launch

ROWS = Tensor([DYNAMIC, STATIC])


def flat(x: Tensor(), out: Tensor(), rows=1):
    """Many short tasks, all independent."""
    pypto.set_vec_tile_shapes(rows, 64)
    pypto.set_semantic_label("double")
    out[:] = x + x


def looped(x: ROWS, out: ROWS, barriers=False, parallel=False):
    """Two tasks in each iteration, one after the other."""
    for row in pypto.loop(x.shape[0], parallel=parallel):
        for _ in pypto.loop(1, submit_before_loop=barriers):
            pypto.set_vec_tile_shapes(1, 64)
            pypto.set_semantic_label("double")
            out[row:, :] = halves(x[row : row + 1])


def halves(row):
    pypto.set_pass_options(sg_set_scope=1)
    doubled = row * 2
    pypto.set_pass_options(sg_set_scope=2)
    return pypto.concat([doubled[:, :32], doubled[:, 32:]], 1)


def schedule(function, rows, width=64, constants=None, groups=None, **runtime):
    """The values must not depend on any option."""
    kernel = pypto.jit(runtime_options=runtime, **groups or {})(function)
    x = torch.arange(rows * width, dtype=torch.float32).view(rows, width)
    assert torch.equal(launch(kernel, x, x * 0, **constants or {}), x * 2)
    return kernel.schedule(tasks=10_000)


def seconds(*arguments, **keywords):
    return schedule(*arguments, **keywords)["predicted_seconds"]


def test_a_task_costs_what_the_vendors_fit_says():
    @pypto.jit
    def add(a: Tensor(), b: Tensor(), out: Tensor()):
        pypto.set_vec_tile_shapes(32, 32)
        out[:] = a + b

    launch(add, *torch.ones(3, 64, 64).int())
    cycles = [task["seconds"] * _device.machine.settings.chip.clock_hz for task in add.schedule(9)["first_tasks"]]
    assert cycles == pytest.approx([2 * 1448 + 77 + 358] * 4)


def test_tasks_wait_for_exactly_the_tiles_that_they_read():
    @pypto.jit
    def kernel(x: Tensor(), w: Tensor(), out: Tensor()):
        pypto.set_vec_tile_shapes(16, 32)
        pypto.set_cube_tile_shapes([32, 32], [64, 64], [64, 64])
        product = pypto.exp(x) @ w  # 4 x 2 vector tasks, then 2 cube tasks
        pypto.set_vec_tile_shapes(1, 16, 64)
        out[:] = pypto.softmax(pypto.reshape(product, [4, 16, 64]), -1)

    launch(kernel, torch.ones(64, 64), torch.ones(64, 64), torch.ones(4, 16, 64))
    waits = [task["waits_for"] for task in kernel.schedule(99)["first_tasks"]]
    assert waits == [[]] * 8 + [[0, 1, 2, 3], [4, 5, 6, 7], [8], [8], [9], [9]]


def test_a_tile_applies_from_its_first_entry_and_an_index_keeps_the_tiles_of_a_store():
    @pypto.jit
    def kernel(x: Tensor(), out: Tensor()):
        pypto.set_vec_tile_shapes(32, 8)
        for row in pypto.loop(2):
            out[0] = x[row] + 1

    launch(kernel, torch.ones(2, 64), torch.ones(1, 64))
    assert [task["waits_for"] for task in kernel.schedule(9)["first_tasks"]] == [[], [], [0], [1]]


def test_stores_wait_for_overlapping_reads_and_stores_unless_parallel():
    @pypto.jit
    def kernel(x: Tensor(), y: Tensor(), out: Tensor(), parallel):
        pypto.set_vec_tile_shapes(8, 64)
        y[:] = out[:8] + 1
        for row in pypto.loop(0, 12, 4):
            pypto.assemble(x * 2, [row, 0], out, parallel=parallel)

    for parallel, expected in ((False, [[], [0], [0, 1], [2]]), (True, [[], [0], [0], []])):
        launch(kernel, torch.ones(8, 64), torch.ones(8, 64), torch.ones(16, 64), parallel=parallel)
        assert [task["waits_for"] for task in kernel.schedule(9)["first_tasks"]] == expected


def test_more_schedulers_speed_up_short_tasks():
    found = [schedule(flat, 3000, launch_sched_aicpu_num=count) for count in (1, 2, 3, 4)]
    one, two, three, four = (each["predicted_seconds"] for each in found)
    assert [each["schedulers"] for each in found] == [1, 2, 3, 3]
    assert (one / two, one / three, three / four) == pytest.approx((2, 3, 1), rel=0.1)
    assert found[0]["limit"] == "dispatch"
    with pytest.warns(KernelWarning, match="can spare 5"):
        assert schedule(flat, 3000, launch_sched_aicpu_num=7)["schedulers"] == 3


def test_crossing_clusters_slows_dispatch(monkeypatch):
    near, far = (seconds(flat, 3000, launch_sched_same_cluster=same) for same in (1, 0))
    assert far > 1.15 * near
    monkeypatch.setenv("PYPTO_LAUNCH_SCHED_SAME_CLUSTER", "false")
    assert seconds(flat, 3000) == far


def test_affinity_runs_a_successor_at_once_on_the_same_schedulers_cores():
    def delays(mode):
        tasks = schedule(looped, 128, device_sched_mode=mode)["first_tasks"]
        pairs = [(tasks[task["waits_for"][0]], task) for task in tasks if task["waits_for"]]
        near = sum((a["core"] >= 34) + (a["core"] >= 47) == (b["core"] >= 34) + (b["core"] >= 47) for a, b in pairs)
        return sum(b["start_seconds"] - a["start_seconds"] for a, b in pairs), near / len(pairs)

    (queued, by_chance), (direct, near) = delays(0), delays(1)
    assert direct < 0.8 * queued
    assert near == 1 > by_chance


def test_fairness_gives_idle_cores_the_tasks_that_would_have_queued():
    greedy, fair = (schedule(looped, 42, device_sched_mode=mode) for mode in (0, 2))
    first = [{task["core"] for task in each["first_tasks"] if not task["waits_for"]} for each in (greedy, fair)]
    assert len(first[0]) < len(first[1]) == 40


def test_stitching_too_little_adds_barriers_and_too_much_delays_the_start():
    found = {count: schedule(looped, 1024, stitch_function_max_num=count) for count in (1, 64, 1024)}
    assert [each["device_tasks"] for each in found.values()] == [1024, 16, 1]
    starts = [each["first_tasks"][0]["start_seconds"] for each in found.values()]
    assert starts == sorted(set(starts))
    assert found[64]["predicted_seconds"] < min(found[1]["predicted_seconds"], found[1024]["predicted_seconds"])


def test_what_else_ends_a_device_task():
    assert schedule(looped, 64, constants={"barriers": True})["device_tasks"] == 64
    assert schedule(looped, 64, max_workspace_kb=4)["device_tasks"] == 4  # each iteration has 256 bytes of its own
    options = {"stitch_function_max_num": 4, "device_sched_parallelism": 4}
    assert [
        schedule(looped, 64, constants={"parallel": each}, **options)["device_tasks"] for each in (False, True)
    ] == [16, 4]


def test_an_early_launch_starts_behind_earlier_work():
    def startup(mode, in_graph):
        kernel, x = pypto.jit(runtime_options={"launch_early_mode": mode})(flat), torch.ones(4, 64).npu()
        out, graph = torch.zeros_like(x), torch.npu.NPUGraph()

        def work():
            torch.npu._sleep(10**6)
            kernel(x, out)

        if in_graph:
            with torch.npu.graph(graph):
                work()
        graph.replay() if in_graph else work()
        assert out.eq(2).all()
        return kernel.schedule()["startup_seconds"] == 0

    assert [[startup(mode, in_graph) for in_graph in (False, True)] for mode in range(3)] == [
        [False, True],
        [True, True],
        [False, False],
    ]


@pytest.mark.parametrize(("dtype", "k"), [(torch.float16, 64), (torch.bfloat16, 64), (torch.int8, 128)])
def test_a_well_tiled_matmul_is_within_twice_what_the_cost_model_says(dtype, k, monkeypatch):
    @pypto.jit
    def matmul(a: Tensor(), b: Tensor(), out: Tensor()):
        pypto.set_cube_tile_shapes([128, 128], [k, 256], [256, 256])
        out[:] = a @ b

    monkeypatch.setenv("FOOTHILL_NO_VALUES", "1")
    a = torch.empty(4096, 4096, dtype=dtype)
    with pypto.options(runtime_options={"run_mode": pypto.RunMode.SIM}):
        matmul(a, a, torch.empty_like(a, dtype=torch.int32 if dtype is torch.int8 else dtype))
    work = _core.matmul_work(1, 4096, 4096, 4096, str(dtype).removeprefix("torch."), 8 * dtype.itemsize)
    found = matmul.schedule()
    assert 1 < found["predicted_seconds"] / _device.machine.settings.costs.price(work).seconds < 2
    assert (found["limit"], found["vector_use"]) == ("compute", 0)


def test_equal_launches_reuse_their_schedule():
    @pypto.jit
    def kernel(x: Tensor(), count: Tensor(), out: Tensor()):
        pypto.set_vec_tile_shapes(64)
        for row in pypto.loop(count[0]):
            out[row] = x[row] + 1

    seen = []
    for count in (3, 5, 3, 5):
        launch(kernel, torch.rand(8, 64), torch.tensor([count]), torch.zeros(8, 64))
        seen.append([kernel.schedule()[key] for key in ("tasks", "launches", "simulations")])
    assert seen == [[3, 1, 1], [5, 2, 2], [3, 3, 2], [5, 4, 2]]


def test_past_the_limit_a_schedule_is_extrapolated_and_values_are_computed():
    kernel, x = pypto.jit(flat), torch.ones(3_000_000, 1)
    with pytest.warns(KernelWarning) as caught:
        assert launch(kernel, x, x * 0).eq(2).all()
    assert "the first 2000000 of 3000000 tasks were simulated" in str(caught[-1].message)
    assert kernel.schedule()["predicted_seconds"] == pytest.approx(1000 * seconds(flat, 3000), rel=0.1)


def test_the_swimlane_is_a_chrome_trace_of_the_schedule(output, monkeypatch):
    monkeypatch.setenv("DUMP_DEVICE_PERF", "true")
    found = schedule(looped, 10, groups={"debug_options": {"runtime_debug_mode": 1, "compile_debug_mode": 1}})
    (folder,) = output.glob(f"output_*_{os.getpid()}_*")
    events = json.loads((folder / "merged_swimlane.json").read_text())["traceEvents"]
    lanes = {event["tid"]: event["args"]["name"] for event in events if event["name"] == "thread_name"}
    tasks = [event for event in events if event.get("cat") == "event"]
    assert [(lanes[task["tid"]][:4], task["args"]["color"], task["name"][-8:]) for task in tasks] == [
        ("AIV_", "double", "(double)")
    ] * 20
    assert [task["ts"] for task in tasks] == pytest.approx(
        [1e6 * task["start_seconds"] for task in found["first_tasks"]], abs=1e-3
    )
    assert tasks[3]["args"]["event-hint"].startswith("Task:[0-1-1]")
    assert [sum(event["ph"] == phase for event in events) for phase in "sf"] == [10, 10]
    assert {"ReadyCount_AIV", "DEV_TASK_BUILD", "CORE_HAND_SHAKE"} <= {event["name"] for event in events}
    assert json.loads((folder / "schedule_summary.json").read_text())["tasks"] == 20
    assert "limited by dispatch" in (folder / "bubble_analysis.log").read_text()
    assert "concat" in (folder / "program.ir").read_text()


def test_the_simulated_mode_computes_on_the_cpu_and_always_draws(output):
    options = {"run_mode": pypto.RunMode.NPU}
    kernel, x, out = pypto.jit(runtime_options=options)(flat), torch.ones(5, 64), torch.zeros(5, 64)
    options["run_mode"] = pypto.RunMode.SIM
    for _ in range(2):
        kernel(x, out)
        (drawn,) = output.glob("*/CostModelSimulationOutput/merged_swimlane.json")
        drawn.unlink()
    assert out.eq(2).all()


def test_a_folder_that_cannot_be_written_costs_no_values(output):
    output.write_text("a file")
    x, out = torch.ones(6, 64), torch.zeros(6, 64)
    with pytest.warns(KernelWarning, match="TILE_FWK_OUTPUT_DIR"):
        pypto.jit(flat)(x, out)
    assert out.eq(2).all()
