"""The operators as functions. Only those whose names or defaults differ need a wrapper."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from foothill._ops.mindiesd import ops
from foothill._ops.mindiesd.sparse import NO_LIMIT

adaln = ops.adaln
adaln_v2 = ops.adaln_v2
block_sparse_attention = ops.block_sparse_attention
laser_attention_preprocess = ops.la_preprocess
muls_add = ops.muls_add
rain_fusion_attention = ops.rainfusionattention

# The positions of the arguments whose defaults differ.
_ESTIMATE_CAUSAL = 11
_ATTENTION_CAUSAL = 10
_ATTENTION_NEXT_TOKENS = 13


def laser_attention(*args: Any, **kwargs: Any) -> Any:
    if "is_high_precision" in kwargs:
        kwargs["is_highPrecision"] = kwargs.pop("is_high_precision")
    return ops.la(*args, **kwargs)


def layernorm(x: Tensor, normalized_shape: Sequence[int], *args: Any, **kwargs: Any) -> Any:
    return ops.layernorm(x, normalized_shape, *args, **kwargs)


def sparse_block_estimate(*args: Any, **kwargs: Any) -> Any:
    if len(args) <= _ESTIMATE_CAUSAL:
        kwargs.setdefault("causal", False)
    return ops.sparse_block_estimate(*args, **kwargs)


def ada_block_sparse_attention(*args: Any, **kwargs: Any) -> Any:
    if len(args) <= _ATTENTION_CAUSAL:
        kwargs.setdefault("causal", False)
    if len(args) <= _ATTENTION_NEXT_TOKENS:
        kwargs.setdefault("next_tokens", NO_LIMIT)
    return ops.ada_block_sparse_attention(*args, **kwargs)
