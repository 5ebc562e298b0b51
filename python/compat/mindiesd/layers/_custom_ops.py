"""The operators as functions. Only those whose names or defaults differ need a wrapper."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from foothill._ops.mindiesd import ops
from foothill._ops.mindiesd.pointwise import LARGEST_FREQUENCY as FREQUENCY_REGULATOR_MAX_FREQ
from foothill._ops.mindiesd.sparse import NO_LIMIT
from mindiesd._checks import check_type
from mindiesd.utils import ParametersInvalid

A5_PRECISION = 4


def _with_defaults(name: str, **defaults: object) -> Callable[..., Any]:
    """None for one of them is its default too."""
    names = [argument.name for argument in getattr(ops, name).default._schema.arguments]

    def call(*args: Any, **kwargs: Any) -> Any:
        given = dict(zip(names[: len(args)], args, strict=True), **kwargs)
        return getattr(ops, name)(**given | {key: value for key, value in defaults.items() if given.get(key) is None})

    return call


_OF_BLOCKS = {"block_shape": [128, 128], "inner_precise": A5_PRECISION}

ada_block_sparse_attention = _with_defaults("ada_block_sparse_attention", causal=False, next_tokens=NO_LIMIT)
adaln = ops.adaln
adaln_v2 = ops.adaln_v2
block_sparse_attention = _with_defaults("block_sparse_attention", **_OF_BLOCKS)
eagle_quant_block_sparse_attention = _with_defaults("eagle_quant_block_sparse_attention", **_OF_BLOCKS)
laser_attention_preprocess = ops.la_preprocess
rain_fusion_attention = ops.rainfusionattention
sparse_block_estimate = _with_defaults("sparse_block_estimate", causal=False)


def laser_attention(*args: Any, **kwargs: Any) -> Any:
    if "is_high_precision" in kwargs:
        kwargs["is_highPrecision"] = kwargs.pop("is_high_precision")
    return ops.la(*args, **kwargs)


def layernorm(x: Tensor, normalized_shape: Sequence[int], *args: Any, **kwargs: Any) -> Any:
    return ops.layernorm(x, normalized_shape, *args, **kwargs)


def frequency_regulator(freq: int) -> Any:
    check_type(int, freq=freq)
    if not 0 <= freq <= FREQUENCY_REGULATOR_MAX_FREQ:
        raise ParametersInvalid(f"freq must be in range [0, {FREQUENCY_REGULATOR_MAX_FREQ}], but is {freq}.")
    return torch.ops.mindiesd.frequency_regulator(freq)
