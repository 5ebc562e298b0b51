"""The three block-sparse attention operators, and the estimate that feeds one of them."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from foothill._device import backend
from foothill._install.environment import skips_values
from foothill._ops import blocks
from foothill._ops.attention import Span, as_heads, batch_spans, count_heads, packed_spans
from foothill._ops.blocks import count_blocks
from foothill._ops.emitted import mindiesd
from foothill._ops.mindiesd import platforms
from foothill._ops.mindiesd.common import HALVES, dequantised, note_heads, require_alike
from foothill._ops.registry import has_values, require, unbuilt

NO_LIMIT = 214748647  # the vendor's default, a digit short of the largest int32
_PACKED = ("TND", "BNSD")
_BATCHED = ("BNSD", "BSND", "BSH")
_MASK_ALIGNMENT = 32
_KEY_BLOCK = 128

Lengths = Sequence[int] | None


def _views(tensors: Sequence[Tensor], layout: str, layouts: Sequence[str], heads: int = 1) -> list[Tensor]:
    """Query, key and value as [batch, heads, sequence, size]. Only BSH needs to be told the query's heads."""
    require(layout in layouts, "the layout must be one of {}, but is {!r}", layouts, layout)
    query = as_heads(tensors[0], layout, heads if layout == "BSH" else count_heads(tensors[0], layout, 1), "query")
    key, value = (as_heads(each, layout, count_heads(each, layout, query.shape[3]), "key") for each in tensors[1:])
    require_alike(query, key, value)
    return [query, key, value]


def _spans(view: Tensor, layout: str, lengths: Lengths, name: str) -> list[Span]:
    batch, _, rows, _ = view.shape
    if layout != "TND":
        return batch_spans(lengths, batch, rows, name)
    lengths = lengths or [rows]
    # Lengths are those of each sequence. Running totals cannot be taken for them, so they are understood too.
    are_totals = sum(lengths) > rows and lengths[-1] == rows
    return packed_spans(lengths if are_totals else [sum(lengths[: end + 1]) for end in range(len(lengths))], name)


def _both_spans(views: Sequence[Tensor], layout: str, queries: Lengths, keys: Lengths) -> tuple[list[Span], list[Span]]:
    return _spans(views[0], layout, queries, "the query lengths"), _spans(views[1], layout, keys, "the key lengths")


def _block_shape(shape: Sequence[int]) -> None:
    require(len(shape) == 2 and min(shape) > 0, "a block is [query rows, key rows], but is {}", shape)


def _blocks_of(spans: list[Span], size: int) -> list[int]:
    return [count_blocks(rows, size) for _, rows in spans]


@mindiesd.operator(
    "rainfusionattention(Tensor query, Tensor key, Tensor value, Tensor select_idx, "
    "Tensor select_num_idx, SymInt[] blockshape, "
    "Tensor? attn_mask=None, SymInt[]? actual_seq_qlen=None, SymInt[]? actual_seq_kvlen=None, "
    "Tensor? block_table=None, str q_input_layout='TND', str kv_input_layout='TND', int head_num=1, int mask_type=0, "
    "float scale=1.0, int inner_precise=1, int block_size=0) -> (Tensor, Tensor)"
)
def rainfusionattention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    select_idx: Tensor,
    select_num_idx: Tensor,
    blockshape: Sequence[int],
    attn_mask: Tensor | None,
    actual_seq_qlen: Sequence[int] | None,
    actual_seq_kvlen: Sequence[int] | None,
    block_table: Tensor | None,
    q_input_layout: str,
    kv_input_layout: str,
    head_num: int,
    mask_type: int,
    scale: float,
    inner_precise: int,
    block_size: int,
) -> tuple[Tensor, Tensor]:
    unbuilt(attn_mask=attn_mask is not None, block_table=block_table is not None, mask_type=mask_type)
    layout = q_input_layout
    require(layout == kv_input_layout, "the layouts must be equal, but are {} and {}", layout, kv_input_layout)
    views = _views((query, key, value), layout, _PACKED)
    heads = views[0].shape[1]
    _block_shape(blockshape)
    require(
        select_idx.dim() == 3 and select_idx.shape[:2] == select_num_idx.shape and select_idx.shape[1] == heads,
        "select_idx must be [query blocks, {} heads, key blocks] and select_num_idx its first two, but have {} and {}",
        heads,
        select_idx.shape,
        select_num_idx.shape,
    )
    output, lse = query.new_empty(query.shape), query.new_empty(query.shape[:3])
    if not has_values(query):
        return output, lse

    note_heads("rainfusionattention", "head_num", head_num, heads)
    spans = _both_spans(views, layout, actual_seq_qlen, actual_seq_kvlen)
    rows = _blocks_of(spans[0], blockshape[0])
    columns = max(_blocks_of(spans[1], blockshape[1]))
    if skips_values():
        marks = blocks.assumed_selection(select_num_idx, columns)
    else:
        marks = blocks.selection_of_lists(select_idx, select_num_idx, columns)
    require(len(marks) >= max(rows), "select_idx has {} query blocks, but the query has {}", len(marks), max(rows))
    # The sequences have their rows one after another, or else all share the same.
    each = pad_sequence(list(marks.split(rows)), batch_first=True) if len(marks) == sum(rows) else marks[None]
    tensors = [*views, as_heads(output, layout, heads, "the output")]
    row_max, row_sum = blocks.attend(tensors, spans, scale, False, each.transpose(1, 2).contiguous(), blockshape)
    log_sum = row_sum.log_().add_(row_max)
    return output, lse.copy_(log_sum[0].T[..., None] if layout == "TND" else log_sum)


