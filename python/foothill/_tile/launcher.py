"""Launches compiled tile kernels, and keeps them whole under torch.compile."""

import functools
import os
import weakref
from collections.abc import Callable, Sequence

import torch

from foothill import _tile_core
from foothill._device import backend, machine
from foothill._ops.formats import Format, get_npu_format
from foothill._tile.builder import Builder
from foothill._tile.compiled import Compiled, Runtime
from foothill._tile.errors import PyptoRtError, from_core


class Launcher(Compiled):
    def __init__(self, builder: Builder, name: str, runtime: Runtime) -> None:
        builder.program.keeps_going = machine.settings.keeps_going
        super().__init__(builder, name, runtime)
        self._folders: tuple[str, ...] = ()
        # Python cannot collect a cycle that goes through the backend.
        self._launch = backend.TileOperator(self.kernel.capsule(), functools.partial(_tell, weakref.ref(self))).launch

    def launch(self, tensors: Sequence[torch.Tensor], folders: tuple[str, ...]) -> None:
        """Those folders of its output are to show the schedule, whenever the kernel runs."""
        self._folders = folders
        try:
            has_news = self._launch(tensors)
        except (_tile_core.Mistake, ValueError) as failure:
            raise from_core(failure, PyptoRtError) from None
        if has_news or (folders and self.kernel.launches()):
            self.tell()

    def tell(self) -> None:
        self.report(self._folders, bool(self._folders) and os.environ.get("DUMP_DEVICE_PERF") == "true")


def _tell(reference: weakref.ref[Launcher], mistake: tuple[str, str, int, str] | None) -> None:
    """A launch has run after its call, as in a graph's replay."""
    if mistake is not None:
        raise from_core(_tile_core.Mistake(*mistake), PyptoRtError)
    if launcher := reference():
        launcher.tell()


def is_nz(tensor: torch.Tensor) -> bool:
    return get_npu_format(tensor) is Format.FRACTAL_NZ


def is_on_host(tensor: torch.Tensor) -> bool:
    """Inside another operator's launch, the device's tensors appear as the CPU's."""
    return tensor.is_cpu and not backend.in_launch()


# A graph holds a call as an operator: the number of a function, and the tensors to give it.
_calls: list[Callable[..., None]] = []
_library = torch.library.Library("foothill_tile", "DEF")
_library.define("call(int number, Tensor(a!)[] tensors) -> ()")
_library.impl("call", lambda number, tensors: None, "Meta")
_library.impl("call", torch.library.fallthrough_kernel, "Autograd")
for _key in ("CPU", "PrivateUse1"):
    _library.impl("call", lambda number, tensors: _calls[number](*tensors), _key)


def number_call(function: Callable[..., None]) -> int:
    _calls.append(function)
    return len(_calls) - 1
