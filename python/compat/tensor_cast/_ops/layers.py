import torch
from torch import Tensor

from foothill import _core
from foothill._ops import calls
from tensor_cast._ops.library import define, work_as


def _like(x: Tensor, *_: object) -> Tensor:
    return x.new_zeros(x.shape)


def _two_like(one: Tensor, other: Tensor, *_: object) -> tuple[Tensor, Tensor]:
    return _like(one), _like(other)


def _quantised_result(x: Tensor, w: Tensor, *others: torch.dtype | None) -> Tensor:
    return x.new_zeros((*x.shape[:-1], w.shape[1]), dtype=others[-1] or x.dtype)


def _quantised_product(out: Tensor, x: Tensor, w: Tensor, *others: Tensor | None) -> _core.Work:
    """A weight with half the rows holds two int4 to a byte."""
    depth, bias = x.shape[-1], others[-2]
    bits = round(8 * calls.item_bytes(w.dtype) * w.shape[0] / depth)
    work = _core.matmul_work(1, x.shape[:-1].numel(), depth, w.shape[1], calls.dtype_name(x.dtype), bits)
    work.memory_bytes = calls.named_work("aten::clone", [x, w, others], out).memory_bytes
    work.vector_ops = (bias is not None) * out.numel() + (bits == 4) * depth * w.shape[1]
    return work


def _grouped_product(_out: Tensor, x: list[Tensor], w: list[Tensor], _bias: object) -> _core.Work:
    rows = [len(each) for each in x if len(each)] or [0]
    dtype, bits = calls.dtype_name(x[0].dtype), 8 * w[0].element_size()
    return _core.grouped_matmul_work(len(rows), sum(rows) / len(rows), w[0].shape[0], w[0].shape[1], dtype, bits)


define(
    "static_quant_linear(Tensor x, Tensor w, Tensor w_scale, Tensor? w_offset, Tensor? x_scale, Tensor? x_offset, "
    "Tensor? bias, ScalarType? out_dtype) -> Tensor",
    _quantised_result,
    _quantised_product,
)
define("rms_norm(Tensor x, Tensor weight, float eps) -> Tensor", _like, work_as("npu::npu_rms_norm"))
define(
    "add_rms_norm(Tensor x, Tensor residual, Tensor weight, float eps) -> Tensor", _like, work_as("npu::npu_rms_norm")
)
define(
    "add_rms_norm2(Tensor x, Tensor residual, Tensor weight, float eps) -> (Tensor, Tensor)",
    _two_like,
    work_as("npu::npu_add_rms_norm"),
)
define(
    "apply_rope(Tensor query, Tensor key, Tensor cos, Tensor sin, bool is_neox=True) -> (Tensor, Tensor)",
    _two_like,
    work_as("npu::npu_apply_rotary_pos_emb"),
)
define("swiglu(Tensor gate, Tensor up) -> Tensor", _like, work_as("npu::npu_swiglu"))
define(
    "permute_tokens(Tensor x, Tensor topk_indices) -> Tensor",
    lambda x, indices: x.new_zeros(indices.numel(), x.shape[-1]),
    work_as("npu::npu_moe_token_permute"),
)
define(
    "unpermute_tokens(Tensor x, Tensor topk_indices) -> Tensor",
    lambda x, indices: x.new_zeros(*indices.shape, x.shape[-1]),
    work_as("npu::npu_moe_token_unpermute"),
)
define(
    "grouped_matmul(Tensor[] x, Tensor[] w, Tensor?[] bias) -> Tensor",
    lambda x, w, bias: x[0].new_zeros(sum(map(len, x)), w[0].shape[1]),
    _grouped_product,
)
