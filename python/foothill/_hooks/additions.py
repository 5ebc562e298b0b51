"""What importing torch_npu adds to torch itself."""

import functools
import os
from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch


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


def install(npu: ModuleType, backend: Any, load_plugin: Callable[[], object]) -> None:
    torch._register_device_module("npu", npu)
    torch.utils.generate_methods_for_privateuse1_backend(for_storage=True)
    vars(torch.version)["cann"] = npu.utils.get_cann_version()
    vars(torch.distributed)["is_hccl_available"] = torch.distributed.is_available
    _note_data_parallel(backend)
    _print_from_host()
    _serve_plugin(load_plugin)
