"""The few names of the vendor's extension module that programs use."""

from foothill._tile import compiled
from pypto._ops.elementwise import div
from pypto._tensor import Tensor
from pypto._types import DataType, Element

__all__ = ["DataType", "Element", "GetCompilerMonitorTotalElapsed", "ScalarDivS"]


def ScalarDivS(tensor: Tensor, element: Element, reverse: bool = False) -> Tensor:
    return div(element, tensor) if reverse else div(tensor, element)


def GetCompilerMonitorTotalElapsed() -> float:
    """The seconds that the latest kernel took to compile here."""
    return compiled.Compiled.latest_compile_seconds
