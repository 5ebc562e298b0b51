"""The three versions of npu_fusion_attention, and their gradients."""

from typing import Any

import torch
from torch import Tensor

from foothill._ops.attention import listed
from foothill._ops.forms import (
    bundled,
    defaults_of,
    define_graph_forms,
    trace_with_host_tensors,
    translated,
)
from foothill._ops.kernels import native
from foothill._ops.npu import training
from foothill._ops.npu.dropout_masks import seed_of
from foothill._ops.npu.namespace import gradient_of, operator, ops
from foothill._ops.registry import Gradients, has_values

_FIRST = (
    "npu_fusion_attention(Tensor query, Tensor key, Tensor value, int head_num, str input_layout, Tensor? pse=None, "
    "Tensor? padding_mask=None, Tensor? atten_mask=None, float scale=1.0, float keep_prob=1.0, "
    "int pre_tockens=2147483647, int next_tockens=2147483647, int inner_precise=0, SymInt[]? prefix=None, "
    "SymInt[]? actual_seq_qlen=None, SymInt[]? actual_seq_kvlen=None, int sparse_mode=0, "
    "bool gen_mask_parallel=True, bool sync=False, str softmax_layout='', Tensor? sink=None, "
    "Tensor? dropout_mask=None, int seed=0, int offset=0) -> (Tensor, Tensor, Tensor, Tensor, int, int, int)"
)
_FIRST_GRAD = (
    "npu_fusion_attention_grad(Tensor query, Tensor key, Tensor value, Tensor dy, int head_num, str input_layout, *, "
    "Tensor? pse=None, Tensor? padding_mask=None, Tensor? atten_mask=None, Tensor? softmax_max=None, "
    "Tensor? softmax_sum=None, Tensor? softmax_in=None, Tensor? attention_in=None, float scale_value=1.0, "
    "float keep_prob=1.0, int pre_tockens=2147483647, int next_tockens=2147483647, int inner_precise=0, int seed=0, "
    "int offset=0, int numels=0, SymInt[]? prefix=None, SymInt[]? actual_seq_qlen=None, "
    "SymInt[]? actual_seq_kvlen=None, int sparse_mode=0, bool gen_mask_parallel=True, bool sync=False, "
    "str softmax_layout='', Tensor? sink=None) -> (Tensor, Tensor, Tensor, Tensor, Tensor)"
)
_SECOND = (
    "npu_fusion_attention_v2(Tensor query, Tensor key, Tensor value, int head_num, str input_layout, *, "
    "Tensor? pse=None, Tensor? padding_mask=None, Tensor? atten_mask=None, Tensor? query_rope=None, "
    "Tensor? key_rope=None, float scale=1.0, float keep_prob=1.0, int pre_tokens=2147483647, "
    "int next_tokens=2147483647, int inner_precise=0, SymInt[]? prefix=None, SymInt[]? actual_seq_qlen=None, "
    "SymInt[]? actual_seq_kvlen=None, int sparse_mode=0, bool gen_mask_parallel=True, bool sync=False, "
    "int pse_type=1, SymInt[]? q_start_idx=None, SymInt[]? kv_start_idx=None, str softmax_layout='', "
    "Tensor? sink=None, Tensor? dropout_mask=None, int seed=0, int offset=0) -> (Tensor, Tensor, Tensor, Tensor, "
    "int, int, int)"
)
_SECOND_GRAD = (
    "npu_fusion_attention_grad_v2(Tensor query, Tensor key, Tensor value, Tensor dy, int head_num, str input_layout, "
    "*, Tensor? pse=None, Tensor? padding_mask=None, Tensor? atten_mask=None, Tensor? softmax_max=None, "
    "Tensor? softmax_sum=None, Tensor? softmax_in=None, Tensor? attention_in=None, Tensor? query_rope=None, "
    "Tensor? key_rope=None, float scale_value=1.0, float keep_prob=1.0, int pre_tokens=2147483647, "
    "int next_tokens=2147483647, int inner_precise=0, int seed=0, int offset=0, int numels=0, SymInt[]? prefix=None, "
    "SymInt[]? actual_seq_qlen=None, SymInt[]? actual_seq_kvlen=None, int sparse_mode=0, "
    "bool gen_mask_parallel=True, bool sync=False, int pse_type=1, SymInt[]? q_start_idx=None, "
    "SymInt[]? kv_start_idx=None, str softmax_layout='', Tensor? sink=None) -> (Tensor, Tensor, Tensor, Tensor, "
    "Tensor, Tensor, Tensor)"
)
_THIRD = (
    "npu_fusion_attention_v3(Tensor query, Tensor key, Tensor value, int head_num, str input_layout, "
    "Tensor? pse=None, Tensor? padding_mask=None, Tensor? atten_mask=None, float scale=1.0, float keep_prob=1.0, "
    "int pre_tockens=2147483647, int next_tockens=2147483647, int inner_precise=0, SymInt[]? prefix=None, "
    "Tensor? actual_seq_qlen=None, Tensor? actual_seq_kvlen=None, int sparse_mode=0, bool gen_mask_parallel=True, "
    "bool sync=False, str softmax_layout='', Tensor? sink=None) -> (Tensor, Tensor, Tensor, Tensor, Tensor, Tensor)"
)
_THIRD_GRAD = (
    "npu_fusion_attention_grad_v3(Tensor query, Tensor key, Tensor value, Tensor dy, int head_num, str input_layout, "
    "*, Tensor? pse=None, Tensor? padding_mask=None, Tensor? atten_mask=None, Tensor? softmax_max=None, "
    "Tensor? softmax_sum=None, Tensor? softmax_in=None, Tensor? attention_in=None, float scale_value=1.0, "
    "float keep_prob=1.0, int pre_tockens=2147483647, int next_tockens=2147483647, int inner_precise=0, "
    "Tensor? seed=None, Tensor? offset=None, SymInt[]? prefix=None, Tensor? actual_seq_qlen=None, "
    "Tensor? actual_seq_kvlen=None, int sparse_mode=0, bool gen_mask_parallel=True, bool sync=False, "
    "str softmax_layout='', Tensor? sink=None) -> (Tensor, Tensor, Tensor, Tensor, Tensor)"
)
_UNBUILT = "padding_mask"
_DEFAULTS = defaults_of(_SECOND)
_SECOND_NAMES = {"pre_tockens": "pre_tokens", "next_tockens": "next_tokens", "scale_value": "scale"}
_INPUTS = ("query", "key", "value", "pse", "sink")
_SECOND_INPUTS = ("query", "key", "value", "pse", "query_rope", "key_rope", "sink")


