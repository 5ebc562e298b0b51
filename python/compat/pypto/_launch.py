"""From options and torch tensors to a launch."""

import os
from collections.abc import Sequence
from pathlib import Path

import torch

from foothill._tile import launcher
from foothill._tile.builder import Builder
from foothill._tile.compiled import Runtime
from foothill._tile.errors import PyptoRtError, mistake, remark, warn
from pypto import _options
from pypto._types import CompStage, DataType, RunMode

SAME_CLUSTER = "PYPTO_LAUNCH_SCHED_SAME_CLUSTER"

_SIMULATION_FOLDER = "CostModelSimulationOutput"
_MOST_SCHEDULER_CPUS = 5

_NAMES = {
    "float16": "FP16",
    "bfloat16": "BF16",
    "float32": "FP32",
    "float64": "DOUBLE",
    "float8_e4m3fn": "FP8E4M3",
    "float8_e5m2": "FP8E5M2",
    "float8_e8m0fnu": "FP8E8M0",
    "float4_e2m1fn_x2": "FP4_E2M1X2",
}


def dtype_of(tensor: torch.Tensor, name: str) -> DataType:
    own = str(tensor.dtype).removeprefix("torch.")
    found = DataType.__members__.get("DT_" + _NAMES.get(own, own.upper()))
    if found is None:
        raise mistake(TypeError, f"`{name}` is {tensor.dtype}, which tile kernels do not have")
    return found


def carries(given: DataType, wanted: DataType) -> bool:
    """Bytes stand in for the types that torch lacks."""
    return given is wanted or (given is DataType.DT_UINT8 and wanted.name.startswith(("DT_HF", "DT_FP4")))


def runtime_now() -> Runtime:
    runtime = _options.get("runtime")
    return Runtime(
        affinity=bool(runtime["device_sched_mode"] & 1),
        fairness=bool(runtime["device_sched_mode"] & 2),
        most_schedulers=runtime["launch_sched_aicpu_num"],
        same_cluster=bool(runtime["launch_sched_same_cluster"]) and os.environ.get(SAME_CLUSTER) != "false",
        early=runtime["launch_early_mode"],
        stitched_roots=runtime["stitch_function_max_num"],
        workspace_bytes=runtime["max_workspace_kb"] << 10,
        parallelism=runtime["device_sched_parallelism"],
    )


class Executable:
    """A kernel, compiled under the options that are set now."""

    def __init__(self, builder: Builder, name: str, parameters: Sequence[str]) -> None:
        runtime, debug = _options.get("runtime"), _options.get("debug")
        chosen = _options.state.groups.get("runtime", {})
        self._mode = chosen.get("run_mode")
        self._stage = CompStage(_options.get("host")["compile_stage"])
        self._folders = ("",) if debug["runtime_debug_mode"] in (1, 2) else ()
        if chosen.get("launch_sched_aicpu_num", 0) > _MOST_SCHEDULER_CPUS:
            asked = chosen["launch_sched_aicpu_num"]
            warn(
                "tile-ignored-option",
                f"launch_sched_aicpu_num is {asked}, but the chip can spare {_MOST_SCHEDULER_CPUS}",
                builder.place,
            )
        for unknown in sorted(set(runtime["ready_on_host_tensors"]) - set(parameters)) if parameters else ():
            _options.warn_of_unknown("ready_on_host_tensors: the kernel", unknown, parameters)
        if self._stage is not CompStage.ALL_COMPLETE:
            remark(f"compile_stage stops at {self._stage.name}, so the kernel is checked and not run", builder.place)
        self.compiled = launcher.Launcher(builder, name, runtime_now())
        if debug["compile_debug_mode"] == 1 or debug["dump_pass_graph"]:
            self.compiled.write(Path("program.ir"), self.compiled.kernel.text())

    def run(self, tensors: Sequence[torch.Tensor], from_host: bool = False) -> None:
        simulated = self._mode == RunMode.SIM
        if tensors and not from_host and launcher.is_on_host(tensors[0]):
            if self._mode == RunMode.NPU:
                problem = "run_mode is NPU, but the tensors are on the CPU; move them with .npu(), or use RunMode.SIM"
                raise mistake(RuntimeError, problem, error=PyptoRtError)
            simulated = True
        if not self._stage:
            self.compiled.launch(tensors, self._folders + (_SIMULATION_FOLDER,) * simulated)
