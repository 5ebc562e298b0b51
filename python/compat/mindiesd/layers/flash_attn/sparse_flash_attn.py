import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from foothill._device import pitfalls
from foothill._diffusion import rain_fusion
from foothill._hooks.dynamo import traced_whole
from foothill._install.environment import skips_values
from foothill._ops.blocks import band_of_blocks
from foothill._ops.mindiesd import ops
from mindiesd import _quantised
from mindiesd._checks import check_choice, check_dims
from mindiesd.layers.flash_attn.sparse_flash_attn_rf_v2 import rain_fusion_attention
from mindiesd.utils import ParametersInvalid
from mindiesd.utils.get_platform import is_a5_device

_CALL = "mindiesd.sparse_attention"
_STRIDE = 8


def _after_text(
    name: str, shape: Sequence[int] | None, text: int, tensor: Tensor, block: int
) -> rain_fusion.Arrangement:
    tokens = tensor.shape[2]
    if not isinstance(shape, Sequence) or len(shape) != 3 or min(shape) < 1 or text < 0:
        raise ParametersInvalid(f"{name} must be (frames, height, width) and txt_len >= 0, but got {shape} and {text}.")
    if text + math.prod(shape) != tokens:
        raise ParametersInvalid(
            f"txt_len={text} and {name}={list(shape)} make {text + math.prod(shape)} tokens, but there are {tokens}."
        )
    return rain_fusion.after_text(rain_fusion.Clip(text, *shape), block, tensor.device)


def _among_text(spans: Sequence[Mapping[str, Any]], tensors: Sequence[Tensor], block: int) -> rain_fusion.Arrangement:
    tokens = tensors[0].shape[2]
    try:
        clips = [rain_fusion.Clip(int(span["start"]), *map(int, span["latent_shape"])) for span in spans]
    except (KeyError, TypeError, ValueError):
        clips = []
    edges = [0, *(edge for clip in clips for edge in (clip.start, clip.stop)), tokens]
    if not clips or any(min(clip[1:]) < 1 for clip in clips) or edges != sorted(edges) or tensors[1].shape[2] != tokens:
        raise ParametersInvalid(
            'video_spans must be a list of {"start": token, "latent_shape": [frames, height, width]}, in order, '
            f"apart, and within the {tokens} tokens that q, k and v each have, but is {spans}."
        )
    if arrangement := rain_fusion.among_text(clips, tokens, block, tensors[0].device):
        return arrangement
    raise ParametersInvalid("Too few tokens lie outside video_spans to begin each at a block; use dense attention.")


def _attend(
    tensors: Sequence[Tensor],
    sides: Sequence[rain_fusion.Arrangement],
    scale: float,
    sparsity: float,
    inner_precise: int,
    precision: str | None,
) -> Tensor:
    """For [batch, heads, sequence, size]. Only rf_v3, which chooses for each item of the batch, has a `precision`."""
    query, key, value = (tensor.index_select(2, sides[index > 0].order) for index, tensor in enumerate(tensors))
    items, block = slice(None if precision else 1), sides[0].block
    marks = rain_fusion.choose_blocks(query[items], key[items], sides, scale, sparsity)
    # Without values the choice is still made and priced, but says nothing.
    expected = rain_fusion.expected_counts(marks, sides, sparsity) if skips_values() else None
    if precision:
        marks = marks.to(torch.int8) if expected is None else band_of_blocks(expected, marks.shape[3]).expand_as(marks)
        if precision == "fp8":
            rotation = _quantised.hadamard(query.shape[3]).to(query)
            output = _quantised.fp8_attention([query @ rotation, key @ rotation, value], marks, scale, block)
        elif precision == "mix":
            output = _quantised.mixed_attention([query, key, value], marks, scale, block)
        else:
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
    return rain_fusion.restore_order(output, sides[0].order)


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
    video_spans: Sequence[Mapping[str, Any]] | None = None,
    keep_sink: bool = True,
    keep_recent: bool = True,
    cdf_threshold: float = 1.0,
    sparsity: float = 0.0,
    precision: str = "bf16",
    **kwargs: Any,
) -> Tensor:
    check_dims((4,), q=q, k=k, v=v)
    check_choice(("BNSD", "BSND"), input_layout=input_layout)
    check_choice((None, "rf_v2", "rf_v3", *(() if is_a5_device() else ("ada_bsa",))), sparse_type=sparse_type)
    if not 0 <= sparsity <= 1 or block_size < 1:
        raise ParametersInvalid(f"sparsity must be in [0, 1] and block_size >= 1, but got {sparsity} and {block_size}.")
    is_rain = sparse_type in ("rf_v2", "rf_v3")
    is_v3 = is_rain and (sparse_type == "rf_v3" or is_a5_device())
    if video_spans is not None and (not is_rain or txt_len or latent_shape_q or latent_shape_k):
        raise ParametersInvalid("video_spans needs rf_v2 or rf_v3, and takes the place of txt_len and latent_shape_*.")
    if is_v3 and precision not in ("bf16", "mix", *(() if video_spans else ("fp8",))):
        raise ValueError(f"precision must be 'bf16', 'mix' or, without video_spans, 'fp8', but is {precision!r}.")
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
    if video_spans is not None:
        sides = [_among_text(video_spans, tensors, block_size)] * 2
    else:
        key_block = _quantised.KEY_BLOCK if is_v3 and precision == "fp8" else block_size
        sides = [
            _after_text("latent_shape_q", latent_shape_q, txt_len, tensors[0], block_size),
            _after_text("latent_shape_k", latent_shape_k or latent_shape_q, txt_len, tensors[1], key_block),
        ]
    inner_precise = _quantised.A5_PRECISION if is_a5_device() else inner_precise
    output = _attend(tensors, sides, scale, sparsity, inner_precise, precision if is_v3 else None)
    return output if input_layout == "BNSD" else output.transpose(1, 2)
