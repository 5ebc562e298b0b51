from torch import Tensor

from foothill import _core
from foothill._ops import calls
from tensor_cast._ops.library import define


def _lengths(given: Tensor | None, otherwise: list[float]) -> list[float]:
    return otherwise if given is None or given.is_meta else given.flatten().tolist()


def _spans(
    tokens: int, cache: Tensor, table: Tensor | None, seq_lens: Tensor | None, query_lens: Tensor | None
) -> tuple[int, float, float, float]:
    """Sequences, mean queries, mean keys for a query, and all keys. Without values, sequences count as full."""
    count, most = (cache.shape[0], cache.shape[1]) if table is None else (len(table), table.shape[1] * cache.shape[1])
    keys = _lengths(seq_lens, [most] * count)
    queries = _lengths(query_lens, [tokens / len(keys)] * len(keys))
    if len(queries) != len(keys):
        raise ValueError(f"attention: there are {len(keys)} seq_lens, but {len(queries)} query_lens")
    pairs = sum(rows * columns for rows, columns in zip(queries, keys, strict=True))
    return len(keys), sum(queries) / len(keys), pairs / max(1, sum(queries)), sum(keys)


def _attention(
    _out: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    _mask: Tensor | None,
    table: Tensor | None,
    _starts: Tensor | None,
    seq_lens: Tensor | None,
    query_lens: Tensor | None,
) -> _core.Work:
    key_heads, size = key.shape[-2:]
    tokens = query.shape[0] if table is not None or query.dim() == 2 else query.shape[:2].numel()
    count, queries, visible, keys = _spans(tokens, key, table, seq_lens, query_lens)
    cached = keys * key_heads * (size + value.shape[-1]) * key.element_size()
    heads, dtype = query.numel() / (tokens * size), calls.dtype_name(query.dtype)
    return _core.attention_work(count, heads, key_heads, queries, visible, size, value.shape[-1], cached, dtype)


def _latent_attention(
    _out: Tensor,
    query: Tensor,
    cache: Tensor,
    table: Tensor,
    _starts: Tensor | None,
    seq_lens: Tensor | None,
    query_lens: Tensor | None,
    absorbed: Tensor | None,
    *_: object,
) -> _core.Work:
    """All heads read the one latent vector of each token."""
    count, queries, visible, keys = _spans(len(query), cache, table, seq_lens, query_lens)
    size, dtype = cache.shape[-1], calls.dtype_name(query.dtype)
    rank = size if absorbed is None else absorbed.shape[-1]
    cached = keys * size * cache.element_size()
    return _core.attention_work(count, query.shape[1], 1, queries, visible, size, rank, cached, dtype)


_LENGTHS = "Tensor? block_table, Tensor? query_start_loc, Tensor? seq_lens, Tensor? query_lens"

define(
    f"attention(Tensor query, Tensor key, Tensor value, Tensor? attention_mask, {_LENGTHS}) -> Tensor",
    lambda query, *_: query.new_zeros(query.shape),
    _attention,
)
define(
    f"multihead_latent_attention(Tensor q, Tensor kv_cache, {_LENGTHS}, Tensor? W_UK_T, Tensor? W_UV, "
    "Tensor? kv_b_proj, int v_head_dim) -> Tensor",
    lambda query, *others: query.new_zeros(*query.shape[:2], others[-1]),
    _latent_attention,
)
