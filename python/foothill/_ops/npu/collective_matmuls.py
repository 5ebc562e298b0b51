"""Matmuls with a collective before or after them."""

import itertools
from collections.abc import Sequence

import torch
from torch import Tensor

from foothill._ops.npu.collectives import Ranks, operator_in_parts
from foothill._ops.npu.namespace import ops
from foothill._ops.registry import dtype_of, require

_HALVES = (torch.float16, torch.bfloat16)


def _product(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    per_token: Tensor | None = None,
    scale: Tensor | None = None,
    dtype: torch.dtype | None = None,
) -> Tensor:
    require(x.dim() == weight.dim() == 2, "both sides must be 2-D, but have shapes {} and {}", x.shape, weight.shape)
    if scale is None:
        is_plain = x.dtype == weight.dtype and x.dtype in _HALVES and per_token is None
        require(
            is_plain, "{} by {} must be float16 or bfloat16, or int8 with the weight's scale", x.dtype, weight.dtype
        )
        return x @ weight if bias is None else torch.addmm(bias.to(x.dtype), x, weight)
    product: Tensor = ops.npu_quant_matmul(
        x,
        weight,
        scale.flatten(),
        pertoken_scale=None if per_token is None else per_token.flatten(),
        bias=bias,
        output_dtype=(dtype or torch.bfloat16) if scale.is_floating_point() else torch.float16,
    )
    return product


@operator_in_parts(
    "npu_all_gather_base_mm(Tensor self, Tensor x2, str hcom, int world_size, *, Tensor? bias=None, "
    "Tensor? x1_scale=None, Tensor? x2_scale=None, int gather_index=0, bool gather_output=True, int comm_turn=0, "
    "ScalarType? output_dtype=None, str? comm_mode=None) -> (Tensor, Tensor)"
)
def npu_all_gather_base_mm(
    self: Tensor,
    x2: Tensor,
    hcom: str,
    world_size: int,
    *,
    bias: Tensor | None,
    x1_scale: Tensor | None,
    x2_scale: Tensor | None,
    gather_output: bool,
    output_dtype: torch.dtype | None,
    comm_mode: str | None,
) -> tuple[Tensor, Tensor]:
    """Gathers the rows of all ranks and multiplies them, in half precision or int8."""
    ranks = Ranks(hcom, self, world_size).beside(self, x2, world_size)
    rows, per_token = ranks.all_gather(self), None if x1_scale is None else ranks.all_gather(x1_scale)
    return _product(rows, x2, bias, per_token, x2_scale, output_dtype), rows if gather_output else rows.new_empty(0)


@operator_in_parts(
    "npu_mm_reduce_scatter_base(Tensor self, Tensor x2, str hcom, int world_size, *, str reduce_op='sum', "
    "Tensor? bias=None, Tensor? x1_scale=None, Tensor? x2_scale=None, int comm_turn=0, ScalarType? output_dtype=None, "
    "str? comm_mode=None) -> Tensor"
)
def npu_mm_reduce_scatter_base(
    self: Tensor,
    x2: Tensor,
    hcom: str,
    world_size: int,
    *,
    bias: Tensor | None,
    x1_scale: Tensor | None,
    x2_scale: Tensor | None,
    output_dtype: torch.dtype | None,
    comm_mode: str | None,
) -> Tensor:
    """Sums the ranks' products, in half precision or int8, and gives each rank its share of the rows."""
    ranks = Ranks(hcom, self, world_size)
    require(
        self.is_meta or self.shape[0] % world_size == 0, "{} rows do not split over {} ranks", self.shape[0], world_size
    )
    return ranks.beside(self, x2).reduce_scatter(_product(self, x2, bias, x1_scale, x2_scale, output_dtype))


def _as_sent(values: Tensor, scale: Tensor | None) -> Tensor:
    """After a trip as int8."""
    return values if scale is None else (values.float() / scale).round_().clamp_(-128, 127).mul_(scale).to(values.dtype)


@operator_in_parts(
    "npu_mm_all_reduce_base(Tensor x1, Tensor x2, str hcom, *, str reduce_op='sum', Tensor? bias=None, "
    "Tensor? antiquant_scale=None, Tensor? antiquant_offset=None, Tensor? x3=None, Tensor? dequant_scale=None, "
    "Tensor? pertoken_scale=None, Tensor? comm_quant_scale_1=None, Tensor? comm_quant_scale_2=None, "
    "int antiquant_group_size=0, int comm_turn=0, int[]? group_sizes=None, int? y_dtype=None, int? x1_dtype=None, "
    "int? x2_dtype=None, int? dequant_scale_dtype=None, int? pertoken_scale_dtype=None, int comm_quant_mode=0, "
    "str? comm_mode=None) -> Tensor"
)
def npu_mm_all_reduce_base(
    x1: Tensor,
    x2: Tensor,
    hcom: str,
    *,
    bias: Tensor | None,
    antiquant_scale: Tensor | None,
    antiquant_offset: Tensor | None,
    x3: Tensor | None,
    dequant_scale: Tensor | None,
    pertoken_scale: Tensor | None,
    comm_quant_scale_1: Tensor | None,
    comm_quant_scale_2: Tensor | None,
    antiquant_group_size: int,
    y_dtype: int | None,
    comm_mode: str | None,
) -> Tensor:
    """Sums the ranks' products, each with its `bias` and `x3`: in half precision, with int8 weights, or all in int8."""
    ranks, rows = Ranks(hcom, x1), x1.flatten(0, -2)
    if antiquant_scale is None:
        require(antiquant_offset is None, "antiquant_offset needs antiquant_scale")
        is_bfloat16 = dequant_scale is not None and dequant_scale.dtype == torch.bfloat16
        dtype = dtype_of(y_dtype, torch.bfloat16 if is_bfloat16 else torch.float16, _HALVES, "y_dtype")
        product = _product(rows, x2, bias, pertoken_scale, dequant_scale, dtype)
    else:
        require(dequant_scale is None and pertoken_scale is None, "antiquant_scale goes with no other scale")
        wide_bias = bias.float() if bias is not None and x1.dtype == torch.bfloat16 else bias
        product = ops.npu_weight_quant_batchmatmul(
            rows, x2, antiquant_scale, antiquant_offset, bias=wide_bias, antiquant_group_size=antiquant_group_size
        )
    product = product.unflatten(0, x1.shape[:-1])
    if x3 is not None:
        product += x3
    return _as_sent(ranks.beside(x1, x2).all_reduce(_as_sent(product, comm_quant_scale_1)), comm_quant_scale_2)