def _as_second(call: Any, op: str = "npu_fusion_attention") -> Any:
    own = translated(call, _DEFAULTS, _SECOND_NAMES, op=op, layout=call.input_layout.upper())
    if has_values(own.query):  # the third version has these as tensors
        own.seed, own.offset = (0 if each is None else int(each) for each in (own.seed, own.offset))
        for name, tokens in (("actual_seq_qlen", own.query), ("actual_seq_kvlen", own.key)):
            if isinstance(totals := getattr(own, name), Tensor):
                setattr(own, name, listed(totals, len(tokens), are_totals=True))
    return own


def _forward(call: Any, op: str) -> tuple[Tensor, Tensor, Tensor, Tensor, int, int, int]:
    own = _as_second(call, op)
    drops = own.keep_prob < 1
    if drops and has_values(own.query) and own.dropout_mask is None and own.seed == own.offset == 0:
        own.seed = seed_of(native.draw_seed(), 0)
    output, row_max, row_sum, mask_length = training.forward(own)
    # The vendor's fourth result is empty. With dropout it carries the seed, which a graph would freeze as an integer.
    carrier = output.new_full((1,), seed_of(own.seed, own.offset), dtype=torch.int64) if drops else output.new_empty(0)
    return output, row_max, row_sum, carrier, own.seed, own.offset, mask_length


def _backward(call: Any, inputs: tuple[str, ...]) -> tuple[Tensor, ...]:
    own, carrier = _as_second(call), call.softmax_in
    if carrier is not None and carrier.dtype == torch.int64 and has_values(carrier):
        own.seed, own.offset = int(carrier), 0
    found = training.backward(own)
    return tuple(found[name] for name in inputs)


