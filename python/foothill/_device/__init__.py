"""The npu device in this process. Importing this package loads it into PyTorch."""

import atexit
import ctypes
import importlib.util
import os
import sys
from typing import Any

import torch

from foothill import _core
from foothill._hooks import checkpoints, files, hccl, observation, pinning, steering
from foothill._install import allocator, build, cache_hits, decision, environment, layout
from foothill._processes import recording

_NAME = "npu"


def _load_backend() -> Any:
    taken = torch._C._get_privateuse1_backend_name()
    if taken != "privateuseone":
        raise ImportError(f"PyTorch's slot for an outside device is taken by {taken!r}")
    spec = importlib.util.spec_from_file_location("foothill._backend", build.backend())
    assert spec is not None and spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


try:
    _settings = environment.machine_settings()
    backend = _load_backend()
except Exception as _error:
    decision.report_failure(_error)
    raise
_settings.trace_limit = recording.TRACE_LIMIT if recording.Recording.requested() else 0

machine = _core.Machine(_settings)
# Never freed: tensors outlive the interpreter's modules.
ctypes.pythonapi.Py_IncRef(ctypes.py_object(machine))


def _configure_allocator() -> None:
    options = allocator.options()
    machine.configure_heaps(options.heap)
    for device in range(_settings.devices):
        machine.limit_memory(device, int(options.memory_fraction * _settings.chip.memory_bytes))


backend.attach(machine.capsule(), not decision.loads_with_torch, _configure_allocator)
torch.utils.rename_privateuse1_backend(_NAME)
atexit.register(backend.wait_for_autograd_threads)  # registered first, so that it runs after the record is saved
# PyTorch makes its thread pool anew in a forked child, without a lock. Our autograd threads would race for that.
os.register_at_fork(after_in_child=lambda: torch.set_num_threads(torch.get_num_threads()))
if not decision.loads_with_torch:  # torch.manual_seed may have come first
    for _index in range(_settings.devices):
        backend.default_generator(_index).manual_seed(torch.initial_seed())
if _settings.skips_values:
    files.install()
    pinning.install()
    checkpoints.install(is_sizing=_settings.is_sizing)
    if _hits := cache_hits.stated():
        steering.install(backend, _hits)
if _clock := getattr(sys.modules.get("foothill._clock.hooks"), "clock", None):
    _clock.attach(machine, backend)
decision.offer_programs()
# The vendor's set_env.sh sets it, and DeepSpeed needs it. The folder has no toolkit.
os.environ.setdefault("ASCEND_HOME_PATH", layout.PROGRAMS)

observer = observation.Observer(machine, backend)
observer.record_where_asked()
hccl.install(backend, machine)
atexit.register(hccl.finish_held_work, backend)
