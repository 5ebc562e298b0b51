"""What transfer_to_npu leaves to CUDA. An Ascend machine has PyTorch's CPU build, so these fail or do nothing.

Each refusal is followed by what CUDA would do, which only --keep-going reaches.
"""

import functools
import importlib
from types import ModuleType, SimpleNamespace
from typing import Any

import torch

from foothill._device import pitfalls
from foothill._hooks.additions import allow_on_lazy_parameters
from foothill._install import owners
from foothill._transfer.arguments import Function, names_cuda, to_npu
from foothill._transfer.patches import Patches

_RANGES = "mark the range with torch.profiler.record_function"
_PROFILING = "use torch.profiler.profile"
_SENSORS = "read it from `npu-smi info`"
_CUDA_RUNTIME = SimpleNamespace(
    **dict.fromkeys(("cudaProfilerStart", "cudaProfilerStop", "cudaHostRegister", "cudaHostUnregister"), lambda *_: 0)
)
# By module of torch.cuda: the functions, what to do, and a result to go on with.
_CUDA_ONLY: list[tuple[str, str, str, object]] = [
    ("nvtx", "mark range_end range_pop range_push range_start", _RANGES, 0),
    ("profiler", "start stop", _PROFILING, None),
    ("nccl", "version", "", (2, 27, 0)),
    ("", "cudart", f"remove it; to profile, {_PROFILING}, and to pin memory, pin_memory()", _CUDA_RUNTIME),
    ("", "get_arch_list", "tell chips apart by torch.cuda.get_device_name()", ["sm_80"]),
    ("", "clock_rate memory_usage power_draw temperature", _SENSORS, 0),
    ("", "device_memory_used", "use torch.cuda.mem_get_info()", 0),
    ("", "_sleep", "", None),
]
# Of torch.cuda.memory.
_SILENT = (
    "empty_cache max_memory_allocated max_memory_cached max_memory_reserved memory_allocated memory_cached "
    "memory_reserved memory_stats memory_stats_as_nested_dict"
)
_FAILING = (
    "get_allocator_backend get_per_process_memory_fraction mem_get_info memory_snapshot memory_summary "
    "reset_accumulated_memory_stats reset_max_memory_allocated reset_max_memory_cached reset_peak_memory_stats "
    "set_per_process_memory_fraction"
)


def _taking_npu_only(function: Function, error: type[Exception] = AssertionError, remedy: str = "") -> Function:
    call = function.__name__

    @functools.wraps(function)
    def checked(*args: Any, **kwargs: Any) -> Any:
        if any(map(names_cuda, (*args, kwargs.get("device")))):
            pitfalls.refuse("not-redirected", call, error, remedy=remedy)
            args, kwargs = tuple(map(to_npu, args)), {name: to_npu(value) for name, value in kwargs.items()}
        return function(*args, **kwargs)

    return checked


def _taking_no_keyword(function: Function) -> Function:
    @functools.wraps(function)
    def checked(*args: Any, **kwargs: Any) -> Any:
        if "device" in kwargs:
            pitfalls.refuse("not-redirected", function.__name__, TypeError, remedy="pass the device by position")
            args = (kwargs.pop("device"),)
        return function(*args, **kwargs)

    return checked


def _taking_no_number(start: Function) -> Function:
    @functools.wraps(start)
    def checked(*args: Any, **kwargs: Any) -> Any:
        if type(number := kwargs.get("device_id")) is int:
            detail, remedy = "the number becomes a string", 'pass device_id=torch.device("cuda", number)'
            pitfalls.refuse("not-redirected", start.__name__, AttributeError, detail, remedy)
            kwargs["device_id"] = torch.device("npu", number)
        return start(*args, **kwargs)

    return checked


