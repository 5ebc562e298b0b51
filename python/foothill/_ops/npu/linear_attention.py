"""The gated delta rule. For each token: S = exp(g) S; S += beta (v - S k) k'; the output is S q."""

import itertools

import torch
from torch import Tensor

from foothill._ops import caches
from foothill._ops.npu.namespace import operator
from foothill._ops.npu.variants import add_functional
from foothill._ops.registry import has_values, is_known, require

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


def _inputs(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    beta: Tensor,
    g: Tensor | None,
    scale: float | None,
    states: Tensor,
    name: str,
) -> list[Tensor]:
    """The first five, as [tokens, heads, size] in fp32."""
    require(all(each is not None for each in (beta, states, scale)), "beta, {} and scale are needed", name)
    require(query.dim() == value.dim() == 3, "query and value must be [tokens, heads, size]")
    (tokens, key_heads, key_size), (_, heads, size) = query.shape, value.shape
    require(heads % key_heads == 0, "value's {} heads are no multiple of query's {}", heads, key_heads)
    g = torch.zeros_like(beta) if g is None else g
    for what, tensor, shape in (
        ("key", key, query.shape),
        ("value", value, (tokens, heads, size)),
        ("beta", beta, (tokens, heads)),
        ("g", g, (tokens, heads)),
        (name, states, (states.shape[0], heads, size, key_size)),
    ):
        require(tensor.shape == shape, "{} has the shape {}, and not {}", what, tensor.shape, shape)
    query, key = (each.float().repeat_interleave(heads // key_heads, 1) for each in (query.float() * (scale or 0), key))
    return [query, key, value.float(), beta.float()[..., None], g.float()[..., None]]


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
    """The gated delta rule over packed sequences, for prefill. It gives the outputs and each sequence's last state."""
    inputs, tokens = _inputs(query, key, value, beta, g, scale, initial_state, "initial_state"), query.shape[0]
    require(
        actual_seq_lengths is not None and actual_seq_lengths.numel() == initial_state.shape[0],
        "actual_seq_lengths must have a length for each initial state",
    )
    if not has_values(query):
        return value.new_empty(value.shape), initial_state.new_empty(initial_state.shape)

    lengths = actual_seq_lengths.flatten()
    require((lengths >= 0).all() & (lengths.sum() == tokens), "actual_seq_lengths must add up to {} tokens", tokens)
    output, states = value.new_zeros(value.shape), initial_state.float().contiguous().clone()
    for state, (start, end) in zip(states, itertools.pairwise([0, *lengths.cumsum(0).tolist()]), strict=True):
        for first in range(start, end, _CHUNK):
            rows = slice(first, min(first + _CHUNK, end))
            output[rows] = _advance(state, *(each[rows].transpose(0, 1) for each in inputs)).transpose(0, 1)
    return output, states.to(initial_state.dtype)


@operator(
    "npu_recurrent_gated_delta_rule(Tensor query, Tensor key, Tensor value, Tensor(a!) state, *, Tensor? beta=None, "
    "float? scale=None, Tensor? actual_seq_lengths=None, Tensor? ssm_state_indices=None, "
    "Tensor? num_accepted_tokens=None, Tensor? g=None, Tensor? gk=None) -> Tensor"
)
def npu_recurrent_gated_delta_rule(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    state: Tensor,
    beta: Tensor,
    scale: float | None,
    actual_seq_lengths: Tensor,
    ssm_state_indices: Tensor,
    num_accepted_tokens: Tensor | None,
    g: Tensor | None,
    gk: Tensor | None,
) -> Tensor:
    """The gated delta rule for decoding, from each sequence's last accepted state. It stores a state for each token."""
    inputs, output = _inputs(query, key, value, beta, g, scale, state, "state"), value.new_zeros(value.shape)
    require(actual_seq_lengths is not None and ssm_state_indices is not None, "the lengths and the indices are needed")
    if not has_values(query) or not is_known(actual_seq_lengths):
        return output
    lengths, places = actual_seq_lengths.flatten().long(), ssm_state_indices.flatten().long()
    room, starts = min(len(query), len(places)), lengths.cumsum(0) - lengths
    require((lengths >= 0).all() & (lengths.sum() <= room), "actual_seq_lengths must add up to at most {} tokens", room)
    accepted = starts + (0 if num_accepted_tokens is None else num_accepted_tokens - 1)
    rows, left, accepted = (each[lengths > 0] for each in (starts, lengths, accepted))
    require(((accepted >= rows) & (accepted < len(places))).all(), "num_accepted_tokens points outside its sequence")
    caches.touch(state, [torch.cat([places[: int(lengths.sum())], places[accepted]]).unique()], "ssm_state_indices")
    states = state[places[accepted]].float()
    while len(rows):  # all the sequences advance together
        queries, keys, values, rates, logs = (each[rows, :, None] for each in inputs)
        states *= (logs if gk is None else logs + gk[rows, :, None]).exp()
        states += (rates * (values - keys @ states.mT)).mT * keys
        output[rows], state[places[rows]] = (queries @ states.mT)[:, :, 0].to(value.dtype), states.to(state.dtype)
        rows, left, states = (each[left > 1] for each in (rows + 1, left - 1, states))
    return output


add_functional(npu_recurrent_gated_delta_rule)
