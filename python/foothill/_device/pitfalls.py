"""Portability findings that Python code makes, with what it saw."""

import os
import sys
import warnings

import torch

from foothill._device import backend, machine
from foothill._install import layout
from foothill._processes import recording

_PLUMBING = tuple(folder + os.sep for folder in (layout.PACKAGE, layout.COMPAT, *torch.__path__))


def is_program(file: str) -> bool:
    return not file.startswith(_PLUMBING)


def _depth_of_program() -> int:
    frame, depth = sys._getframe(1), 1
    while frame.f_back is not None and not is_program(frame.f_code.co_filename):
        frame, depth = frame.f_back, depth + 1
    return depth


def note(rule: str, call: str, detail: str) -> None:
    """Where no report will show the finding, it is a warning too."""
    backend.note_rule(rule, f"{call}: {detail}")
    if not machine.checking and recording.Recording.requested() is None:
        warnings.warn(f"foothill: {call}: {detail} [{rule}]", stacklevel=_depth_of_program())


def peek(tensor: torch.Tensor) -> torch.Tensor | None:
    """A device tensor's memory as a CPU tensor, for a check that must add no launch or sync to the program.

    None where it has no values: they are skipped, or it is being traced or captured.
    """
    if type(tensor) is not torch.Tensor or tensor.device.type != "npu" or torch._is_functional_tensor(tensor):
        return None
    if backend.capturing() or tensor.numel() == 0 or not backend.is_known(tensor):
        return None
    storage = tensor.untyped_storage()
    shared = torch._C._construct_storage_from_data_pointer(storage.data_ptr(), torch.device("cpu"), storage.nbytes())
    view = torch.empty(0, dtype=tensor.dtype, device="cpu")
    return view.set_(shared, tensor.storage_offset(), tensor.shape, tensor.stride())
