import itertools
from collections.abc import Sequence

import torch
from torch import Tensor

from mindiesd._checks import check_dims
from mindiesd.utils import ParametersInvalid

_NO_DROPOUT = 1e-6
_CAUSAL_PATTERN = 2048
_BOTTOM_RIGHT = 3


def _ends(name: str, totals: Tensor | Sequence[int], tokens: int) -> list[int]:
    numbers = totals.tolist() if isinstance(totals, Tensor) else totals
    if (
        not isinstance(numbers, list | tuple)
        or len(numbers) < 2
        or any(not isinstance(number, int) for number in numbers)
        or numbers[0] != 0
        or numbers[-1] > tokens
        or any(start > end for start, end in itertools.pairwise(numbers))
    ):
        raise ParametersInvalid(f"{name} must be running totals from 0 to the {tokens} tokens, but is {numbers}.")
    return list(numbers[1:])


def attention_forward_varlen(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    cu_seqlens_q: Tensor | Sequence[int],
    cu_seqlens_k: Tensor | Sequence[int],
    max_seqlen_q: int | None = None,
    max_seqlen_k: int | None = None,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: object = None,
    softcap: object = None,
    alibi_slopes: object = None,
    deterministic: object = None,
    return_attn_probs: object = None,
    block_table: object = None,
) -> Tensor:
    check_dims((3,), q=q, k=k, v=v)
    if abs(dropout_p) > _NO_DROPOUT:
        raise ParametersInvalid(f"dropout_p must be 0, but is {dropout_p}.")
    refused = {
        "max_seqlen_q": max_seqlen_q,
        "max_seqlen_k": max_seqlen_k,
        "window_size": window_size,
        "softcap": softcap,
        "alibi_slopes": alibi_slopes,
        "deterministic": deterministic,
        "return_attn_probs": return_attn_probs,
        "block_table": block_table,
    }
    if given := [name for name, value in refused.items() if value is not None]:
        raise ParametersInvalid(f"MindIE-SD does not support {', '.join(given)}; pass None.")
    queries, keys = _ends("cu_seqlens_q", cu_seqlens_q, q.shape[0]), _ends("cu_seqlens_k", cu_seqlens_k, k.shape[0])
    pattern = q.new_ones((_CAUSAL_PATTERN, _CAUSAL_PATTERN), dtype=torch.bool).triu_(1) if causal else None
    output: Tensor = torch.ops.npu.npu_fusion_attention(
        q,
        k,
        v,
        q.shape[1],
        "TND",
        atten_mask=pattern,
        scale=q.shape[2] ** -0.5 if softmax_scale is None else softmax_scale,
        actual_seq_qlen=queries,
        actual_seq_kvlen=keys,
        sparse_mode=_BOTTOM_RIGHT if causal else 0,
    )[0]
    return output
