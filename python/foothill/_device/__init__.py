"""The npu device in this process. Importing this package loads it into PyTorch."""

import atexit
import ctypes
import importlib.util
from typing import Any

import torch

from foothill import _build, _core, _environment, _recording
from foothill._device import hccl, observation

_NAME = "npu"


def _load_backend() -> Any:
    taken = torch._C._get_privateuse1_backend_name()
    if taken != "privateuseone":
        raise ImportError(f"PyTorch's slot for an outside device is taken by {taken!r}")
    spec = importlib.util.spec_from_file_location("foothill._backend", _build.backend())
    assert spec is not None and spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


_request = _recording.Recording.requested()
_settings = _environment.machine_settings()
_settings.trace_limit = _recording.TRACE_LIMIT if _request else 0

machine = _core.Machine(_settings)
# Never freed: tensors outlive the interpreter's modules.
ctypes.pythonapi.Py_IncRef(ctypes.py_object(machine))

backend = _load_backend()
backend.attach(machine.capsule())
torch.utils.rename_privateuse1_backend(_NAME)
atexit.register(backend.wait_for_autograd_threads)  # registered first, so that it runs after the record is saved

observer = observation.Observer(machine, backend)
if _request:
    observer.record(_request)
hccl.install(backend)
