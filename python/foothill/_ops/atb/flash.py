"""ATB's attention for prefill, on packed sequences."""

from typing import Any

import torch
from torch import Tensor

from foothill._ops.atb.namespace import operator
from foothill._ops.atb.packed import COMPRESSED_ALIBI, arranged, filled, set_alibi, set_lengths, tokens
from foothill._ops.attention import Attention
from foothill._ops.forms import bundled
from foothill._ops.registry import require, unbuilt

_INPUTS = "Tensor query, Tensor key, Tensor value"
_SIZES = "Tensor seq_len, float scale_value, int num_heads, int num_kv_heads"
_NO_MASK, _PLAIN, _ALIBI, _COMPRESSED = range(4)


def _arranged(op: str, call: Any) -> Attention:
    key, value = (tokens(getattr(call, name), call.num_kv_heads or call.num_heads, name) for name in ("key", "value"))
    attention = arranged(op, tokens(call.query, call.num_heads, "query"), key, value, call.scale_value)
    set_lengths(attention, call.seq_len, call.seq_len)
    return attention


def _set_mask(attention: Attention, mask: Tensor) -> None:
    """A mask in bfloat16 has ones where it hides. One in float16 is added to the scores."""
    planes = mask[None] if mask.dim() == 2 else mask
    if mask.dtype == torch.bfloat16:
        attention.mask = planes != 0
    else:
        attention.bias = planes


@bundled(operator, f"_npu_flash_attention({_INPUTS}, Tensor mask, {_SIZES}, Tensor(a!) out) -> ()")
def _npu_flash_attention(call: Any) -> None:
    """Attention within each packed sequence, under a mask."""
    attention = _arranged("_npu_flash_attention", call)
    _set_mask(attention, call.mask)
    filled(attention, call.out)


@bundled(
    operator,
    f"_npu_flash_attention_v2.out({_INPUTS}, SymInt[] seq_len, *, Tensor? mask=None, Tensor? slopes=None, "
    "int kernel_type=0, int mask_type=2, float scale_value=1, int num_heads=0, int num_kv_heads=0, Tensor(a!) out) "
    "-> Tensor(a!)",
)
def _npu_flash_attention_v2(call: Any) -> Tensor:
    """Attention within each packed sequence, with no mask, a plain one or an ALiBi bias, whole or compressed."""
    unbuilt(mask_type=call.mask_type not in (_NO_MASK, _PLAIN, _ALIBI, *COMPRESSED_ALIBI))
    require(call.mask is not None or call.mask_type == _NO_MASK, "mask_type {} needs a mask", call.mask_type)
    attention = _arranged("_npu_flash_attention_v2", call)
    if call.mask_type == _PLAIN:
        _set_mask(attention, call.mask)
    elif call.mask_type == _ALIBI:
        attention.bias = call.mask[None] if call.mask.dim() == 3 else call.mask
    elif call.mask_type in COMPRESSED_ALIBI:
        set_alibi(attention, call.mask, call.slopes, call.mask_type)
    return filled(attention, call.out)


@bundled(
    operator, f"_npu_flash_attention_v3({_INPUTS}, Tensor mask, {_SIZES}, *, int? mask_type=3, Tensor(a!) out) -> ()"
)
def _npu_flash_attention_v3(call: Any) -> None:
    """Causal attention within each packed sequence."""
    require(call.mask_type in (None, _COMPRESSED), "mask_type must be {}, but is {}", _COMPRESSED, call.mask_type)
    attention = _arranged("_npu_flash_attention_v3", call)
    attention.is_causal = True
    filled(attention, call.out)


@bundled(operator, f"_npu_flash_attention_unpad({_INPUTS}, {_SIZES}, Tensor(a!) out) -> ()")
@bundled(operator, f"_npu_flash_attention_unpad_v2({_INPUTS}, {_SIZES}, *, int? kernel_type=0, Tensor(a!) out) -> ()")
def _npu_flash_attention_unpad(call: Any) -> None:
    """Attention within each packed sequence, with no mask."""
    filled(_arranged("_npu_flash_attention_unpad", call), call.out)
