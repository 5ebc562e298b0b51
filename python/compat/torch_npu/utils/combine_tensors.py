"""Many tensors in one buffer, so that one launch serves all."""

from collections.abc import Sequence

import torch
from torch import Tensor


def npu_combine_tensors(list_of_tensor: Sequence[Tensor], require_copy_value: bool = True) -> Tensor | None:
    """Moves the tensors, in place, into the buffer that it returns."""
    for tensor in list_of_tensor:
        if tensor is None or tensor.device.type != "npu" or not tensor.is_contiguous():
            raise RuntimeError("Tensors to combine must be contiguous tensors on the NPU.")
        if tensor.dtype != list_of_tensor[0].dtype:
            raise RuntimeError("Tensors to combine must have the same dtype.")
    sizes = [tensor.numel() for tensor in list_of_tensor]
    if not any(sizes):
        return None
    combined = list_of_tensor[0].new_zeros(sum(sizes))
    with torch.no_grad():
        for tensor, part in zip(list_of_tensor, combined.split(sizes), strict=True):
            place = part.view_as(tensor)
            tensor.data = place.copy_(tensor) if require_copy_value else place
    return combined


def get_part_combined_tensor(combined_tensor: Tensor | None, index: int, size: int) -> Tensor | None:
    return None if combined_tensor is None or size == 0 else combined_tensor.narrow(0, index, size)


def is_combined_tensor_valid(combined_tensor: Tensor | None, list_of_tensor: Sequence[Tensor | None]) -> bool:
    start, size = (0, 0) if combined_tensor is None else (combined_tensor.data_ptr(), combined_tensor.nbytes)
    return all(own is not None and own.is_contiguous() and 0 <= own.data_ptr() - start < size for own in list_of_tensor)
