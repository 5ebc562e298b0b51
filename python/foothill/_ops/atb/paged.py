"""ATB's attention over a paged cache of [blocks, rows, heads, size]."""

from typing import Any

import torch
from torch import Tensor

from foothill._ops.atb.namespace import operator
from foothill._ops.atb.packed import COMPRESSED_ALIBI, Lengths, arranged, filled, pages, set_alibi, set_pages, tokens
from foothill._ops.attention import Attention
from foothill._ops.forms import bundled, no_workspace, translated
from foothill._ops.registry import has_values, require, unbuilt

_INPUTS = "Tensor query, Tensor key_cache, Tensor value_cache"
_SIZES = "int num_kv_heads, int num_heads, float scale_value"
_DECODE = f"{_INPUTS}, {_SIZES}, Tensor block_table, Tensor context_lens, Tensor(a!) out"
_SECOND = (
    "Tensor query, Tensor key_cache, Tensor block_table, SymInt[] context_lens, *, Tensor? value_cache=None, "
    "Tensor? mask=None, int num_kv_heads=0, int num_heads=0, float scale_value=1.0, int mask_type=0"
)
_CHUNKS = f"{_INPUTS}, Tensor block_table, Tensor context_lens, Tensor mask, Tensor seq_len, {_SIZES}"
_ENCODER = (
    "Tensor query, Tensor key, Tensor value, Tensor block_tables, SymInt[] seqlen, SymInt[] kv_seqlen, int q_headnum, "
    "float qk_scale, int kv_headnum, *, Tensor? mask=None, Tensor? slopes=None, str? mask_type=None"
)
_ENCODER_NAMES = {
    "key": "key_cache",
    "value": "value_cache",
    "block_tables": "block_table",
    "seqlen": "seq_len",
    "kv_seqlen": "context_lens",
    "q_headnum": "num_heads",
    "kv_headnum": "num_kv_heads",
    "qk_scale": "scale_value",
}


def _arranged(op: str, call: Any, queries: Lengths | None = None) -> Attention:
    heads = call.num_kv_heads or call.num_heads
    key, value = pages(call.key_cache, heads, "key_cache"), pages(call.value_cache, heads, "value_cache")
    attention = arranged(op, tokens(call.query, call.num_heads, "query"), key, value, call.scale_value)
    set_pages(attention, call.block_table, queries, call.context_lens)
    return attention


def _causal(op: str, call: Any, out: Tensor) -> Tensor:
    attention = _arranged(op, call, call.seq_len)
    attention.is_causal = True
    return filled(attention, out)


@bundled(operator, f"_npu_paged_attention({_DECODE}, *, Tensor? workspace=None) -> ()")
def _npu_paged_attention(call: Any) -> None:
    """Attention of one token of each sequence over a paged cache."""
    filled(_arranged("_npu_paged_attention", call), call.out)


@bundled(operator, f"_npu_paged_attention_v2.out({_SECOND}, Tensor? workspace=None, Tensor(a!) out) -> Tensor(a!)")
def _npu_paged_attention_v2(call: Any) -> Tensor:
    """The first version, with the lengths as a list, and an ALiBi bias."""
    unbuilt(value_cache=call.value_cache is None, mask_type=call.mask_type not in (0, 2))
    attention = _arranged("_npu_paged_attention_v2", call)
    if call.mask_type:
        require(call.mask is not None, "mask_type {} needs a mask", call.mask_type)
        attention.bias = call.mask[None] if call.mask.dim() == 3 else call.mask
    return filled(attention, call.out)


bundled(operator, f"_npu_paged_attention_get_workspace({_DECODE}) -> Tensor", composite=True)(no_workspace)
bundled(operator, f"_npu_paged_attention_v2_get_workspace({_SECOND}, Tensor(a!) out) -> Tensor", composite=True)(
    no_workspace
)


