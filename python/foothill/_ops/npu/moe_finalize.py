"""Summing the experts' results for each token, for inference."""

from collections.abc import Sequence

import torch
from torch import Tensor

from foothill._ops.npu.groups import busy_groups, w4a8_shift
from foothill._ops.npu.matmuls import is_w4a8, kinds_of, scaled_product, w4a8_product
from foothill._ops.npu.moe_permute import check_indices, rows_or_zeros
from foothill._ops.npu.namespace import operator
from foothill._ops.registry import require, unbuilt


@operator(
    "npu_moe_finalize_routing(Tensor expanded_permuted_rows, Tensor? skip1, Tensor? skip2, Tensor? bias, "
    "Tensor? scales, Tensor expanded_src_to_dst_row, Tensor? export_for_source_row, int? drop_pad_mode=0, int? k=1) "
    "-> Tensor"
)
def npu_moe_finalize_routing(
    expanded_permuted_rows: Tensor,
    skip1: Tensor | None,
    skip2: Tensor | None,
    bias: Tensor | None,
    scales: Tensor | None,
    expanded_src_to_dst_row: Tensor,
    export_for_source_row: Tensor | None,
    drop_pad_mode: int | None,
    k: int | None,
) -> Tensor:
    """Each token's weighted sum of rows and their experts' biases, plus two residuals. All four modes are built."""
    mode, rows, indices = drop_pad_mode or 0, expanded_permuted_rows, expanded_src_to_dst_row
    require(mode in range(4), "drop_pad_mode must be 0 to 3, but is {}", mode)
    require(rows.dim() == 2 + mode % 2, "drop_pad_mode={} needs rows of {} dimensions", mode, 2 + mode % 2)
    rows, choices = rows.flatten(0, -2), (k or 1) if scales is None else scales.shape[-1]
    tokens = indices.numel() // choices
    is_sound = indices.shape == (tokens * choices,) and (scales is None or scales.shape == (tokens, choices))
    require(is_sound, "indices of shape {} are not {} for each token", indices.shape, choices)
    check_indices(indices, "expanded_src_to_dst_row", -1, max(rows.shape[0], indices.numel()))
    # The first two modes list every token's first choice, then the second ones, and so on.
    values = rows_or_zeros(rows, indices.view(choices, tokens).T if mode < 2 else indices.view(tokens, choices))
    if bias is not None:
        require(export_for_source_row is not None, "bias needs export_for_source_row")
        assert export_for_source_row is not None
        check_indices(export_for_source_row, "export_for_source_row", 0, bias.shape[0])
        values += bias[export_for_source_row]
    total = (values if scales is None else values * scales[..., None]).sum(1)
    for skip in (skip1, skip2):
        if skip is not None:
            require(skip.shape == total.shape, "a skip must have shape {}, but has {}", total.shape, skip.shape)
            total += skip
    return total.to(rows.dtype).contiguous()


@operator(
    "npu_grouped_matmul_finalize_routing(Tensor x, Tensor w, Tensor group_list, *, Tensor? scale=None, "
    "Tensor? bias=None, Tensor? offset=None, Tensor? pertoken_scale=None, Tensor? shared_input=None, "
    "Tensor? logit=None, Tensor? row_index=None, ScalarType? dtype=None, float? shared_input_weight=1.0, "
    "int? shared_input_offset=0, int? output_bs=0, int? group_list_type=1, int[]? tuning_config=None, "
    "int? x_dtype=None, int? w_dtype=None, int? scale_dtype=None, int? pertoken_scale_dtype=None) -> Tensor"
)
def npu_grouped_matmul_finalize_routing(
    x: Tensor,
    w: Tensor,
    group_list: Tensor,
    *,
    scale: Tensor | None,
    bias: Tensor | None,
    offset: Tensor | None,
    pertoken_scale: Tensor | None,
    shared_input: Tensor | None,
    logit: Tensor | None,
    row_index: Tensor | None,
    dtype: torch.dtype | None,
    shared_input_weight: float | None,
    shared_input_offset: int | None,
    output_bs: int | None,
    group_list_type: int | None,
    tuning_config: Sequence[int] | None,
    x_dtype: int | None,
    w_dtype: int | None,
    scale_dtype: int | None,
    pertoken_scale_dtype: int | None,
) -> Tensor:
    """A quantised `grouped_matmul` whose rows are weighted and summed by token in fp32, with a shared expert's."""
    kinds = kinds_of("npu_grouped_matmul_finalize_routing", x, w, x_dtype, w_dtype, scale_dtype, pertoken_scale_dtype)
    unbuilt(offset=offset is not None and not is_w4a8(x, w), row_index=row_index is None)
    require(dtype in (None, torch.float32), "the result is float32, but dtype is {}", dtype)
    require(w.dim() == 3 and scale is not None, "w must be 3-D, and have a scale")
    assert scale is not None and row_index is not None
    for name, each in (("row_index", row_index), ("logit", logit), ("pertoken_scale", pertoken_scale)):
        require(each is None or each.shape[:1] == x.shape[:1], "{} must have {} rows", name, x.shape[0])

    def product(group: int, part: slice) -> Tensor:
        addend = None if bias is None else bias[group]
        per_token = None if pertoken_scale is None else pertoken_scale[part]
        if not is_w4a8(x, w):
            return scaled_product(x[part], w[group], torch.float32, scale[group], None, per_token, addend, kinds)
        addend = w4a8_shift(x[part], addend, None if offset is None else offset[group])
        return w4a8_product(x[part], w[group], torch.float32, scale[group], addend, per_token)

    groups = busy_groups(x, [w], group_list, 1 if group_list_type is None else group_list_type)
    values = torch.cat([product(*each) for each in groups])
    used = slice(values.shape[0])
    total = values.new_zeros((output_bs or x.shape[0], values.shape[1]))
    check_indices(row_index[used], "row_index", 0, total.shape[0])
    total.index_add_(0, row_index[used], values if logit is None else values * logit[used, None])
    if shared_input is not None:
        weight = 1.0 if shared_input_weight is None else shared_input_weight
        total.narrow(0, shared_input_offset or 0, shared_input.shape[0]).add_(shared_input.float(), alpha=weight)
    return total
