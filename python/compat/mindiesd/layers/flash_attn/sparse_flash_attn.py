import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from foothill._device import pitfalls
from foothill._diffusion import rain_fusion
from foothill._hooks.dynamo import traced_whole
from foothill._install.environment import skips_values
from foothill._ops.blocks import band_of_blocks
from foothill._ops.mindiesd import ops
from mindiesd._checks import check_choice, check_dims
from mindiesd.layers.flash_attn.sparse_flash_attn_rf_v2 import rain_fusion_attention
from mindiesd.utils import ParametersInvalid
from mindiesd.utils.get_platform import is_a5_device

_CALL = "mindiesd.sparse_attention"
_STRIDE = 8
_A5_PRECISION = 4


def _video(name: str, shape: Sequence[int] | None, text: int, tokens: int) -> rain_fusion.Video:
    if not isinstance(shape, Sequence) or len(shape) != 3 or min(shape) < 1 or text < 0:
        raise ParametersInvalid(f"{name} must be (frames, height, width) and txt_len >= 0, but got {shape} and {text}.")
    if text + math.prod(shape) != tokens:
        raise ParametersInvalid(
            f"txt_len={text} and {name}={list(shape)} make {text + math.prod(shape)} tokens, but there are {tokens}."
        )
    return rain_fusion.Video(text, *shape)


def _rain_fusion(
    tensors: Sequence[Tensor],
    videos: Sequence[rain_fusion.Video],
    scale: float,
    block: int,
    sparsity: float,
    inner_precise: int,
    for_each_item: bool,
) -> Tensor:
    """For [batch, heads, sequence, size]."""
    orders = [rain_fusion.tiled_order(video, tensors[0].device) for video in videos]
    query, key, value = (tensor.index_select(2, orders[index > 0]) for index, tensor in enumerate(tensors))
    items = slice(None if for_each_item else 1)
    marks = rain_fusion.choose_blocks(query[items], key[items], videos, scale, block, sparsity)
    # Without values the choice is still made and priced, but says nothing.
    expected = rain_fusion.expected_counts(marks, videos, block, sparsity) if skips_values() else None
    if for_each_item:
        marks = marks.to(torch.int8) if expected is None else band_of_blocks(expected, marks.shape[3]).expand_as(marks)
        options = {"num_key_value_heads": key.shape[1], "scale_value": scale, "inner_precise": inner_precise}
        output = ops.block_sparse_attention(query, key, value, marks, [block, block], **options)[0]
    else:
        if query.shape[0] > 1 and sparsity > 0:
            pitfalls.note("shared-selection", _CALL, "the batch has more than one item")
        lists, counts = rain_fusion.lists_of(marks[0].transpose(0, 1))
        counts = counts if expected is None else expected[:, None].expand_as(counts)
        output = rain_fusion_attention(
            query, key, value, scale, query.shape[1], "BNSD", lists, counts, [block, block], inner_precise=inner_precise
        )
    return rain_fusion.restore_order(output, orders[0])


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
    latent_shape_q: Sequence[int] | None = None,
    latent_shape_k: Sequence[int] | None = None,
    keep_sink: bool = True,
    keep_recent: bool = True,
    cdf_threshold: float = 1.0,
    sparsity: float = 0.0,
    **kwargs: Any,
) -> Tensor:
    check_dims((4,), q=q, k=k, v=v)
    check_choice(("BNSD", "BSND"), input_layout=input_layout)
    check_choice((None, "rf_v2", "rf_v3", *(() if is_a5_device() else ("ada_bsa",))), sparse_type=sparse_type)
    if not 0 <= sparsity <= 1 or block_size < 1:
        raise ParametersInvalid(f"sparsity must be in [0, 1] and block_size >= 1, but got {sparsity} and {block_size}.")
    scale = q.shape[3] ** -0.5 if scale is None else scale
    tensors = [tensor if input_layout == "BNSD" else tensor.transpose(1, 2) for tensor in (q, k, v)]
    heads, key_heads = tensors[0].shape[1], tensors[1].shape[1]
    if head_num != heads:
        pitfalls.note("head-count", _CALL, f"head_num is {head_num}, but as {input_layout} there are {heads} heads")
    unused = {
        "attn_mask": attn_mask is not None,
        "is_causal": is_causal and sparse_type != "ada_bsa",
        "sparsity": sparsity > 0 and sparse_type is None,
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
    videos = [
        _video("latent_shape_q", latent_shape_q, txt_len, tensors[0].shape[2]),
        _video("latent_shape_k", latent_shape_k or latent_shape_q, txt_len, tensors[1].shape[2]),
    ]
    precision = _A5_PRECISION if is_a5_device() else inner_precise
    for_each_item = sparse_type == "rf_v3" or is_a5_device()
    output = _rain_fusion(tensors, videos, scale, block_size, sparsity, precision, for_each_item)
    return output if input_layout == "BNSD" else output.transpose(1, 2)
