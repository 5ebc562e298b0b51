"""The traced form: a function is recorded while plain Python runs, and then run on tensors of the host."""

import contextlib
import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import Any

import torch

from foothill._install.owners import here
from foothill._tile.builder import DYNAMIC, Builder
from foothill._tile.control import Range
from foothill._tile.errors import PyptoRtError, mistake
from pypto import _options
from pypto._control import loop
from pypto._launch import Executable, carries
from pypto._ops.arguments import tensor
from pypto._tensor import Tensor
from pypto._types import DataType, RunMode
from pypto._unsupported import set_verify_golden_data
from pypto.converter import from_torch

__all__ = ["RunMode", "from_torch", "function", "set_verify_golden_data"]


@dataclasses.dataclass
class _Recording:
    executable: Executable
    parameters: list[tuple[str, DataType, list[int]]]


_recordings: list[_Recording] = []  # at most the last


def _flat(given: Sequence[Any]) -> list[Tensor]:
    items = [each for item in given for each in (item if isinstance(item, (list, tuple)) else [item])]
    return [tensor("function", each) for each in items if isinstance(each, (Tensor, torch.Tensor))]


@contextlib.contextmanager
def function(name: str, *tensors: Any) -> Iterator[Range]:
    """Passes over arguments that are no tensors. Gives a loop that runs its body once for each path through it."""
    parameters = _flat(tensors)
    with _options.applied({}):
        recorded = Builder(name, here(), Tensor, traced=True)
        with recorded.building():
            for at, parameter in enumerate(parameters):
                parameter.title = parameter.title or f"tensor{at}"
                if not parameter.static or any(parameter is other for other in parameters[:at]):
                    raise mistake(ValueError, f"`{parameter.title}` needs a shape, and may be given only once")
            recorded.add_parameters(parameters)
            for parameter in parameters:
                recorded.name_sizes(parameter.declared or (), parameter)
            yield loop(1)
        executable = Executable(recorded, name, [parameter.title for parameter in parameters])
    _recordings[:] = [_Recording(executable, [(each.title, each.dtype, each.static) for each in parameters])]


def _device_init() -> None:
    torch.get_device_module("npu").init()


def _device_synchronize() -> None:
    torch.get_device_module("npu").current_stream().synchronize()


_device_fini = _device_synchronize


def _device_run_once_data_from_host(*tensors: Any) -> None:
    run_recording(tensors, from_host=True)


def run_recording(tensors: Sequence[Any], from_host: bool) -> None:
    if not _recordings:
        raise mistake(RuntimeError, "nothing has been recorded with pypto.function", error=PyptoRtError)
    (recording,), given = _recordings, _flat(tensors)
    if len(given) != len(recording.parameters) or any(each.data is None for each in given):
        problem = f"the function takes {len(recording.parameters)} tensors, each from pypto.from_torch"
        raise mistake(ValueError, problem, error=PyptoRtError)
    arguments = []
    for (name, dtype, shape), each in zip(recording.parameters, given, strict=True):
        if not carries(each.dtype, dtype):
            raise mistake(TypeError, f"`{name}` was recorded as {dtype.name}, not {each.item}", error=PyptoRtError)
        # The device is given only the bytes of a static tensor.
        fits = DYNAMIC not in shape and math.prod(shape) == each.data.numel()
        arguments.append(each.data.view(shape) if fits else each.data)
    recording.executable.run(arguments, from_host)