@mindiesd.operator(
    "block_sparse_attention(Tensor query, Tensor key, Tensor value, "
    "Tensor? block_sparse_mask=None, SymInt[] block_shape=[128, 128], str q_input_layout='BNSD', "
    "str kv_input_layout='BNSD', int num_key_value_heads=1, float scale_value=1.0, "
    "int inner_precise=0, SymInt[]? actual_seq_lengths=None, SymInt[]? actual_seq_lengths_kv=None, "
    "int softmax_lse_flag=0, Tensor? q_dequant_scale=None, Tensor? k_dequant_scale=None, "
    "Tensor? v_dequant_scale=None) -> (Tensor, Tensor)"
)
def block_sparse_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    block_sparse_mask: Tensor | None,
    block_shape: Sequence[int],
    q_input_layout: str,
    kv_input_layout: str,
    num_key_value_heads: int,
    scale_value: float,
    inner_precise: int,
    actual_seq_lengths: Sequence[int] | None,
    actual_seq_lengths_kv: Sequence[int] | None,
    softmax_lse_flag: int,
    q_dequant_scale: Tensor | None,
    k_dequant_scale: Tensor | None,
    v_dequant_scale: Tensor | None,
) -> tuple[Tensor, Tensor]:
    layout = q_input_layout
    _block_shape(block_shape)
    if q_dequant_scale is not None:
        require(layout == "BNSD", "quantised inputs must be BNSD, but are {}", layout)
        query = dequantised(query, q_dequant_scale, block_shape[0])
        key = dequantised(key, k_dequant_scale, block_shape[1])
        value = dequantised(value, v_dequant_scale, block_shape[1])
    require(layout == kv_input_layout, "the layouts must be equal, but are {} and {}", layout, kv_input_layout)
    views = _views((query, key, value), layout, _PACKED)
    require(block_shape[1] % _KEY_BLOCK == 0, "a key block must be a multiple of 128 rows, but is {}", block_shape[1])
    require(
        layout != "TND" or (actual_seq_lengths and actual_seq_lengths_kv),
        "TND needs actual_seq_lengths and actual_seq_lengths_kv",
    )
    require(
        inner_precise == 4 or platforms.CURRENT != "A5", "A5 chips need inner_precise=4, but it is {}", inner_precise
    )
    output, lse = query.new_empty(query.shape), query.new_zeros((*query.shape[:-1], 1), dtype=torch.float32)
    if not has_values(query):
        return output, lse

    note_heads("block_sparse_attention", "num_key_value_heads", num_key_value_heads, views[1].shape[1])
    spans = _both_spans(views, layout, actual_seq_lengths, actual_seq_lengths_kv)
    target, statistics = (as_heads(each, layout, views[0].shape[1], "the output") for each in (output, lse))
    marks = block_sparse_mask if block_sparse_mask is not None and backend.is_known(block_sparse_mask) else None
    row_max, row_sum = blocks.attend([*views, target], spans, scale_value, False, marks, block_shape)
    if softmax_lse_flag:
        statistics[..., 0] = row_sum.log_().add_(row_max)
    return output, lse