def _check_counts(x: Tensor, weight: Tensor, size: int, sends: Sequence[int], receives: Sequence[int]) -> None:
    require(x.dim() == 2 and weight.dim() == 3, "gmm_x {} and gmm_weight {} must be 2-D and 3-D", x.shape, weight.shape)
    wanted = size * weight.shape[0]
    require(len(sends) == len(receives) == wanted, "send_counts and recv_counts need {} entries each", wanted)
    require(sum(sends) == x.shape[0], "send_counts add up to {}, but gmm_x has shape {}", sum(sends), x.shape)


def _transposed(blocks: Sequence[Tensor], width: int) -> Tensor:
    """Blocks of rows in a table of this width, joined column by column."""
    return torch.cat([block for column in range(width) for block in blocks[column::width]])


def _grouped_product(x: Tensor, weight: Tensor, is_transposed: bool, counts: Sequence[int]) -> Tensor:
    """The rows are in the order of the experts, and the counts in that of the ranks."""
    experts = weight.shape[0]
    ends = list(itertools.accumulate(sum(counts[expert::experts]) for expert in range(experts)))
    weights = [weight.mT if is_transposed else weight]
    product: Tensor = ops.npu_grouped_matmul.List([x], weights, group_list=ends, split_item=3, group_type=0)[0]
    return product


def _shared_product(x: Tensor | None, weight: Tensor | None, is_transposed: bool) -> Tensor | None:
    require((x is None) == (weight is None), "mm_x and mm_weight go together")
    return None if x is None or weight is None else _product(x, weight.T if is_transposed else weight)


_EXPERT_ARGUMENTS = (
    "Tensor gmm_x, Tensor gmm_weight, str hcom, int ep_world_size, int[] send_counts, int[] recv_counts, *, "
    "Tensor? send_counts_tensor=None, Tensor? recv_counts_tensor=None, Tensor? mm_x=None, Tensor? mm_weight=None, "
    "bool trans_gmm_weight=False, bool trans_mm_weight=False"
)


@operator_in_parts(
    f"npu_alltoallv_gmm({_EXPERT_ARGUMENTS}, bool permute_out_flag=False, str? comm_mode=None) "
    "-> (Tensor, Tensor, Tensor)"
)
def npu_alltoallv_gmm(
    gmm_x: Tensor,
    gmm_weight: Tensor,
    hcom: str,
    ep_world_size: int,
    send_counts: Sequence[int],
    recv_counts: Sequence[int],
    *,
    mm_x: Tensor | None,
    mm_weight: Tensor | None,
    trans_gmm_weight: bool,
    trans_mm_weight: bool,
    permute_out_flag: bool,
    comm_mode: str | None,
) -> tuple[Tensor, Tensor | None, Tensor | None]:
    """Sends rows to their experts' ranks, sorts them by expert and multiplies them. A shared expert is optional."""
    ranks = Ranks(hcom, gmm_x, ep_world_size)
    _check_counts(gmm_x, gmm_weight, ep_world_size, send_counts, recv_counts)
    received = ranks.all_to_all(gmm_x, send_counts, recv_counts)
    rows = _transposed(received.split_with_sizes(recv_counts), gmm_weight.shape[0])
    product = _grouped_product(rows, gmm_weight, trans_gmm_weight, recv_counts)
    return product, _shared_product(mm_x, mm_weight, trans_mm_weight), rows if permute_out_flag else None


@operator_in_parts(f"npu_gmm_alltoallv({_EXPERT_ARGUMENTS}, str? comm_mode=None) -> (Tensor, Tensor)")
def npu_gmm_alltoallv(
    gmm_x: Tensor,
    gmm_weight: Tensor,
    hcom: str,
    ep_world_size: int,
    send_counts: Sequence[int],
    recv_counts: Sequence[int],
    *,
    mm_x: Tensor | None,
    mm_weight: Tensor | None,
    trans_gmm_weight: bool,
    trans_mm_weight: bool,
    comm_mode: str | None,
) -> tuple[Tensor, Tensor | None]:
    """Multiplies rows that are sorted by expert, and sends them back to their ranks. A shared expert is optional."""
    ranks = Ranks(hcom, gmm_x, ep_world_size)
    _check_counts(gmm_x, gmm_weight, ep_world_size, send_counts, recv_counts)
    experts = gmm_weight.shape[0]
    product = _grouped_product(gmm_x, gmm_weight, trans_gmm_weight, send_counts)
    blocks = product.split([count for at in range(experts) for count in send_counts[at::experts]])
    returned = ranks.all_to_all(_transposed(blocks, ep_world_size), send_counts, recv_counts)
    return returned, _shared_product(mm_x, mm_weight, trans_mm_weight)
