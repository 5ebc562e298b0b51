"""What the forms of training attention compute. A call has the arguments of npu_fusion_attention_v2 or its gradient."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from foothill._ops.attention import Attention, Span, as_heads, batch_spans, count_heads, packed_spans
from foothill._ops.npu.dropout_masks import drawn_bits, seed_of, unpacked_bits
from foothill._ops.registry import has_values, require, unbuilt

_LAYOUTS = ("BSH", "SBH", "BSND", "BNSD", "TND")
_REPEATS = 8  # the device pads each softmax statistic to 32 bytes
_COMPRESSED_ROWS = 1024  # of a long ALiBi bias, only so many last rows may be given
# Modes 5 and 6 have a prefix that every query sees. In 7 and 8 one sequence is a part of a longer one.
_PLAIN_MODES = {5: 1, 6: 1, 7: 3, 8: 2}


def stored_by_head(statistic: Tensor, spans: Sequence[Span], undo: bool = False) -> Tensor:
    """Keeps the shape [tokens, heads, ...], but stores each sequence's part as [heads, length, ...]."""
    result = statistic.clone(memory_format=torch.contiguous_format)
    for first, rows in spans:
        part = statistic[first : first + rows]
        if undo:
            part = part.reshape(part.shape[1], rows, *part.shape[2:])
        result[first : first + rows] = part.transpose(0, 1).reshape(rows, *statistic.shape[1:])
    return result


def _arranged(call: Any) -> Attention:
    layout = call.layout
    require(layout in _LAYOUTS, "input_layout must be one of {}, but is {!r}", _LAYOUTS, layout)
    require(0 < call.keep_prob <= 1, "keep_prob must be in (0, 1], but is {}", call.keep_prob)
    require(call.pse_type in range(4), "pse_type must be 0 to 3, but is {}", call.pse_type)
    require(
        call.softmax_layout == "" or call.softmax_layout == layout == "TND",
        "softmax_layout may only be 'TND', with that input_layout, but is {!r}",
        call.softmax_layout,
    )
    refused = (5,) if layout == "TND" else (7, 8)
    require(call.sparse_mode not in refused, "the layout {} has no sparse_mode {}", layout, call.sparse_mode)
    require((call.query_rope is None) == (call.key_rope is None), "query_rope and key_rope go together")
    query = as_heads(call.query, layout, call.head_num, "query")
    key_heads = count_heads(call.key, layout, query.shape[3])
    key, value = as_heads(call.key, layout, key_heads, "key"), as_heads(call.value, layout, key_heads, "value")
    require(key.shape[0] == query.shape[0], "query and key have batches of {} and {}", query.shape[0], key.shape[0])
    if call.query_rope is not None:
        query = torch.cat([query, as_heads(call.query_rope, layout, call.head_num, "query_rope")], 3)
        key = torch.cat([key, as_heads(call.key_rope, layout, key_heads, "key_rope")], 3)
    mode, band = _PLAIN_MODES.get(call.sparse_mode, call.sparse_mode), (call.pre_tokens, call.next_tokens)
    attention = Attention(call.op, query, key, value, call.scale, call.atten_mask, mode, band)
    attention.sink, attention.mask_may_be_larger = call.sink, layout == "TND"
    return attention


def _set_lengths(attention: Attention, call: Any) -> None:
    if call.layout != "TND":
        unbuilt(actual_seq_qlen=call.actual_seq_qlen, actual_seq_kvlen=call.actual_seq_kvlen)
        batch, _, rows, _ = attention.query.shape
        attention.queries = batch_spans(None, batch, rows, "")
        attention.keys = batch_spans(None, batch, attention.key.shape[2], "")
        return
    queries, keys = list(call.actual_seq_qlen or ()), list(call.actual_seq_kvlen or ())
    while len(queries) == len(keys) > 1 and queries[-1] == keys[-1] == 0:  # these sequences are skipped
        del queries[-1], keys[-1]
    attention.queries, attention.keys = packed_spans(queries, "actual_seq_qlen"), packed_spans(keys, "actual_seq_kvlen")


def _distances(attention: Attention) -> Tensor:
    """[queries, keys]: how far each key is after each query."""
    rows, columns = attention.longest()
    return torch.arange(columns) - torch.arange(rows)[:, None]


def _set_mask(attention: Attention, call: Any) -> None:
    if call.sparse_mode in (7, 8):
        filled = [index for index, (_, rows) in enumerate(attention.queries) if rows] or [0]
        attention.banded = filled[-1 if call.sparse_mode == 7 else 0]
    elif call.sparse_mode == 6 and call.atten_mask is not None:
        count = len(attention.queries)
        require(len(call.prefix or ()) == count, "prefix must have a length for each of the {} sequences", count)
        surplus = [keys - rows for (_, rows), (_, keys) in zip(attention.queries, attention.keys, strict=True)]
        distances = _distances(attention)
        is_later = distances > torch.tensor(surplus).view(-1, 1, 1, 1)
        attention.mask = is_later & (distances[0] >= torch.tensor(call.prefix).view(-1, 1, 1, 1))