def _taking_no_type_name(convert: Function) -> Function:
    @functools.wraps(convert)
    def checked(self: torch.Tensor, dtype: Any = None, *args: Any, **kwargs: Any) -> Any:
        if isinstance(dtype, str) and dtype.startswith("torch.cuda."):
            pitfalls.refuse("not-redirected", "Tensor.type", AssertionError, remedy='use .to("cuda", dtype)')
            dtype = dtype.replace("cuda", "npu")
        return convert(self, dtype, *args, **kwargs)

    return checked


def _taking_no_device_type(set_default: Function) -> Function:
    @functools.wraps(set_default)
    def checked(t: Any, /) -> None:
        kind: Any = getattr(torch.cuda, t.removeprefix("torch.cuda."), t) if isinstance(t, str) else t
        if kind not in [getattr(torch.cuda, f"{name}Tensor") for name in ("Float", "Half", "BFloat16")]:
            set_default(t)
            return
        remedy = 'call torch.set_default_device("cuda") and torch.set_default_dtype(dtype)'
        pitfalls.refuse("not-redirected", set_default.__name__, TypeError, remedy=remedy)
        torch.set_default_device("npu")
        torch.set_default_dtype(kind.dtype)

    return checked


def _cuda_only(remedy: str, result: object, function: Function) -> Function:
    @functools.wraps(function)
    def refused(*_: Any, **__: Any) -> object:
        pitfalls.refuse("cuda-only", f"{function.__module__}.{function.__name__}", RuntimeError, remedy=remedy)
        return result

    return refused


def _of_cudas_memory(function: Function) -> Function:
    name = function.__name__
    remedy = f"call torch.cuda.{name}"

    @functools.wraps(function)
    def checked(*args: Any, **kwargs: Any) -> Any:
        if name in _FAILING.split():
            pitfalls.refuse("not-redirected", f"torch.cuda.memory.{name}", AttributeError, remedy=remedy)
        else:
            pitfalls.note("cuda-memory-figure", f"torch.cuda.memory.{name}", remedy=remedy)
        return (getattr(torch.cuda, name) if pitfalls.KEEPS_GOING else function)(*args, **kwargs)

    return checked


def _start_cuda() -> None:
    """Most other ways to CUDA lead here. A library may be only trying."""
    if owners.owner(owners.here()[0]) is owners.Owner.USER:
        pitfalls.refuse("not-redirected", "torch.cuda", AssertionError)
    raise AssertionError('this call reaches CUDA, as transfer_to_npu does not redirect it; write "npu" for "cuda"')


def install(patches: Patches, npu: ModuleType) -> None:
    patches.wrap(torch, "asarray empty_permuted from_dlpack", _taking_npu_only)
    patches.wrap(torch.Tensor, "new", _taking_npu_only)
    patches.wrap(torch.Tensor, "type", _taking_no_type_name)
    patches.wrap(torch, "set_default_tensor_type", _taking_no_device_type)
    moving = functools.partial(_taking_npu_only, error=RuntimeError, remedy="use .to(device)")
    patches.wrap(torch.Tensor, "cuda", moving)
    allow_on_lazy_parameters(torch.Tensor.cuda)
    # Every function of torch.npu that takes a device goes through this one.
    patches.wrap(npu.utils, "_get_device_index", functools.partial(_taking_npu_only, error=ValueError))
    patches.wrap(torch.cuda, "get_device_name get_device_properties", _taking_no_keyword)
    patches.wrap(torch.distributed, "init_process_group", _taking_no_number)
    patches.wrap(torch.cuda.memory, f"{_SILENT} {_FAILING}", _of_cudas_memory)
    for module, names, remedy, result in _CUDA_ONLY:
        owner = importlib.import_module(f"torch.cuda.{module}".rstrip("."))
        patches.wrap(owner, names, functools.partial(_cuda_only, remedy, result))
    patches.set(torch.cuda, _lazy_init=_start_cuda)
    vars(torch.backends.cudnn).update(version=lambda: None, is_available=lambda: False)
    if not pitfalls.KEEPS_GOING:
        torch.version.cuda = None
