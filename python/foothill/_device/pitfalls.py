"""Portability findings that Python code makes, with what it saw."""

import warnings
from typing import Any

import torch

from foothill._device import backend, machine
from foothill._install import owners
from foothill._processes import recording

_warned: dict[Any, Any] = {}


def note(rule: str, call: str, detail: str) -> None:
    """Where no report will show the finding, it is a warning too."""
    backend.note_rule(rule, call, detail)
    if not machine.checking and recording.Recording.requested() is None:
        warnings.warn_explicit(f"foothill: {call}: {detail} [{rule}]", UserWarning, *owners.here(), registry=_warned)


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
