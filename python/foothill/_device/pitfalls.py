"""Portability findings that Python code makes, with what it saw."""

import dis
import warnings
from typing import Any

import torch

from foothill import _core
from foothill._device import backend, machine
from foothill._install import owners
from foothill._processes import recording

KEEPS_GOING = machine.settings.keeps_going

_warned: dict[Any, Any] = {}


def note(rule: str, call: str, detail: str = "", remedy: str = "") -> None:
    """Where no report will show the finding, it is a warning too."""
    backend.note_rule(rule, call, detail, remedy)
    if not machine.checking and recording.Recording.requested() is None:
        words = detail or next(each.reason for each in _core.rules() if each.id == rule)
        warnings.warn_explicit(f"foothill: {call}: {words} [{rule}]", UserWarning, *owners.here(), registry=_warned)


def refuse(rule: str, call: str, error: type[Exception], detail: str = "", remedy: str = "") -> None:
    """Raises the kind of error that the device would. It returns only under --keep-going."""
    try:
        backend.note_rule(rule, call, detail, remedy)
    except RuntimeError as refusal:
        raise error(str(refusal)) from None


def lacks(owner: str, name: str, remedy: str) -> None:
    """For __getattr__, of what only CUDA's class has. To ask with hasattr() or getattr() is no fault."""
    frame = owners.calling_frame()
    if not dis.opname[frame.f_code.co_code[frame.f_lasti]].startswith(("LOAD_ATTR", "LOAD_METHOD")):
        raise AttributeError(f"{owner!r} object has no attribute {name!r}")
    refuse("cuda-only", f"{owner}.{name}", AttributeError, remedy=remedy)


def peek(tensor: torch.Tensor) -> torch.Tensor | None:
    """A device tensor's memory as a CPU tensor, for a check that must add no launch or sync to the program.

    None where it has no values: they are skipped, or it is being traced, captured or held.
    """
    if type(tensor) is not torch.Tensor or tensor.device.type != "npu" or torch._is_functional_tensor(tensor):
        return None
    if backend.runs_later() or tensor.numel() == 0 or not backend.is_known(tensor):
        return None
    storage = tensor.untyped_storage()
    shared = torch._C._construct_storage_from_data_pointer(storage.data_ptr(), torch.device("cpu"), storage.nbytes())
    view = torch.empty(0, dtype=tensor.dtype, device="cpu")
    return view.set_(shared, tensor.storage_offset(), tensor.shape, tensor.stride())
