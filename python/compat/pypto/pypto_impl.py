"""The few names of the vendor's extension module that programs use."""

# ruff: noqa: F401, F403
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from foothill._tile import compiled
from foothill._tile.scalars import Scalar as SymbolicScalar
from pypto._ops.convolution import ConvReLuType, TileL0Info, TileL1Info
from pypto._options import reset_options as ResetOptions
from pypto._tensor import OPERATORS, Tensor
from pypto._types import *


def _with_element(op: str) -> Callable[..., Any]:
    def apply(tensor: Tensor, element: object, reverse: bool = False) -> Any:
        return OPERATORS[op](element, tensor) if reverse else OPERATORS[op](tensor, element)

    return apply


ScalarAddS, ScalarSubS, ScalarMulS, ScalarDivS, ScalarMaxS = map(_with_element, ("add", "sub", "mul", "div", "maximum"))


def GetCompilerMonitorTotalElapsed() -> float:
    """The seconds that the latest kernel took to compile here."""
    return compiled.Compiled.latest_compile_seconds


def LogTopFolder() -> str:
    """The folder of this process's latest kernel that wrote one; before that, where it will be made."""
    root = Path(os.environ.get("TILE_FWK_OUTPUT_DIR") or "output").absolute()
    return str(max(root.glob(f"output_*_*_*_{os.getpid()}_*"), default=root))
