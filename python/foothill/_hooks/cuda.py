"""Makes a program written for CUDA run on the NPU."""

import functools
import importlib
import re
from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch
from torch.utils import _device as default_device

from foothill._hooks.after_import import after_import

_FACTORIES = (
    "arange as_tensor asarray bartlett_window blackman_window empty empty_like empty_permuted empty_strided eye "
    "from_file full full_like hamming_window hann_window kaiser_window linspace logspace normal ones ones_like rand "
    "rand_like randint randint_like randn randn_like randperm range scalar_tensor tensor tril_indices triu_indices "
    "zeros zeros_like"
)
_TENSOR_FACTORIES = "new new_empty new_empty_strided new_full new_ones new_tensor new_zeros"
_DEVICE_KEYWORDS = ("device", "device_type", "device_id", "device_ids", "output_device", "map_location")
# PyTorch calls these when CUDA itself is wanted.
_LEFT_TO_CUDA = ("_lazy_init", "_utils", "_sanitizer", "_is_in_bad_fork", "utils")


def _to_npu(value: Any, numbers: bool = False) -> Any:
    if isinstance(value, str):
        return re.sub(r"^cuda(?=:|$)", "npu", value)
    if isinstance(value, torch.device):
        return torch.device("npu", value.index) if value.type == "cuda" else value
    if type(value) is int and numbers:
        return torch.device("npu", value)
    if type(value) is dict:
        return {_to_npu(key): _to_npu(item) for key, item in value.items()}
    return [_to_npu(item) for item in value] if type(value) is list else value


def _to_hccl(value: Any) -> Any:
    return value.replace("nccl", "hccl").replace("cuda:", "npu:") if isinstance(value, str) else value


def _redirected(function: Callable[..., Any], positional: Callable[[Any], Any] | None = None) -> Callable[..., Any]:
    """`positional` converts the arguments that come without a keyword, where a device can be among them."""

    @functools.wraps(function)
    def redirected(*args: Any, **kwargs: Any) -> Any:
        for name in _DEVICE_KEYWORDS:
            if name in kwargs:
                kwargs[name] = _to_npu(kwargs[name], numbers=name == "device")
        if "backend" in kwargs:
            kwargs["backend"] = _to_hccl(kwargs["backend"])
        return function(*(map(positional, args) if positional else args), **kwargs)

    return redirected


def _redirect(owner: object, names: str, positional: Callable[[Any], Any] | None = None) -> None:
    for name in names.split():
        setattr(owner, name, _redirected(getattr(owner, name), positional))


def _device_argument(value: Any) -> Any:
    return _to_npu(value, numbers=True)


def _replace_cuda_module(npu: ModuleType) -> None:
    get_index = npu.utils._get_device_index
    # Every function of torch.npu that takes a device goes through this one.
    npu.utils._get_device_index = _redirected(get_index, _to_npu)
    for name, member in vars(npu).items():
        if hasattr(torch.cuda, name) and not name.startswith("__") and name not in _LEFT_TO_CUDA:
            setattr(torch.cuda, name, member)
    # `from torch.cuda.amp import autocast` goes by sys.modules, not by attribute.
    for part in ("amp", "memory", "random"):
        module, own = importlib.import_module(f"torch.cuda.{part}"), getattr(npu, part)
        vars(module).update({name: getattr(own, name) for name in own.__all__})
    vars(torch.cuda).update(CUDAGraph=npu.NPUGraph, DoubleTensor=npu.FloatTensor)


class _AnyGenerator(type(torch._C.Generator)):  # type: ignore[misc]
    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, torch._C.Generator)


class _Generator(torch._C.Generator, metaclass=_AnyGenerator):
    def __new__(cls, device: Any = "cpu") -> Any:
        return torch._C.Generator(_device_argument(device))


def _redirect_devices() -> None:
    # Before the factories are wrapped: this cache must hold the functions that a torch.device block sees.
    default_device._device_constructors()
    _redirect(default_device.DeviceContext, "__init__", _device_argument)
    _redirect(torch, _FACTORIES)
    _redirect(torch.Tensor, _TENSOR_FACTORIES)
    _redirect(torch.Tensor, "to", _device_argument)
    _redirect(torch.nn.Module, "to to_empty", _device_argument)
    _redirect(torch.autocast, "__init__", _to_npu)
    _redirect(torch.amp.GradScaler, "__init__", _to_npu)
    _redirect(torch.amp, "custom_fwd custom_bwd")
    _redirect(torch.nn.parallel.DistributedDataParallel, "__init__", _to_npu)
    load = _redirected(torch.load)
    vars(torch).update(
        Generator=_Generator,
        load=functools.wraps(load)(
            lambda f, map_location=None, *args, **kwargs: load(f, _to_npu(map_location), *args, **kwargs)
        ),
    )
    for owner, name in ((torch.Tensor, "cuda"), (torch.nn.Module, "cuda")):
        setattr(owner, name, _redirected(vars(owner)["npu"], _to_npu))
    torch.Tensor.is_cuda = vars(torch.Tensor)["is_npu"]


def _redirect_distributed() -> None:
    dist = torch.distributed
    _redirect(dist, "init_process_group new_group", _to_hccl)
    vars(dist)["is_nccl_available"] = dist.is_available
    mesh = importlib.import_module("torch.distributed.device_mesh")
    _redirect(mesh, "init_device_mesh", _to_npu)
    vars(dist)["init_device_mesh"] = mesh.init_device_mesh

    def redirect_fsdp() -> None:
        _redirect(importlib.import_module("torch.distributed.fsdp").FullyShardedDataParallel, "__init__")

    after_import("torch.distributed.fsdp", redirect_fsdp)


def _script(obj: Any = None, *args: Any, **kwargs: Any) -> Any:
    """TorchScript cannot compile the redirected functions, so the object runs as Python."""
    return obj


def install(npu: ModuleType, profiler: ModuleType) -> None:
    _replace_cuda_module(npu)
    _redirect_devices()
    if torch.distributed.is_available():
        _redirect_distributed()
    vars(torch.jit)["script"] = _script
    # Otherwise torch.compile, seeing "CUDA", would ask it about Triton.
    vars(importlib.import_module("torch.utils._triton"))["has_triton_package"] = lambda: False
    vars(torch.profiler).update(
        {
            name: getattr(profiler, name)
            for name in ("profile", "schedule", "tensorboard_trace_handler", "ProfilerActivity")
        }
    )
