from collections.abc import Sequence

from torch import Tensor

from foothill._ops.mindiesd import ops
from mindiesd.utils import ParametersInvalid
from mindiesd.utils.get_platform import is_a5_device


def rain_fusion_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    scale: float | None = None,
    head_num: int | None = None,
    input_layout: str = "TND",
    select_idx: Tensor | None = None,
    select_num_idx: Tensor | None = None,
    blockshape: Sequence[int] | None = None,
    actual_seq_lengths: Sequence[int] | None = None,
    actual_seq_lengths_kv: Sequence[int] | None = None,
    inner_precise: int = 0,
) -> Tensor:
    if is_a5_device():
        raise ParametersInvalid("A5 chips lack rf_v2; sparse_attention takes rf_v3 in its place.")
    output: Tensor = ops.rainfusionattention(
        query,
        key,
        value,
        select_idx,
        select_num_idx,
        blockshape,
        actual_seq_qlen=actual_seq_lengths,
        actual_seq_kvlen=actual_seq_lengths_kv,
        q_input_layout=input_layout,
        kv_input_layout=input_layout,
        head_num=query.shape[1] if head_num is None else head_num,
        scale=query.shape[-1] ** -0.5 if scale is None else scale,
        inner_precise=inner_precise,
    )[0]
    return output
