"""Launches compiled tile kernels, and keeps them whole under torch.compile."""

from collections.abc import Callable, Sequence

import torch
from torch._subclasses.fake_tensor import is_fake

from foothill import _tile_core
from foothill._device import backend
from foothill._ops.formats import Format, get_npu_format
from foothill._tile.builder import Builder
from foothill._tile.compiled import Compiled, Runtime
from foothill._tile.errors import PyptoRtError, from_core


class Launcher(Compiled):
    def __init__(self, builder: Builder, name: str, runtime: Runtime) -> None:
        super().__init__(builder, name, runtime)
        self._launch = backend.TileOperator(self.kernel.capsule()).launch

    def launch(self, tensors: Sequence[torch.Tensor]) -> bool:
        """Returns whether there is something to report."""
        try:
            return bool(self._launch(tensors))
        except (_tile_core.Mistake, ValueError) as failure:
            raise from_core(failure, PyptoRtError) from None


def is_nz(tensor: torch.Tensor) -> bool:
    return get_npu_format(tensor) is Format.FRACTAL_NZ


def is_abstract(value: object) -> bool:
    """Whether it is a compiler's stand-in for a tensor."""
    return isinstance(value, torch.Tensor) and (is_fake(value) or type(value).__name__ == "FunctionalTensor")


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
