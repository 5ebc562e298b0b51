"""The vendor's additions to torch.distributed."""

from collections.abc import Sequence
from typing import Any

import torch.distributed as dist
from torch import Tensor

from torch_npu._unsupported import unsupported

__all__ = ["all_gather_into_tensor_uneven", "all_to_all_vc", "is_hccl_available", "reduce_scatter_tensor_uneven"]

is_available = is_hccl_available = dist.is_available
_make_hccl_premul_sum = dist._make_nccl_premul_sum
reinit_process_group = unsupported("distributed.reinit_process_group", "the virtual NPU has no faults of hardware")


def _pieces(whole: Tensor, rows: Sequence[int] | None, group: Any) -> list[Tensor]:
    return list(whole.split(list(rows)) if rows else whole.chunk(dist.get_world_size(group)))


def reduce_scatter_tensor_uneven(
    output: Tensor,
    input: Tensor,
    input_split_sizes: Sequence[int] | None = None,
    op: Any = dist.ReduceOp.SUM,
    group: Any = None,
    async_op: bool = False,
) -> Any:
    return dist.reduce_scatter(output, _pieces(input, input_split_sizes, group), op, group, async_op)


def all_gather_into_tensor_uneven(
    output: Tensor,
    input: Tensor,
    output_split_sizes: Sequence[int] | None = None,
    group: Any = None,
    async_op: bool = False,
) -> Any:
    return dist.all_gather(_pieces(output, output_split_sizes, group), input, group, async_op)


def all_to_all_vc(
    output: Tensor, input: Tensor, send_count_matrix: Sequence[Sequence[int]], group: Any = None, async_op: bool = False
) -> Any:
    """Row i of the matrix has the elements that rank i sends to each rank."""
    rank = dist.get_rank(group)
    receives = [row[rank] for row in send_count_matrix]
    return dist.all_to_all_single(
        output.view(-1), input.view(-1), receives, list(send_count_matrix[rank]), group, async_op
    )
