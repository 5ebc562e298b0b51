"""The device, as Triton's host side and libraries ask about it."""

import statistics
from collections.abc import Callable, Sequence
from typing import Any

import torch
from triton.backends.compiler import GPUTarget

from foothill._device import machine

_TIMED_RUNS = 3  # a prediction does not vary; only a cache of the program's can
_HEAD_START_SECONDS = 1e-3


def _npu() -> Any:
    return torch.get_device_module("npu")


class Utilities:
    def get_arch(self) -> str:
        return machine.settings.chip.name

    def get_aicore_num(self) -> int:
        return int(machine.settings.chip.cube_cores)

    def get_aivector_core_num(self) -> int:
        return int(machine.settings.chip.vector_cores)

    def get_device_properties(self, device: object) -> dict[str, int]:
        return {
            "max_shared_mem": 1,
            "num_aicore": self.get_aicore_num(),
            "num_vectorcore": self.get_aivector_core_num(),
        }


class Driver:
    utils = Utilities()

    @staticmethod
    def is_active() -> bool:
        return True

    def get_current_target(self) -> Any:
        return GPUTarget("npu", self.utils.get_arch(), 0)

    def get_current_device(self) -> int:
        return int(_npu().current_device())

    def set_current_device(self, device: int) -> None:
        _npu().set_device(device)

    def get_current_stream(self, device: int | None = None) -> int:
        return int(_npu().current_stream(device).npu_stream)

    def get_active_torch_device(self) -> torch.device:
        return torch.device("npu", self.get_current_device())

    def get_device_interface(self) -> Any:
        return _npu()

    def get_benchmarker(self) -> Callable[..., Any]:
        return do_bench

    def get_empty_cache_for_benchmark(self) -> torch.Tensor:
        return torch.empty(machine.settings.chip.l2_bytes // 4, dtype=torch.int32, device="npu")

    def clear_cache(self, cache: torch.Tensor) -> None:
        cache.zero_()


def do_bench(
    fn: Callable[[], object],
    warmup: float = 25,
    rep: float = 100,
    grad_to_none: Sequence[torch.Tensor] | None = None,
    quantiles: Sequence[float] | None = None,
    return_mode: str = "mean",
    **ignored: object,
) -> Any:
    """The predicted milliseconds of `fn` on the device. Triton's own would run it thousands of times."""
    npu = _npu()
    fn()
    times = []
    for _ in range(_TIMED_RUNS):
        for tensor in grad_to_none or ():
            tensor.grad = None
        start, end = npu.Event(enable_timing=True), npu.Event(enable_timing=True)
        npu._sleep(int(_HEAD_START_SECONDS * machine.settings.chip.clock_hz))
        start.record()
        fn()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end))
    if quantiles is not None:
        found = torch.tensor(times, dtype=torch.float64).quantile(torch.tensor(quantiles, dtype=torch.float64)).tolist()
        return found[0] if len(found) == 1 else found
    summaries: dict[str, Callable[[list[float]], Any]] = {
        "min": min,
        "max": max,
        "mean": statistics.mean,
        "median": statistics.median,
        "all": list,
    }
    return summaries[return_mode](times)


def do_bench_npu(funcs: Any, *arguments: object, **ignored: object) -> Any:
    times = [do_bench(function) for function in (funcs if isinstance(funcs, list | tuple) else [funcs])]
    return times[0] if len(times) == 1 else times