def _gradients(call: Any, upstream: Tensor, grad: Any, inputs: tuple[str, ...], **more: Any) -> Gradients:
    saved = dict(zip(("attention_in", "softmax_max", "softmax_sum", "softmax_in"), call.results, strict=False))
    given = vars(call) | saved | {"dy": upstream, "scale_value": call.scale} | more
    found = grad(**{each.name: given[each.name] for each in grad.default._schema.arguments if each.name in given})
    return dict(zip(inputs, found, strict=True))


@bundled(operator, _FIRST, _UNBUILT)
def npu_fusion_attention(call: Any) -> tuple[Tensor, Tensor, Tensor, Tensor, int, int, int]:
    """Attention for training, in sparse modes 0 to 8, with a bias, dropout and a sink. TND takes no bias."""
    return _forward(call, "npu_fusion_attention")


@bundled(operator, _FIRST_GRAD, _UNBUILT)
@bundled(operator, _THIRD_GRAD, _UNBUILT)
def npu_fusion_attention_grad(call: Any) -> tuple[Tensor, ...]:
    """The gradients of the query, key, value, bias and sink."""
    return _backward(call, _INPUTS)


@gradient_of(npu_fusion_attention)
def _(call: Any, upstream: Tensor) -> Gradients:
    return _gradients(call, upstream, ops.npu_fusion_attention_grad, _INPUTS)


@bundled(operator, _SECOND, _UNBUILT)
def npu_fusion_attention_v2(call: Any) -> tuple[Tensor, Tensor, Tensor, Tensor, int, int, int]:
    """The first version, with rope inputs, a bias that is added after the scale, and ALiBi from its slopes."""
    return _forward(call, "npu_fusion_attention_v2")


@bundled(operator, _SECOND_GRAD, _UNBUILT)
def npu_fusion_attention_grad_v2(call: Any) -> tuple[Tensor, ...]:
    """The gradients of the query, key, value, bias, both rope inputs and the sink."""
    return _backward(call, _SECOND_INPUTS)


@gradient_of(npu_fusion_attention_v2)
def _(call: Any, upstream: Tensor) -> Gradients:
    return _gradients(call, upstream, ops.npu_fusion_attention_grad_v2, _SECOND_INPUTS)


@bundled(operator, _THIRD, _UNBUILT)
def npu_fusion_attention_v3(call: Any) -> tuple[Tensor, ...]:
    """The first version, with the lengths, the seed and the offset as tensors."""
    output, row_max, row_sum, _, seed, offset, _ = _forward(call, "npu_fusion_attention_v3")
    state = (output.new_full((1,), each, dtype=torch.int64) for each in (seed, offset))
    return output, row_max, row_sum, output.new_empty(0), *state


@gradient_of(npu_fusion_attention_v3)
def _(call: Any, upstream: Tensor) -> Gradients:
    seed, offset = call.results[4:]
    return _gradients(call, upstream, ops.npu_fusion_attention_grad_v3, _INPUTS, seed=seed, offset=offset)


trace_with_host_tensors(ops.npu_fusion_attention_v3.default, npu_fusion_attention_v3)
trace_with_host_tensors(ops.npu_fusion_attention_grad_v3.default, npu_fusion_attention_grad)
define_graph_forms(operator, _THIRD, npu_fusion_attention_v3, _UNBUILT)
define_graph_forms(operator, _THIRD_GRAD, npu_fusion_attention_grad, _UNBUILT)


@bundled(
    operator,
    "_npu_fusion_attention_v3_infer_output(Tensor query, Tensor key, Tensor value, int head_num, "
    "str input_layout) -> (Tensor, Tensor, Tensor)",
    composite=True,
)
def _infer_output(call: Any) -> tuple[Tensor, Tensor, Tensor]:
    """Unwritten tensors for the attention's .out form."""
    return training.empty_results(_as_second(call))


@bundled(
    operator,
    "_npu_fusion_attention_grad_v3_infer_output(Tensor query, Tensor key, Tensor value, Tensor? pse=None, "
    "Tensor? sink=None) -> (Tensor, Tensor, Tensor, Tensor, Tensor)",
    composite=True,
)
def _infer_gradients(call: Any) -> tuple[Tensor, ...]:
    """Unwritten tensors for the gradient's .out form."""
    found = training.empty_gradients(translated(call, _DEFAULTS))
    return tuple(found[name] for name in _INPUTS)
