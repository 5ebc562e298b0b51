from collections.abc import Sequence

from foothill._tile.builder import Size
from foothill._tile.errors import mistake
from foothill._tile.scalars import plain
from pypto import _options, distributed
from pypto._ops.arguments import COMPOSITE, axis_of, convert, emit, known, tensor, window
from pypto._ops.cube import matmul
from pypto._ops.elementwise import exp, maximum
from pypto._ops.reductions import amax, sum
from pypto._tensor import Tensor
from pypto._types import DT_BF16, DataType

set_operation_options = set_operation_config = _options.setter("operation")
get_operation_options = _options.getter("operation")
shmem_load, shmem_store = distributed.shmem_load, distributed.shmem_store


def _swapped(value: Tensor) -> Tensor:
    return emit("permute", [value], options={"axes": [1, 0, *range(2, value.dim)]}, author=COMPOSITE)


def transposed_batchmatmul(tensor_a: Tensor, tensor_b: Tensor, out_dtype: DataType) -> Tensor:
    """[M, B, K] by [B, K, N] gives [M, B, N]."""
    if tensor("transposed_batchmatmul", tensor_a).dim != 3:
        raise mistake(ValueError, f"[transposed_batchmatmul] takes [M, B, K], but got {tensor_a.describe()}")
    return _swapped(matmul(_swapped(tensor_a), tensor_b, out_dtype))


def _pages(op: str, cache: Tensor, width: int, indices: Tensor, block_table: Tensor, block_size: int) -> Tensor:
    """The device addresses rows from where a view starts, so they may lie beyond it."""
    if cache.dim != 2:
        raise mistake(ValueError, f"[{op}] the cache must be [rows, d], but is {cache.describe()}")
    whole, start = cache, list[Size]([0, 0])
    while whole.behind:
        source, offsets = whole.behind
        if whole.origin != source.origin or not (source.pinned or source.behind):
            break  # one of them may have a new value by now
        whole = source
        start = [plain(a + b) for a, b in zip(start, offsets, strict=True)]
    valid = [whole.valid_shape[0] - start[0], cache.valid_shape[1]]
    rows = window(whole, [plain(whole.shape[0] - start[0]), width], start, valid)
    count = known(op, "block_size", block_size)
    return emit("gather_pages", [rows, indices, block_table], options={"count": count}, author=COMPOSITE)


def gather_in_ub(param: Tensor, indices: Tensor, block_table: Tensor, block_size: int, axis: int = -2) -> Tensor:
    """The rows of a paged cache that hold these tokens."""
    if axis_of("gather_in_ub", param, axis) != 0:
        raise mistake(ValueError, f"[gather_in_ub] axis must be -2, but is {axis}")
    return _pages("gather_in_ub", param, param.shape[-1], indices, block_table, block_size)


def gather_in_l1(
    src: Tensor,
    indices: Tensor,
    block_table: Tensor,
    block_size: int,
    size: int,
    is_b_matrix: bool = False,
    is_trans: bool = False,
) -> Tensor:
    """Likewise, of the first `size` columns. The flags only say how a matmul will read the result."""
    width = known("gather_in_l1", "size", size)
    return _pages("gather_in_l1", tensor("gather_in_l1", src), width, indices, block_table, block_size)


def online_softmax(scores: Tensor, scale: float) -> tuple[Tensor, Tensor, Tensor]:
    """Down each column: the exponentials in BF16, their maximum and their sum."""
    scaled = tensor("online_softmax", scores) * scale
    peak = amax(scaled, 0, True)
    powers = exp(scaled - peak)
    return convert(powers, DT_BF16), peak, sum(powers, 0, True)


def online_softmax_update(
    previous_max: Tensor,
    previous_sum: Tensor,
    previous_output: Tensor,
    current_max: Tensor,
    current_sum: Tensor,
    current_output: Tensor,
) -> tuple[Tensor, Tensor, Tensor]:
    """The maximum, sum and unnormalised output of two blocks together."""
    peak = maximum(previous_max, current_max)
    old, new = exp(previous_max - peak), exp(current_max - peak)
    return peak, previous_sum * old + current_sum * new, previous_output * old + current_output * new


def nop(in_tensors: Sequence[Tensor]) -> Tensor:
    """The first, unchanged. Every real dependency is found from the regions that tasks touch."""
    return emit("clone", [in_tensors[0]])
