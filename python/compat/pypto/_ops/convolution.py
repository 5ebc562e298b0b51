"""Convolution, and its tiles."""

import copy
import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from foothill._tile import builder
from foothill._tile.errors import mistake
from pypto._ops.arguments import convert, dtype_of, emit, known, reshaped, tensor
from pypto._ops.cube import extras_of, finish
from pypto._tensor import Tensor
from pypto._types import DT_FP32, DataType, ReLuType

__all__ = ["ConvTile", "conv", "get_conv_tile_shapes", "set_conv_tile_shapes"]

ConvReLuType = ReLuType


@dataclasses.dataclass(unsafe_hash=True)
class TileL1Info:
    tileHin: int = 0
    tileHout: int = 0
    tileWin: int = 0
    tileWout: int = 0
    tileCinFmap: int = 0
    tileCinWeight: int = 0
    tileN: int = 0
    tileBatch: int = 0


@dataclasses.dataclass(unsafe_hash=True)
class TileL0Info:
    tileH: int = 0
    tileW: int = 0
    tileK: int = 0
    tileN: int = 0


class ConvTile(NamedTuple):
    tile_l1_info: TileL1Info
    tile_l0_info: TileL0Info
    set_l0_tile: bool = False


def set_conv_tile_shapes(tile_l1_info: TileL1Info, tile_l0_info: TileL0Info | None = None) -> None:
    """They change no value, and the predicted schedule does not follow them."""
    tile = ConvTile(tile_l1_info, tile_l0_info or TileL0Info(), tile_l0_info is not None)
    for info, kind in zip(tile, (TileL1Info, TileL0Info), strict=False):
        if not isinstance(info, kind):
            raise mistake(TypeError, f"[set_conv_tile_shapes] expected a pypto_impl.{kind.__name__}, but got {info!r}")
        for name, size in vars(info).items():
            if known("set_conv_tile_shapes", name, size) < 0:
                raise mistake(ValueError, f"[set_conv_tile_shapes] {name} cannot be {size}")
    scope = builder.scope()
    scope.setting = scope.setting._replace(conv=copy.deepcopy(tile))


def get_conv_tile_shapes() -> ConvTile:
    return ConvTile(*copy.deepcopy(builder.scope().setting.conv) or (TileL1Info(), TileL0Info()))


def conv(
    input_conv: Tensor,
    weight: Tensor,
    out_dtype: DataType,
    strides: Sequence[int],
    paddings: Sequence[int],
    dilations: Sequence[int],
    *,
    groups: int = 1,
    transposed: bool = False,
    output_paddings: Sequence[int] | None = None,
    extend_params: Mapping[str, Any] | None = None,
) -> Tensor:
    """`paddings` has a pair for each spatial axis."""
    extras = extras_of("conv", extend_params)
    if transposed or any(output_paddings or ()) or any(extras[key] for key in ("scale", "scale_tensor", "trans_mode")):
        raise mistake(NotImplementedError, "[conv] foothill has no transposed, scaled or TF32 convolution")
    spatial = tensor("conv", input_conv).dim - 2
    counts = [known("conv", "a stride, a dilation or groups", each) for each in (*strides, *dilations, groups)]
    lengths = (len(strides), len(dilations), len(paddings))
    if spatial < 1 or lengths != (spatial, spatial, 2 * spatial) or min(counts) < 1 or min(paddings) < 0:
        problem = f"[conv] each spatial axis of {input_conv.describe()} needs a stride, a dilation and two paddings"
        raise mistake(ValueError, f"{problem}; got {list(strides)}, {list(dilations)} and {list(paddings)}")
    options: builder.Options = {
        "groups": groups,
        "strides": strides,
        "dilations": dilations,
        "before": paddings[::2],
        "after": paddings[1::2],
    }
    bias = extras["bias_tensor"]
    if bias is not None:
        bias = reshaped(convert(tensor("conv", bias), DT_FP32), [tensor("conv", weight).static[0], *[1] * spatial])
    product = emit("conv", [input_conv, weight], options=options)
    return finish(product, bias, None, bool(extras["relu_type"]), dtype_of("conv", out_dtype))