def _set_bias(attention: Attention, call: Any) -> None:
    pse = call.pse
    if pse is not None and call.pse_type >= 2:  # it holds ALiBi's slopes
        shift = (call.kv_start_idx or [0])[0] - (call.q_start_idx or [0])[0]
        distances = (_distances(attention) + shift).abs().float()
        pse = -pse.reshape(-1, call.head_num, 1, 1) * (distances.sqrt() if call.pse_type == 3 else distances)
    elif pse is not None:
        unbuilt(pse=call.layout == "TND" or pse.shape[-2] == _COMPRESSED_ROWS < attention.query.shape[2])
    attention.bias, attention.bias_scale = pse, call.scale if call.pse_type == 1 else 1.0


def _set_dropout(attention: Attention, call: Any) -> int:
    """Returns the length of the mask, which has each sequence's [heads, queries, keys] in turn."""
    if call.keep_prob == 1:
        return 0
    shapes = [
        torch.Size((call.head_num, rows, keys))
        for (_, rows), (_, keys) in zip(attention.queries, attention.keys, strict=False)
    ]
    sizes = [shape.numel() for shape in shapes]
    if call.dropout_mask is None:
        bits = drawn_bits(sum(sizes), call.keep_prob, seed_of(call.seed, call.offset))
    else:
        bits = unpacked_bits(call.dropout_mask)
        require(len(bits) >= sum(sizes), "dropout_mask has {} bits for {} scores", len(bits), sum(sizes))
    kept = bits.new_empty((len(shapes), call.head_num, *attention.longest()))
    for own, part, shape in zip(kept, bits[: sum(sizes)].split(sizes), shapes, strict=True):
        own[:, : shape[1], : shape[2]] = part.view(shape)
    attention.kept, attention.kept_scale = kept, 1 / call.keep_prob
    return sum(sizes)


def _prepare(attention: Attention, call: Any) -> int:
    for step in (_set_lengths, _set_mask, _set_bias):
        step(attention, call)
    return _set_dropout(attention, call)


def _as_returned(statistic: Tensor, attention: Attention, call: Any) -> Tensor:
    if call.layout == "TND":
        statistic = statistic[0].T if call.softmax_layout else stored_by_head(statistic[0].T, attention.queries)
    return torch.stack([statistic] * _REPEATS, -1).contiguous()


def _as_computed(statistic: Tensor, attention: Attention, call: Any) -> Tensor:
    first = statistic[..., 0]
    if call.layout != "TND":
        return first
    return (first if call.softmax_layout else stored_by_head(first, attention.queries, undo=True)).T[None]


def empty_results(call: Any) -> tuple[Tensor, Tensor, Tensor]:
    attention = _arranged(call)
    output = attention.empty_result(call.layout)[0]
    batch, heads, rows, _ = attention.query.shape
    shape = (rows, heads, _REPEATS) if call.layout == "TND" else (batch, heads, rows, _REPEATS)
    return output, output.new_empty(shape, dtype=torch.float32), output.new_empty(shape, dtype=torch.float32)


def forward(call: Any) -> tuple[Tensor, Tensor, Tensor, int]:
    """The output, the softmax's maximum and sum, and the length of dropout's mask."""
    if not has_values(call.query):
        return *empty_results(call), 0
    attention = _arranged(call)
    mask_length = _prepare(attention, call)
    output, row_max, row_sum = attention.forward(call.layout)
    return output, _as_returned(row_max, attention, call), _as_returned(row_sum, attention, call), mask_length


def empty_gradients(call: Any) -> dict[str, Tensor]:
    """An absent argument has an empty one."""
    names = ("query", "key", "value", "pse", "query_rope", "key_rope", "sink")
    absent = {"sink": torch.float32}
    return {
        name: call.query.new_empty(0, dtype=absent.get(name)) if own is None else own.new_empty(own.shape)
        for name, own in ((name, getattr(call, name)) for name in names)
    }


def backward(call: Any) -> dict[str, Tensor]:
    saved = call.softmax_max, call.softmax_sum, call.attention_in
    require(
        all(each is not None for each in saved),
        "softmax_max, softmax_sum and attention_in must be those of the forward call",
    )
    attention, found = _arranged(call), empty_gradients(call)
    if not has_values(call.query):
        return found
    _prepare(attention, call)
    row_max, row_sum = (_as_computed(each, attention, call) for each in saved[:2])
    output, upstream = (
        as_heads(each, call.layout, call.head_num, "dy") for each in (call.attention_in.contiguous(), call.dy)
    )
    inputs = {"query": attention.query, "key": attention.key, "value": attention.value}
    targets = [each.new_zeros(each.shape) for each in inputs.values()]
    has_bias = call.pse is not None and call.pse_type < 2
    scores = [row_max.new_zeros((*row_max.shape, attention.key.shape[2]))] if has_bias else []
    attention.run(output, row_max, row_sum, upstream, *targets, *scores)
    for name, target in zip(inputs, targets, strict=True):
        own = as_heads(found[name], call.layout, target.shape[1], name)
        own.copy_(target[..., : own.shape[3]])
        if own.shape != target.shape:
            as_heads(found[f"{name}_rope"], call.layout, target.shape[1], name).copy_(target[..., own.shape[3] :])
    found["pse"].zero_()
    if has_bias:
        target = attention.per_sequence(found["pse"])
        target.copy_(scores[0].sum_to_size(target.shape) * attention.bias_scale)
    if call.sink is not None:
        weights = (call.sink[:, None] - row_max).exp() / row_sum
        found["sink"].copy_(-(weights * (output.float() * upstream).sum(3)).sum((0, 2)))
    return found
