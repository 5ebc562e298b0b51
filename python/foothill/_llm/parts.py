"""The parts of a model that quantisers treat differently, and the weights that each holds."""

import collections
import dataclasses
import re
from collections.abc import Mapping
from typing import NamedTuple

from foothill._llm.schemes import SCHEMES, narrowest

PARTS = ("attention", "linear_attention", "mlp", "shared_experts", "experts")

# The first that is found in a matrix's name gives its part.
_PARTS_BY_NAME = (
    (re.compile(r"norm|conv|index|compressor|router|[._]gate$|in_proj_(a|b|ba)$"), None),  # small, and seldom quantised
    (re.compile(r"shared_(expert|mlp)"), "shared_experts"),
    (re.compile(r"experts"), "experts"),
    (re.compile(r"linear_attn"), "linear_attention"),
    (re.compile(r"attn|attention"), "attention"),
    (re.compile(r"mlp|ffn|feed_forward"), "mlp"),
)
# Beside the others of their part, as is typical.
_SIZES = {"k_proj": 0.125, "v_proj": 0.125, "q_a_proj": 0.1, "q_b_proj": 0.3, "kv_b_proj": 0.15}
_SIZES |= {"kv_a_proj_with_mqa": 0.04, "in_proj_qkv": 1.7, "in_proj_qkvz": 2.7, "gate_up_proj": 2}


class Weights(NamedTuple):
    scheme: str  # of most of a part's weights
    bytes: float  # the mean of all


class Kind(NamedTuple):
    scheme: str
    group: int | None = None  # of weights that share a scale, where it is known


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    """How a checkpoint is quantised."""

    quant: str | None = None  # None where nothing says
    kv_quant: str | None = None
    method: str | None = None
    parts: dict[str, Weights] = dataclasses.field(default_factory=dict)  # those that are known


def usual(scheme: str, part: str, has_experts: bool) -> Weights:
    """What ModelSlim's checkpoints of a scheme mostly hold in a part."""
    if has_experts and part != "experts":
        scheme = SCHEMES[scheme].beside_experts or scheme
    return Weights(scheme, SCHEMES[scheme].bytes())


def counted(matrices: Mapping[tuple[str, Kind], int]) -> Checkpoint:
    """`matrices` says how many there are of each name within a layer, such as self_attn.q_proj, and kind."""
    sizes: dict[str, dict[Kind, float]] = collections.defaultdict(lambda: collections.defaultdict(float))
    for (name, kind), count in matrices.items():
        if part := next((part for pattern, part in _PARTS_BY_NAME if pattern.search(name)), None):
            sizes[part][kind] += count * _SIZES.get(name.rpartition(".")[2], 1)
    quant = narrowest({"bf16", *(kind.scheme for kinds in sizes.values() for kind in kinds)})
    if quant == "bf16" or quant not in SCHEMES:
        return Checkpoint(quant if sizes else None)
    parts = {}
    for part, kinds in sizes.items():
        total = sum(size * SCHEMES[kind.scheme].bytes(kind.group) for kind, size in kinds.items())
        _, commonest = max((size, kind.scheme) for kind, size in kinds.items())
        parts[part] = Weights(commonest, round(total / sum(kinds.values()), 6))
    return Checkpoint(quant, parts=parts)
