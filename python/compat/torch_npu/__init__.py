"""torch_npu, on foothill's virtual device."""

# ruff: noqa: E402


def _autoload() -> None:
    """Where the vendor's package is installed too, `import torch` calls this, even from the line below."""


import importlib
import os
from collections.abc import Sequence
from typing import Any

import torch  # first: its autoload comes back here, and must find nothing half done below

from foothill import _device
from foothill._compile import backends
from foothill._device import pitfalls
from foothill._hooks import additions
from foothill._hooks.after_import import after_import
from foothill._install import metadata
from foothill._ops import aten as _aten  # noqa: F401
from foothill._ops import unbuilt as _unbuilt
from foothill._ops.dtypes import NUMBERS
from foothill._ops.formats import Format, get_npu_format
from foothill._ops.npu import OPERATORS
from foothill._triton.install import install as _install_triton
from foothill._vllm import plugin as _vllm_ascend
from torch_npu import _C, atb, distributed, multiprocessing, npu, op_plugin, optim, profiler, utils

__all__ = [
    "_C",
    "Format",
    "atb",
    "distributed",
    "erase_stream",
    "get_npu_format",
    "multiprocessing",
    "npu",
    "op_plugin",
    "optim",
    "profiler",
    "utils",
]
__version__ = metadata.torch_release()

globals().update(NUMBERS, **OPERATORS, **_unbuilt.install(), **op_plugin.atb._atb_ops.EXPORTED)


def erase_stream(tensor: torch.Tensor, stream: torch.Stream) -> None:
    """Undoes tensor.record_stream(stream)."""
    _device.backend.erase_stream(tensor, stream)


def empty_with_swapped_memory(
    size: Sequence[int], *, dtype: torch.dtype | None = None, device: torch.device | str | None = None
) -> torch.Tensor:
    """An NPU tensor in the host's memory, of which the device's allocator knows nothing."""
    on_host = torch.empty(size, dtype=dtype, device="cpu", pin_memory=True)
    place = torch.device("npu", npu.utils.checked_index(device))
    storage = torch._C._construct_storage_from_data_pointer(on_host.data_ptr(), place, on_host.nbytes)
    vars(storage)["_owner"] = on_host
    return torch.empty(0, dtype=dtype, device=place).set_(storage, 0, size, on_host.stride())


def __getattr__(name: str) -> Any:
    _unbuilt.refuse_if_operator(name)
    raise AttributeError(f"module 'torch_npu' has no attribute {name!r}")


additions.install(npu, _device.backend, pitfalls.refuse, lambda: importlib.import_module("foothill._ops.mindiesd"))
backends.install()
after_import("torch.distributed.tensor", lambda: importlib.import_module("foothill._ops.sharding"))
after_import("triton", _install_triton)
_vllm_ascend.install()

if "TORCH_NPU_SANITIZER" in os.environ:
    npu._sanitizer.enable_npu_sanitizer()
if (_transfers := os.environ.get("TORCH_TRANSFER_TO_NPU", "0")) not in ("0", "1"):
    raise ValueError(f"TORCH_TRANSFER_TO_NPU must be 0 or 1, but is {_transfers!r}")
if _transfers == "1":
    import torch_npu.contrib.transfer_to_npu  # noqa: F401
