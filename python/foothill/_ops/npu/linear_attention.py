"""The gated delta rule. For each token: S = exp(g) S; S += beta (v - S k) k'; the output is S q."""

import itertools

import torch
from torch import Tensor

from foothill._ops.npu.namespace import operator
from foothill._ops.registry import has_values, require

_CHUNK = 64


def _advance(state: Tensor, query: Tensor, key: Tensor, value: Tensor, beta: Tensor, g: Tensor) -> Tensor:
    """Over some tokens at once, with the heads first. Changes the state, and gives the outputs."""
    logs = g.cumsum(1)
    decays, from_start, to_end = (logs - logs.mT).tril().exp().tril(), logs.exp(), (logs[:, -1:] - logs).exp()
    # What each token adds depends on what those before it added.
    wanted = beta * (value - from_start * (key @ state.mT))
    added = torch.linalg.solve_triangular(beta * (key @ key.mT) * decays, wanted, upper=False, unitriangular=True)
    output: Tensor = from_start * (query @ state.mT) + (query @ key.mT * decays) @ added
    state.mul_(from_start[:, -1:]).baddbmm_(added.mT, key * to_end)
    return output


@operator(
    "npu_chunk_gated_delta_rule(Tensor query, Tensor key, Tensor value, *, Tensor? beta=None, "
    "Tensor? initial_state=None, Tensor? actual_seq_lengths=None, float? scale=None, Tensor? g=None) "
    "-> (Tensor, Tensor)"
)
def npu_chunk_gated_delta_rule(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    beta: Tensor,
    initial_state: Tensor,
    actual_seq_lengths: Tensor,
    scale: float | None,
    g: Tensor | None,
) -> tuple[Tensor, Tensor]:
    given = (beta, initial_state, actual_seq_lengths, scale)
    require(all(each is not None for each in given), "beta, initial_state, actual_seq_lengths and scale are needed")
    require(query.dim() == value.dim() == 3, "query and value must be [tokens, heads, size]")
    (tokens, key_heads, key_size), (_, heads, size) = query.shape, value.shape
    require(heads % key_heads == 0, "value's {} heads are no multiple of query's {}", heads, key_heads)
    for name, tensor, shape in (
        ("key", key, query.shape),
        ("value", value, (tokens, heads, size)),
        ("beta", beta, (tokens, heads)),
        ("g", beta if g is None else g, (tokens, heads)),
        ("initial_state", initial_state, (actual_seq_lengths.numel(), heads, size, key_size)),
    ):
        require(tensor.shape == shape, "{} has the shape {}, and not {}", name, tensor.shape, shape)
    if not has_values(query):
        return value.new_empty(value.shape), initial_state.new_empty(initial_state.shape)

    lengths = actual_seq_lengths.flatten()
    require((lengths >= 0).all() & (lengths.sum() == tokens), "actual_seq_lengths must add up to {} tokens", tokens)
    query, key = (each.float().repeat_interleave(heads // key_heads, 1) for each in (query.float() * (scale or 0), key))
    inputs = query, key, value.float(), beta.float()[..., None], (beta * 0 if g is None else g).float()[..., None]
    output, states = value.new_zeros(value.shape), initial_state.float().contiguous().clone()
    for state, (start, end) in zip(states, itertools.pairwise([0, *lengths.cumsum(0).tolist()]), strict=True):
        for first in range(start, end, _CHUNK):
            rows = slice(first, min(first + _CHUNK, end))
            output[rows] = _advance(state, *(each[rows].transpose(0, 1) for each in inputs)).transpose(0, 1)
    return output, states.to(initial_state.dtype)
