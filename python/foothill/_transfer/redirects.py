"""What transfer_to_npu redirects. tests/porting/test_redirects.py holds it to the vendor's own file."""

import functools
import importlib
from types import ModuleType
from typing import Any

import torch
from torch.utils import _device as default_device

from foothill._device import pitfalls
from foothill._hooks.additions import allow_on_lazy_parameters
from foothill._hooks.after_import import after_import
from foothill._install import owners
from foothill._transfer.arguments import Function, minding_path, on_hccl, on_npu, to_hccl
from foothill._transfer.patches import Patches

_OF_TORCH = (
    "_cudnn_init_dropout_state _empty_affine_quantized _empty_per_channel_affine_quantized _pin_memory "
    "_sparse_coo_tensor_unsafe _sparse_csr_tensor_unsafe arange as_tensor bartlett_window blackman_window empty "
    "empty_like empty_quantized empty_strided eye from_file frombuffer full full_like get_device_module "
    "hamming_window hann_window kaiser_window linspace load logspace normal ones ones_like rand rand_like randint "
    "randint_like randn randn_like randperm range scalar_tensor set_default_device sparse_compressed_tensor "
    "sparse_coo_tensor sparse_csr_tensor tensor tril_indices triu_indices zeros zeros_like"
)
_OF_TENSORS = "new_empty new_empty_strided new_full new_ones new_tensor new_zeros pin_memory to"
# Only these of torch.cuda take "cuda" for a device.
_OF_CUDA = (
    "can_device_access_peer current_stream default_stream get_device_capability get_device_name "
    "get_device_properties get_rng_state list_gpu_processes max_memory_allocated max_memory_reserved mem_get_info "
    "memory_allocated memory_reserved memory_stats memory_summary reset_max_memory_allocated reset_max_memory_cached "
    "reset_peak_memory_stats set_device set_per_process_memory_fraction set_rng_state synchronize utilization"
)
# Of torch.npu, but not exported by it.
_KEPT_BACK = (
    "aclnn enable_flash_sdp enable_math_sdp enable_mem_efficient_sdp flash_sdp_enabled get_soc_version "
    "math_sdp_enabled mem_efficient_sdp_enabled preferred_linalg_library sdp_kernel"
)
_OF_LATER_MODULES = {
    "torch.distributed.fsdp.fully_sharded_data_parallel": "FullyShardedDataParallel.__init__",
    "torch.distributed.pipelining.stage": "PipelineStage.__init__ build_stage",
    "torch.utils.cpp_extension": "include_paths",
}


def _cuda_module(patches: Patches, npu: ModuleType) -> None:
    public = {name: value for name, value in vars(npu).items() if name[0] != "_" and not isinstance(value, ModuleType)}
    patches.set(torch.cuda, **{name: value for name, value in public.items() if name not in _KEPT_BACK.split()})
    patches.set(torch.cuda, CUDAGraph=npu.NPUGraph, DoubleTensor=npu.FloatTensor)
    patches.wrap(torch.cuda, _OF_CUDA, on_npu)
    patches.wrap(npu.device, "__init__", on_npu)
    patches.set(torch.cuda.random, **{name: getattr(npu, name) for name in torch.cuda.random.__all__})
    patches.wrap(torch.cuda.random, "get_rng_state set_rng_state", on_npu)
    for name in ("_record_memory_history", "_snapshot", "_dump_snapshot"):
        patches.set(torch.cuda.memory, **{name: getattr(npu.memory, name)})
    vars(torch._C)["_host_emptyCache"] = npu.host_empty_cache
    # CUDA's own work as well, so it does no harm to have imported them first.
    for module in (torch.cuda.amp, torch.cuda.amp.autocast_mode, torch.cuda.amp.grad_scaler):
        vars(module).update({name: getattr(npu.amp, name) for name in npu.amp.__all__ if name in vars(module)})


def _taking_cuda(base: type) -> type:
    """PyTorch's own classes cannot be patched, and it takes no instance of a subclass."""

    class Like(type(base)):  # type: ignore[misc]
        def __instancecheck__(cls, value: object) -> bool:
            return isinstance(value, base) if cls is like else type.__instancecheck__(cls, value)

    def make(cls: type, *args: Any, **kwargs: Any) -> Any:
        return base.__new__(base if cls is like else cls, *args, **kwargs)

    like: type = Like(base.__name__, (base,), {"__new__": on_npu(make)})
    return like


