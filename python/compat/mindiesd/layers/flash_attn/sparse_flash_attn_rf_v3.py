"""RainFusion with a choice of blocks for each item of the batch, in bf16 or on the 950 in 8 bits."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from foothill._diffusion import rain_fusion
from foothill._install.environment import skips_values
from foothill._ops.blocks import band_of_blocks, count_blocks
from foothill._ops.mindiesd import ops
from foothill._ops.mindiesd.quantised import FP8_BLOCKS, INT8_BLOCK
from mindiesd._quantised import fa_block_quant_preprocess, hadamard
from mindiesd.layers._custom_ops import A5_PRECISION
from mindiesd.layers.flash_attn._arrangement import Shape, Spans, in_order, sides_of

npu: Any = torch.ops.npu


def _mixed(query: Tensor, key: Tensor, value: Tensor, **options: Any) -> Any:
    """Queries and keys in int8, and values in fp8."""
    for name, x in (("query", query), ("key", key)):
        padded = functional.pad(x, (0, 0, 0, -x.shape[2] % INT8_BLOCK))
        values, options[f"{name}_scale"] = npu.npu_dynamic_quant(padded.unflatten(2, (-1, INT8_BLOCK)).flatten(3))
        options[name] = values.view_as(padded)[:, :, : x.shape[2]]
    values, options["value_scale"] = npu.npu_dynamic_quant(value.mT, dst_type=torch.float8_e4m3fn)
    return ops.eagle_quant_block_sparse_attention(value=values.mT, **options)[0]


def _in_fp8(tensors: Sequence[Tensor], **options: Any) -> Any:
    rows, columns = options["block_shape"]
    values, scales = zip(*map(fa_block_quant_preprocess, tensors, (rows, columns, columns)), strict=True)
    options |= {f"{name}_dequant_scale": scale for name, scale in zip("qkv", scales, strict=True)}
    return ops.block_sparse_attention(*values, **options)[0]


def _for_key_blocks(marks: Tensor, keys: int, block: Sequence[int]) -> Tensor:
    """Of marks that may have been made for square blocks."""
    if marks.shape[3] == count_blocks(keys, block[1]):
        return marks
    ratio, rest = divmod(block[1], block[0])
    if rest:
        raise ValueError(f"To reuse cached_mask, block_size_kv={block[1]} must be a multiple of block_size={block[0]}.")
    grouped: Tensor = functional.pad(marks, (0, -marks.shape[3] % ratio)).unflatten(3, (-1, ratio))
    return grouped.any(4).to(marks.dtype)


def bsa_sparse_attention_v3(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    latent_shape_q: Shape,
    latent_shape_k: Shape = None,
    txt_len: int = 0,
    sparsity: float = 0.5,
    input_layout: str = "BSND",
    head_num: int | None = None,
    num_key_value_heads: int | None = None,
    scale: float | None = None,
    inner_precise: int = A5_PRECISION,
    cached_mask: Tensor | None = None,
    protect_first_frame: bool = True,
    q_rot: Tensor | None = None,
    k_rot: Tensor | None = None,
    block_size: int = 128,
    block_size_kv: int | None = None,
    video_spans: Spans = None,
    precision: str = "bf16",
) -> tuple[Tensor, Tensor]:
    """The result, and the marks of the blocks, which a later step may pass as `cached_mask`."""
    block = [block_size, (block_size_kv or FP8_BLOCKS["key"]) if precision == "fp8" else block_size]
    if precision not in ("bf16", "mix", "fp8") or (video_spans is not None and block[0] != block[1]):
        raise ValueError(f"precision must be 'bf16', 'mix' or, without video_spans, 'fp8', but is {precision!r}.")
    axis, scale = input_layout.index("N"), q.shape[3] ** -0.5 if scale is None else scale
    tensors = [tensor.transpose(1, axis) for tensor in (q, k, v)]
    sides = sides_of(tensors, (latent_shape_q, latent_shape_k), txt_len, video_spans, block)
    if not protect_first_frame and video_spans is None:
        sides = [side._replace(forced=side.forced[1:]) for side in sides]
    query, key, value = in_order(tensors, sides)
    if cached_mask is not None:
        marks = _for_key_blocks(cached_mask, key.shape[2], block)
    else:
        marks = rain_fusion.choose_blocks(query, key, sides, scale, sparsity).to(torch.int8)
        if skips_values():  # the choice is still made and priced, but says nothing
            marks = band_of_blocks(rain_fusion.expected_counts(marks, sides, sparsity), marks.shape[3]).expand_as(marks)

    options = {"block_sparse_mask": marks, "block_shape": block, "scale_value": scale, "inner_precise": inner_precise}
    options["num_key_value_heads"] = num_key_value_heads or head_num or key.shape[1]
    if precision == "fp8":
        if q_rot is None or k_rot is None:
            q_rot = k_rot = hadamard(query.shape[3]).to(query)
        output = _in_fp8([query @ q_rot, key @ k_rot, value], **options)
    elif precision == "mix":
        output = _mixed(query, key, value, **options)
    else:
        output = ops.block_sparse_attention(query, key, value, **options)[0]
    return rain_fusion.restore_order(output, sides[0].order).transpose(1, axis), marks
