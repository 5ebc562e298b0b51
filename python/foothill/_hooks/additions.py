"""What importing torch_npu adds to torch itself."""

import functools
import os
from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch

from foothill._install import owners

Refuse = Callable[[str, str, type[Exception]], None]  # a rule, the call, and the error that the device raises


def allow_on_lazy_parameters(method: object) -> None:
    vars(torch.nn.parameter)["UninitializedTensorMixin"]._allowed_methods.append(method)


def _note_data_parallel(backend: Any) -> None:
    original = torch.nn.DataParallel.__init__

    @functools.wraps(original)
    def noting(self: Any, module: torch.nn.Module, *args: Any, **kwargs: Any) -> None:
        backend.note_rule("data-parallel", "torch.nn.DataParallel")
        original(self, module, *args, **kwargs)

    torch.nn.DataParallel.__init__ = noting  # type: ignore[method-assign]


def _print_from_host() -> None:
    """One download, in place of a launch and a sync for every element shown."""
    original = torch._tensor_str._tensor_str

    def on_host(tensor: torch.Tensor, indent: int) -> Any:
        plain = tensor.device.type == "npu" and type(tensor) in (torch.Tensor, torch.nn.Parameter)
        return original(tensor.cpu() if plain else tensor, indent)

    torch._tensor_str._tensor_str = on_host


def _serve_plugin(load_plugin: Callable[[], object]) -> None:
    """Scripts load MindIE-SD's operators by the path of its library, wherever their checkout of it would be."""
    original = torch.ops.load_library

    @functools.wraps(original)
    def load_library(path: str) -> None:
        if os.path.basename(path) == "libPTAExtensionOPS.so":
            load_plugin()
            torch.ops.loaded_libraries.add(path)
        else:
            original(path)

    vars(torch.ops)["load_library"] = load_library


def _move_modules_by_number(refuse: Refuse) -> None:
    def npu(self: torch.nn.Module, device: Any = None) -> torch.nn.Module:
        if device is not None and not isinstance(device, int):
            refuse("module-device", "torch.nn.Module.npu", TypeError)
            device = torch.device(device).index
        return original(self, device)

    original: Callable[..., torch.nn.Module] = vars(torch.nn.Module)["npu"]
    torch.nn.Module.npu = functools.wraps(original)(npu)  # type: ignore[attr-defined]
    allow_on_lazy_parameters(vars(torch.Tensor)["npu"])


def _explain_missing_cuda(refuse: Refuse) -> None:
    original = torch.cuda._lazy_init

    @functools.wraps(original)
    def start() -> None:
        try:
            original()
        except (AssertionError, RuntimeError) as error:
            if owners.owner(owners.here()[0]) is owners.Owner.USER:  # a library may be only trying
                refuse("cuda-not-transferred", "torch.cuda", type(error))
            raise

    torch.cuda._lazy_init = start


def _keep_float32_products_whole() -> None:
    """The NPU ignores this switch. Some CPUs do not, and they do the NPU's arithmetic."""
    original = torch._C._set_float32_matmul_precision

    def set_precision(precision: str) -> None:
        on_the_cpu = torch._C._get_fp32_precision_getter("mkldnn", "matmul")
        original(precision)
        torch._C._set_fp32_precision_setter("mkldnn", "matmul", on_the_cpu)

    vars(torch._C)["_set_float32_matmul_precision"] = set_precision


def _fill_empty_on_request(backend: Any) -> None:
    """PyTorch's default is to fill. The NPU does so only once the program has asked."""
    original = torch._C._set_deterministic_fill_uninitialized_memory

    def set_filling(mode: bool) -> None:
        original(mode)
        backend.switches.fills_empty = mode

    settings = type(torch.utils.deterministic)
    read = vars(settings)["fill_uninitialized_memory"].fget
    settings.fill_uninitialized_memory = property(read, lambda _, mode: set_filling(mode))  # type: ignore[attr-defined]


def install(npu: ModuleType, backend: Any, refuse: Refuse, load_plugin: Callable[[], object]) -> None:
    torch._register_device_module("npu", npu)
    torch.utils.generate_methods_for_privateuse1_backend(for_storage=True)
    vars(torch.version)["cann"] = npu.utils.get_cann_version()
    vars(torch.distributed)["is_hccl_available"] = torch.distributed.is_available
    _note_data_parallel(backend)
    _move_modules_by_number(refuse)
    _explain_missing_cuda(refuse)
    _keep_float32_products_whole()
    _fill_empty_on_request(backend)
    _print_from_host()
    _serve_plugin(load_plugin)