@mindiesd.operator(
    "sparse_block_estimate(Tensor query, "
    "Tensor key, SymInt[]? actual_seq_lengths=None, SymInt[]? actual_seq_lengths_kv=None, str input_layout='BNSD', "
    "int stride=8, int sparse_size=128, int num_heads=1, int num_key_value_heads=1, float scale_value=1.0, "
    "float threshold=1.0, bool causal=True, bool keep_sink=True, bool keep_recent=True, "
    "float row_sparse=1.0) -> (Tensor, Tensor)"
)
def sparse_block_estimate(
    query: Tensor,
    key: Tensor,
    actual_seq_lengths: Sequence[int] | None,
    actual_seq_lengths_kv: Sequence[int] | None,
    input_layout: str,
    stride: int,
    sparse_size: int,
    num_heads: int,
    num_key_value_heads: int,
    scale_value: float,
    threshold: float,
    causal: bool,
    keep_sink: bool,
    keep_recent: bool,
    row_sparse: float,
) -> tuple[Tensor, Tensor]:
    views = _views((query, key, key), input_layout, _BATCHED, num_heads)
    require(query.dtype in HALVES, "query must be float16 or bfloat16, but is {}", query.dtype)
    require(
        0 < stride <= sparse_size and sparse_size % stride == 0,
        "sparse_size must be a multiple of stride, but they are {} and {}",
        sparse_size,
        stride,
    )
    (batch, heads, rows, _), (_, key_heads, columns, _) = views[0].shape, views[1].shape
    require(heads % key_heads == 0, "the {} query heads are no multiple of the {} key heads", heads, key_heads)
    width = count_blocks(count_blocks(columns, sparse_size), _MASK_ALIGNMENT) * _MASK_ALIGNMENT
    mask = query.new_zeros((batch, heads, count_blocks(rows, sparse_size), width), dtype=torch.int8)
    counts = mask.new_zeros(mask.shape[:3], dtype=torch.int32)
    if has_values(query):
        note_heads("sparse_block_estimate", "num_heads", num_heads, heads)
        note_heads("sparse_block_estimate", "num_key_value_heads", num_key_value_heads, key_heads)
        spans = _both_spans(views, input_layout, actual_seq_lengths, actual_seq_lengths_kv)
        for item, ((_, rows), (_, columns)) in enumerate(zip(*spans, strict=True)):
            for head in range(heads if rows and columns else 0):
                pair = views[0][item, head, :rows], views[1][item, head * key_heads // heads, :columns]
                scores = blocks.block_scores(*pair, stride, sparse_size, scale_value, causal)
                if head == 0 or not skips_values():  # without values, all heads choose alike
                    chosen = blocks.choose_blocks(scores, threshold, row_sparse, causal, keep_sink, keep_recent)
                    count = chosen.sum(-1)
                mask[item, head, : chosen.shape[0], : chosen.shape[1]] = chosen
                counts[item, head, : chosen.shape[0]] = count
    return mask, counts


@mindiesd.operator(
    "ada_block_sparse_attention(Tensor query, Tensor key, Tensor value, Tensor sparse_mask, "
    "Tensor sparse_count_table, str input_layout='BNSD', int sparse_size=128, int num_heads=1, "
    "int num_key_value_heads=1, float scale_value=1.0, bool causal=True, int inner_precise=1, "
    "int pre_tokens=214748647, "
    "int next_tokens=0, SymInt[]? actual_seq_lengths=None, SymInt[]? actual_seq_lengths_kv=None) -> Tensor"
)
def ada_block_sparse_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    sparse_mask: Tensor,
    sparse_count_table: Tensor,
    input_layout: str,
    sparse_size: int,
    num_heads: int,
    num_key_value_heads: int,
    scale_value: float,
    causal: bool,
    inner_precise: int,
    pre_tokens: int,
    next_tokens: int,
    actual_seq_lengths: Sequence[int] | None,
    actual_seq_lengths_kv: Sequence[int] | None,
) -> Tensor:
    views = _views((query, key, value), input_layout, _BATCHED, num_heads)
    _block_shape([sparse_size] * 2)
    require(
        sparse_mask.dim() == 4 and sparse_count_table.shape == sparse_mask.shape[:3],
        "sparse_mask must be [batch, heads, query blocks, key blocks] and the counts its first three, not {} and {}",
        sparse_mask.shape,
        sparse_count_table.shape,
    )
    output = query.new_empty(query.shape)
    if has_values(query):
        _, heads, rows, _ = views[0].shape
        unbuilt(pre_tokens=pre_tokens < rows, next_tokens=0 < next_tokens < views[1].shape[2])
        note_heads("ada_block_sparse_attention", "num_heads", num_heads, heads)
        note_heads("ada_block_sparse_attention", "num_key_value_heads", num_key_value_heads, views[1].shape[1])
        spans = _both_spans(views, input_layout, actual_seq_lengths, actual_seq_lengths_kv)
        columns = count_blocks(views[1].shape[2], sparse_size)
        marks = blocks.assumed_selection(sparse_count_table, columns) if skips_values() else sparse_mask[..., :columns]
        target = as_heads(output, input_layout, heads, "the output")
        blocks.attend([*views, target], spans, scale_value, causal, marks, [sparse_size] * 2)
    return output
