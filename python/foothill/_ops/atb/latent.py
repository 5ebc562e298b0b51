"""ATB's multi-head latent attention, whose queries and keys have their rotated parts apart."""

from typing import Any

import torch
from torch import Tensor

from foothill._ops.atb.namespace import OPERATORS, operator
from foothill._ops.atb.packed import arranged, pages, set_lengths, set_pages, tokens
from foothill._ops.attention import Attention, merged
from foothill._ops.forms import bundled, no_workspace, trace_with_host_tensors, write
from foothill._ops.registry import has_values, require, unbuilt

_RING = (
    "Tensor q_nope, Tensor q_rope, Tensor k_nope, Tensor k_rope, Tensor value, Tensor mask, Tensor seqlen, "
    "int head_num, int kv_head_num, *, Tensor? pre_out=None, Tensor? prev_lse=None, float qk_scale=1, "
    "str? kernel_type=None, str? mask_type=None, str? input_layout=None, str? calc_type=None"
)
_DECODE = "npu_multi_head_latent_attention"
_INPUTS = (
    "Tensor q_nope, Tensor q_rope, Tensor ctkv, Tensor k_rope, Tensor block_tables, SymInt[] context_lens, "
    "int q_headnum, float qk_scale, int kv_headnum"
)
_OPTIONS = (
    "*, Tensor? mask=None, SymInt[]? qseqlen=None, Tensor? qk_descale=None, Tensor? pv_descale=None, "
    "str? mask_type=None, str? calc_type=None, str? cache_mode=None"
)
_WITH_SUM = f"{_INPUTS}, bool return_lse, {_OPTIONS}"
_UNBUILT = "mask qk_descale pv_descale"


def _results(attention: Attention, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """The output, and the log-sum-exp as [tokens, heads]."""
    run = attention.forward if has_values(attention.query) else attention.empty_result
    output, row_max, row_sum = run("TND", dtype)
    return output, (row_max + row_sum.log())[0].T


@bundled(operator, f"npu_ring_mla({_RING}) -> (Tensor, Tensor)")
def npu_ring_mla(call: Any) -> tuple[Tensor, Tensor]:
    """Prefill over a part of the keys, causal or not, joined with the result for the parts before."""
    choices = {
        "kernel_type": ("kernel_type_default", "kernel_type_high_precision"),
        "mask_type": ("no_mask", "mask_type_triu"),
        "input_layout": ("type_bsnd",),
        "calc_type": ("calc_type_default", "calc_type_first_ring"),
    }
    for name, allowed in choices.items():
        require(vars(call)[name] in (None, *allowed), "{} must be one of {}", name, allowed)
    joins = call.calc_type != "calc_type_first_ring"
    require(
        not joins or (call.pre_out is not None and call.prev_lse is not None),
        "only the first ring may lack pre_out and prev_lse",
    )
    key, value = tokens(call.k_nope, call.kv_head_num, "k_nope"), tokens(call.value, call.kv_head_num, "value")
    attention = arranged("npu_ring_mla", tokens(call.q_nope, call.head_num, "q_nope"), key, value, call.qk_scale)
    attention.query_rope = tokens(call.q_rope, call.head_num, "q_rope")
    attention.key_rope = tokens(call.k_rope, call.kv_head_num, "k_rope")
    attention.is_causal = call.mask_type != "no_mask"
    set_lengths(attention, *(call.seqlen if call.seqlen.dim() == 2 else [call.seqlen] * 2))
    output, log_sum = _results(attention, torch.float32)
    if joins:
        output, log_sum = merged([output, call.pre_out], [log_sum, call.prev_lse.T])
    return output.to(call.q_nope.dtype), log_sum.T.contiguous()


trace_with_host_tensors(OPERATORS["npu_ring_mla"].default, npu_ring_mla)


@bundled(operator, f"npu_ring_mla.out({_RING}, Tensor(a!) output, Tensor(b!) softmax_lse) -> (Tensor(a!), Tensor(b!))")
def _ring_into(call: Any) -> tuple[Tensor, Tensor]:
    output, log_sum = npu_ring_mla(call)
    return write(call.output, output, "output"), write(call.softmax_lse, log_sum, "softmax_lse")


@bundled(operator, f"{_DECODE}.lse({_WITH_SUM}, Tensor? workspace=None) -> (Tensor, Tensor)", _UNBUILT)
def _decode_with_sum(call: Any) -> tuple[Tensor, Tensor]:
    unbuilt(
        mask_type=call.mask_type not in (None, "undefined"),
        calc_type=call.calc_type not in (None, "calc_type_undefined", "calc_type_ring"),
        cache_mode=call.cache_mode not in (None, "krope_ctkv"),
        qseqlen=any(length != 1 for length in call.qseqlen or ()),
    )
    cache = pages(call.ctkv, call.kv_headnum, "ctkv")
    attention = arranged(_DECODE, tokens(call.q_nope, call.q_headnum, "q_nope"), cache, cache, call.qk_scale)
    attention.query_rope = tokens(call.q_rope, call.q_headnum, "q_rope")
    attention.key_rope = pages(call.k_rope, call.kv_headnum, "k_rope")
    set_pages(attention, call.block_tables, None, call.context_lens)
    output, log_sum = _results(attention, call.q_nope.dtype)
    return output, log_sum.to(output.dtype).contiguous()[..., None]


@bundled(operator, f"{_DECODE}({_INPUTS}, {_OPTIONS}) -> Tensor", _UNBUILT)
@bundled(operator, f"{_DECODE}.out({_INPUTS}, {_OPTIONS}, Tensor(a!) output) -> Tensor(a!)", _UNBUILT)
def npu_multi_head_latent_attention(call: Any) -> Tensor:
    """Decoding of one token of each sequence over a paged latent cache, which is neither quantised nor NZ."""
    output: Tensor = _decode_with_sum(call)[0]
    return write(call.output, output, "output") if "output" in vars(call) else output


@bundled(
    operator,
    f"{_DECODE}.lse_out({_WITH_SUM}, Tensor? workspace=None, Tensor(a!) output, Tensor(b!) lse) "
    "-> (Tensor(a!), Tensor(b!))",
    _UNBUILT,
)
def _decode_into(call: Any) -> tuple[Tensor, Tensor]:
    output, log_sum = _decode_with_sum(call)
    return write(call.output, output, "output"), call.lse.copy_(log_sum) if call.return_lse else call.lse


bundled(operator, f"_{_DECODE}_get_workspace.lse({_WITH_SUM}) -> Tensor", composite=True)(no_workspace)