def _tensors(patches: Patches) -> None:
    # Before the factories are wrapped: this cache must hold the functions that a torch.device block sees.
    default_device._device_constructors()
    patches.wrap(default_device.DeviceContext, "__init__", on_npu)
    patches.wrap(torch, _OF_TORCH, on_npu)
    patches.wrap(torch, "load from_file", functools.partial(minding_path, position=0))
    patches.wrap(torch.fft, "fftfreq rfftfreq", on_npu)
    patches.wrap(torch.Tensor, _OF_TENSORS, on_npu)
    patches.wrap(torch.nn.Module, "to to_empty", on_npu)
    patches.wrap(torch.UntypedStorage, "__new__", on_npu)  # which is how a checkpoint from a GPU loads
    patches.wrap(torch, "Generator Event", _taking_cuda)  # type: ignore[arg-type]
    for kind in (torch.Tensor, torch.storage.TypedStorage):
        patches.set(kind, is_cuda=vars(kind)["is_npu"])
    for movable in (torch.Tensor, torch.nn.Module):
        patches.set(movable, cuda=vars(movable)["npu"])
    allow_on_lazy_parameters(torch.Tensor.to)
    patches.set(torch._utils, _get_available_device_type=lambda: "npu" if torch.cuda.is_available() else None)


def _lately_redirected(function: Function) -> Function:
    """Without a device type, PyTorch's functions are about CUDA's autocast."""
    name = function.__name__.replace("gpu_", "")
    untyped = name.startswith("set")  # its number of arguments, if there is none

    @functools.wraps(function)
    def redirected(*args: Any, **kwargs: Any) -> Any:
        has_type = "device_type" in kwargs or name.startswith("custom") or len(args) + len(kwargs) > untyped
        if (not has_type or "cuda" in (*args[:1], kwargs.get("device_type"))) and owners.is_users_call():
            pitfalls.note("recent-redirect", function.__name__)
        return typed(*args, **kwargs) if has_type else typed("npu", *args, **kwargs)

    typed = on_npu(function if name == function.__name__ else getattr(torch._C, name))
    return redirected


def _autocast(patches: Patches) -> None:
    patches.wrap(torch.autocast, "__init__", on_npu)
    patches.wrap(torch.amp, "custom_fwd custom_bwd", _lately_redirected)
    for verb in ("get", "set"):
        patches.wrap(torch, f"{verb}_autocast_dtype {verb}_autocast_gpu_dtype", _lately_redirected)
    patches.wrap(torch, "is_autocast_enabled set_autocast_enabled", _lately_redirected)


def _distributed(patches: Patches, group: type) -> None:
    dist = torch.distributed
    patches.wrap(dist, "init_process_group", lambda start: minding_path(on_hccl(on_npu(start)), 1, to_hccl))
    patches.wrap(dist.distributed_c10d, "_new_group_with_tag", on_hccl)
    patches.wrap(dist.ProcessGroup, "_get_backend", on_npu)
    patches.wrap(dist.device_mesh, "init_device_mesh", on_npu)
    for kind in (dist.DeviceMesh, torch.nn.parallel.DistributedDataParallel):
        patches.wrap(kind, "__init__", on_npu)
    patches.set(dist, is_nccl_available=dist.is_available, ProcessGroupNCCL=group)
    patches.set(dist.distributed_c10d, ProcessGroupNCCL=group)
    dist.Backend.default_device_backend_map.pop("cuda", None)

    def save_from_the_npu() -> None:
        module = importlib.import_module("torch.distributed.checkpoint.filesystem")
        patches.set(module, _get_available_device_type=torch._utils._get_available_device_type)

    after_import("torch.distributed.checkpoint.filesystem", save_from_the_npu)


def _profiler(patches: Patches, profiler: ModuleType) -> None:
    @functools.wraps(profiler.profile, updated=())
    def profile(**options: Any) -> Any:
        if not isinstance(options.get("experimental_config"), profiler._ExperimentalConfig):
            options.pop("experimental_config", None)
        return profiler.profile(**options)

    patches.set(torch.profiler, profile=profile)
    for name in ("schedule", "tensorboard_trace_handler"):
        patches.set(torch.profiler, **{name: getattr(profiler, name)})
    patches.set(torch.profiler.ProfilerActivity, CUDA=profiler.ProfilerActivity.NPU)


def install(patches: Patches, npu: ModuleType, profiler: ModuleType, group: type) -> None:
    _cuda_module(patches, npu)
    _tensors(patches)
    _autocast(patches)
    if torch.distributed.is_available():
        _distributed(patches, group)
    _profiler(patches, profiler)
    # TorchScript cannot compile the redirected functions, so they run as Python.
    patches.set(torch.jit, script=lambda obj, *_, **__: obj, script_method=lambda method: method)

    def redirect(module: str, paths: str) -> None:
        for path in paths.split():
            *inside, name = path.split(".")
            patches.wrap(functools.reduce(getattr, inside, importlib.import_module(module)), name, on_npu)

    for module, paths in _OF_LATER_MODULES.items():
        after_import(module, functools.partial(redirect, module, paths))