@bundled(
    operator,
    f"_npu_paged_attention_mla(Tensor query, Tensor key_cache, {_SIZES}, Tensor block_table, Tensor context_lens, "
    "int mla_vheadsize, Tensor(a!) out) -> ()",
)
def _npu_paged_attention_mla(call: Any) -> None:
    """Paged decoding where a value is the start of its key."""
    call.value_cache = call.key_cache[..., : call.mla_vheadsize]
    filled(_arranged("_npu_paged_attention_mla", call), call.out)


@bundled(operator, f"_npu_paged_attention_splitfuse({_CHUNKS}, Tensor(a!) out) -> ()")
def _npu_paged_attention_splitfuse(call: Any) -> None:
    """Attention of chunks of tokens over a paged cache. The mask has a row for each token, and is added."""
    attention = _arranged("_npu_paged_attention_splitfuse", call, call.seq_len)
    if has_values(call.mask):
        count = sum(rows for _, rows in attention.queries)
        require(
            call.mask.dim() == 2 and len(call.mask) >= count,
            "the mask {} must have a row for each of {} tokens",
            call.mask.shape,
            count,
        )
        firsts = torch.tensor([first for first, _ in attention.queries], dtype=torch.int64)
        attention.bias = call.mask[(firsts[:, None] + torch.arange(attention.longest()[0])).clamp(max=count - 1)]
    filled(attention, call.out)


@bundled(operator, f"_npu_paged_attention_splitfuse_v2({_CHUNKS}, *, int? mask_type=5, Tensor(a!) out) -> ()")
def _npu_paged_attention_splitfuse_v2(call: Any) -> None:
    """Causal attention of chunks of tokens over a paged cache."""
    require(call.mask_type in (None, 5), "mask_type must be 5, but is {}", call.mask_type)
    _causal("_npu_paged_attention_splitfuse_v2", call, call.out)


@bundled(
    operator,
    f"_npu_flash_attention_qlens({_INPUTS}, Tensor block_table, Tensor mask, Tensor seq_len, Tensor context_lens, "
    f"{_SIZES}, Tensor(a!) out) -> ()",
)
def _npu_flash_attention_qlens(call: Any) -> None:
    """Causal prefill after a prefix in a paged cache."""
    _causal("_npu_flash_attention_qlens", call, call.out)


@bundled(
    operator,
    f"_npu_flash_attention_prefix_v2.out({_INPUTS}, Tensor block_table, Tensor mask, SymInt[] seq_len, "
    "SymInt[] context_lens, *, Tensor? slopes=None, int kernel_type=1, int mask_type=3, int num_kv_heads=0, "
    "int num_heads=0, float scale_value=1, Tensor(a!) out) -> Tensor(a!)",
)
def _npu_flash_attention_prefix_v2(call: Any) -> Tensor:
    """Causal prefill after a prefix in a paged cache, with or without a compressed ALiBi bias."""
    if call.mask_type not in COMPRESSED_ALIBI:
        unbuilt(mask_type=call.mask_type != 3)
        return _causal("_npu_flash_attention_prefix_v2", call, call.out)
    attention = _arranged("_npu_flash_attention_prefix_v2", call, call.seq_len)
    set_alibi(attention, call.mask, call.slopes, call.mask_type)
    return filled(attention, call.out)


@bundled(operator, f"npu_self_attention_prefix_encoder({_ENCODER}) -> Tensor", "slopes")
@bundled(operator, f"npu_self_attention_prefix_encoder.out({_ENCODER}, Tensor(a!) output) -> Tensor(a!)", "slopes")
def npu_self_attention_prefix_encoder(call: Any) -> Tensor:
    """Causal prefill after a prefix in a paged cache, without ALiBi."""
    unbuilt(mask_type=call.mask_type not in (None, "mask_type_causal_mask", "mask_type_norm_compress"))
    out = call.output if "output" in vars(call) else call.query.new_zeros(call.query.shape)
    return _causal("npu_self_attention_prefix_encoder", translated(call, {}, _ENCODER_NAMES), out)
