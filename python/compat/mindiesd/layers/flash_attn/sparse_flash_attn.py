from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from foothill._device import pitfalls
from foothill._diffusion import rain_fusion
from foothill._hooks.dynamo import traced_whole
from foothill._install.environment import skips_values
from foothill._ops.mindiesd import ops
from mindiesd._checks import check_choice, check_dims
from mindiesd.layers._custom_ops import A5_PRECISION
from mindiesd.layers.flash_attn._arrangement import Shape, Spans, in_order, sides_of
from mindiesd.layers.flash_attn.sparse_flash_attn_rf_v2 import rain_fusion_attention
from mindiesd.layers.flash_attn.sparse_flash_attn_rf_v3 import bsa_sparse_attention_v3
from mindiesd.utils import ParametersInvalid
from mindiesd.utils.get_platform import is_a5_device

_CALL = "mindiesd.sparse_attention"
_STRIDE = 8


def _by_first_item(
    tensors: Sequence[Tensor],
    sides: Sequence[rain_fusion.Arrangement],
    scale: float,
    sparsity: float,
    inner_precise: int,
) -> Tensor:
    """rf_v2, for [batch, heads, sequence, size]."""
    query, key, value = in_order(tensors, sides)
    marks = rain_fusion.choose_blocks(query[:1], key[:1], sides, scale, sparsity)
    if query.shape[0] > 1 and sparsity > 0:
        pitfalls.note("shared-selection", _CALL, "the batch has more than one item")
    lists, counts = rain_fusion.lists_of(marks[0].transpose(0, 1))
    if skips_values():  # the choice is still made and priced, but says nothing
        counts = rain_fusion.expected_counts(marks, sides, sparsity)[:, None].expand_as(counts)
    block = [side.block for side in sides]
    output = rain_fusion_attention(
        query, key, value, scale, query.shape[1], "BNSD", lists, counts, block, inner_precise=inner_precise
    )
    return rain_fusion.restore_order(output, sides[0].order)


def check_params(input_layout: str, sparse_type: str | None) -> None:
    check_choice(("BNSD", "BSND"), input_layout=input_layout)
    check_choice((None, "rf_v2", "rf_v3", "ada_bsa"), sparse_type=sparse_type)


@traced_whole
def sparse_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    attn_mask: Tensor | None = None,
    scale: float | None = None,
    is_causal: bool = False,
    head_num: int = 1,
    input_layout: str = "BNSD",
    inner_precise: int = 0,
    sparse_type: str | None = None,
    txt_len: int = 0,
    block_size: int = 128,
    latent_shape_q: Shape = None,
    latent_shape_k: Shape = None,
    video_spans: Spans = None,
    keep_sink: bool = True,
    keep_recent: bool = True,
    cdf_threshold: float = 1.0,
    sparsity: float = 0.0,
    precision: str = "bf16",
    **kwargs: Any,
) -> Tensor:
    check_dims((4,), q=q, k=k, v=v)
    check_params(input_layout, sparse_type)
    if is_a5_device() and (sparse_type == "ada_bsa" or (sparse_type == "rf_v3" and inner_precise != A5_PRECISION)):
        raise ParametersInvalid(f"A5 chips lack ada_bsa, and need inner_precise={A5_PRECISION} for rf_v3.")
    if not 0 <= sparsity <= 1 or block_size < 1:
        raise ParametersInvalid(f"sparsity must be in [0, 1] and block_size >= 1, but got {sparsity} and {block_size}.")
    is_rain = sparse_type in ("rf_v2", "rf_v3")
    is_v3 = is_rain and (sparse_type == "rf_v3" or is_a5_device())
    if video_spans is not None and (not is_rain or txt_len or latent_shape_q or latent_shape_k):
        raise ParametersInvalid("video_spans needs rf_v2 or rf_v3, and takes the place of txt_len and latent_shape_*.")
    scale = q.shape[3] ** -0.5 if scale is None else scale
    tensors = [tensor if input_layout == "BNSD" else tensor.transpose(1, 2) for tensor in (q, k, v)]
    heads, key_heads = tensors[0].shape[1], tensors[1].shape[1]
    if head_num != heads:
        pitfalls.note("head-count", _CALL, f"head_num is {head_num}, but as {input_layout} there are {heads} heads")
    unused = {
        "attn_mask": attn_mask is not None,
        "is_causal": is_causal and sparse_type != "ada_bsa",
        "sparsity": sparsity > 0 and sparse_type is None,
        "precision": precision != "bf16" and not is_v3,
    }
    if ignored := [*(name for name, is_given in unused.items() if is_given), *kwargs]:
        pitfalls.note("ignored-argument", _CALL, f"with sparse_type={sparse_type!r} it ignores {', '.join(ignored)}")

    if sparse_type is None:
        dense: Tensor = torch.ops.npu.npu_fusion_attention(q, k, v, heads, input_layout, scale=scale)[0]
        return dense
    if sparse_type == "ada_bsa":
        shared = {"input_layout": input_layout, "sparse_size": block_size, "causal": is_causal}
        shared |= {"num_heads": heads, "num_key_value_heads": key_heads}
        choice = {"threshold": cdf_threshold, "row_sparse": 1 - sparsity, "keep_sink": keep_sink}
        estimate = ops.sparse_block_estimate(
            q, k, stride=_STRIDE, scale_value=scale / _STRIDE, keep_recent=keep_recent, **choice, **shared
        )
        sparse: Tensor = ops.ada_block_sparse_attention(q, k, v, *estimate, scale_value=scale, **shared)
        return sparse
    if is_v3:
        options: dict[str, Any] = {"scale": scale, "block_size": block_size, "video_spans": video_spans}
        options |= {"precision": precision, "inner_precise": A5_PRECISION if is_a5_device() else inner_precise}
        return bsa_sparse_attention_v3(
            q, k, v, latent_shape_q, latent_shape_k, txt_len, sparsity, input_layout, **options
        )[0]
    sides = sides_of(tensors, (latent_shape_q, latent_shape_k), txt_len, video_spans, (block_size, block_size))
    return _by_first_item(tensors, sides, scale, sparsity, inner_precise).transpose(1, input_layout.index("N"))
