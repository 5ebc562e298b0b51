"""Keeps what a script's launches were given, so that each can be made again."""

import collections
import contextlib
import ctypes
import dataclasses
import hashlib
import mmap
import tempfile
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from foothill._tile import builder, overrides
from foothill._tile.compiled import Compiled
from foothill._tile.errors import Place

MOST_CASES = 12  # of a kernel
_MOST_ALIKE = 3  # of those, that differ only in what their integer tensors hold
_ALIGNMENT = 64


def _memory(start: int, count: int) -> Any:
    """The device's memory is the host's, and to read it so is neither a launch nor a wait."""
    return (ctypes.c_char * count).from_address(start)


def _is_captured(tensors: Sequence[torch.Tensor]) -> bool:
    return not all(each.is_cpu for each in tensors) and torch.get_device_module("npu").is_current_stream_capturing()


class Inputs:
    """Tensors as they were before a launch. Those that overlap do so in every copy."""

    def __init__(self, tensors: Sequence[torch.Tensor]) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        offsets, kept_to = {}, 0
        for start, stop in sorted((each.data_ptr(), each.data_ptr() + each.nbytes) for each in tensors):
            if start >= kept_to:
                self._file.write(bytes(_ALIGNMENT + (start - self._file.tell()) % _ALIGNMENT))
                kept_to = start
            offsets[start] = self._file.tell() - (kept_to - start)
            if stop > kept_to:
                self._file.write(_memory(kept_to, stop - kept_to))
                kept_to = stop
        self._file.flush()
        self._parts = [(offsets[each.data_ptr()], each.nbytes, each.dtype, each.shape) for each in tensors]
        self.shapes = [tuple(each.shape) for each in tensors]

    def __del__(self) -> None:
        self._file.close()

    def copy(self) -> list[torch.Tensor]:
        """On the CPU. A page is copied only when it is written."""
        if not self._parts:
            return []
        whole = torch.frombuffer(mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_COPY), dtype=torch.uint8)
        return [whole[at : at + count].view(dtype).view(shape) for at, count, dtype, shape in self._parts]


def digest(tensors: Sequence[torch.Tensor]) -> bytes:
    """Of their bits, so that a NaN equals itself."""
    found = hashlib.sha256()
    for each in tensors:
        found.update(_memory(each.data_ptr(), each.nbytes) if each.nbytes else b"")
    return found.digest()


@dataclasses.dataclass(eq=False)
class Case:
    """Launches with the same constants, shapes and integers."""

    retrace: overrides.Retrace
    program: str  # as the script's own call compiled it
    inputs: Inputs
    launches: int = 0


@dataclasses.dataclass(eq=False)
class Kernel:
    """All that one `def` has made."""

    name: str
    place: Place
    cases: list[Case] = dataclasses.field(default_factory=list)
    left_out: int = 0  # launches


class Recorder(overrides.Tuner):
    def __init__(self) -> None:
        self.kernels: dict[Place, Kernel] = {}
        self.traced: set[Place] = set()  # where a `with pypto.function` stands
        self._alike: dict[object, dict[bytes, Case]] = collections.defaultdict(dict)

    def choose(self, name: str, given: overrides.Setting, place: Place) -> overrides.Setting:
        if (active := builder.active()) and active.traced:
            self.traced.add(active.place)
        return given

    @contextlib.contextmanager
    def launching(
        self, place: Place, compiled: Compiled, tensors: Sequence[Any], retracer: Callable[[], overrides.Retrace]
    ) -> Iterator[None]:
        if not all(each.is_contiguous() and each.device.type in ("cpu", "npu") for each in tensors):
            yield  # the launch says what is wrong
            return
        kernel = self.kernels.get(place) or Kernel(compiled.name, place)
        alike = self._alike[compiled, tuple(each.shape for each in tensors)]
        integers = digest([each for each in tensors if each.dtype in (torch.int32, torch.int64)])
        case = alike.get(integers)
        # In a capture the inputs may not be computed yet, so an earlier launch is the better likeness.
        most_alike = 1 if _is_captured(tensors) else _MOST_ALIKE
        if case is None and len(kernel.cases) < MOST_CASES and len(alike) < most_alike:
            case = Case(retracer(), compiled.kernel.text(), Inputs(tensors))
        yield
        self.kernels[place] = kernel
        if case and not case.launches:
            alike[integers] = case
            kernel.cases.append(case)
        if case := case or next(reversed(alike.values()), None):
            case.launches += 1
        else:
            kernel.left_out += 1
