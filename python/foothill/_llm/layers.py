"""Turns the keys of a config into layers."""

import collections
import re
from collections.abc import Mapping
from typing import Any

from foothill import _core
from foothill._llm.blocks import FULL, LINEAR, SLIDING, expert_count, hidden_size, layers_of
from foothill._llm.families import Traits
from foothill._llm.keys import Keys
from foothill._llm.spellings import layer_count
from foothill._llm.towers import towers_of

MAX_POSITIONS = 1 << 30

_SAME_AS_FULL = ("attention", "deepseek_sparse_attention", "indexed_attention")
_PER_LAYER = ("head_dim", "num_attention_heads", "num_key_value_heads", "intermediate_size", "sliding_window")
_LISTED = ("compress_ratios", "indexer_types", "moe_intermediate_size", "moe_topk")  # may have an entry for each layer
_LENGTHS = (
    "max_position_embeddings",
    "n_positions",
    "max_seq_len",
    "seq_length",
    "max_sequence_length",
    "max_seq_length",
    "seq_len",
)
_SCORING_CLASS = re.compile(r"For\w*(Classification|RewardModel|Embedding|Retrieval)$")

# Keys that switch on a structure with no model here.
_UNMODELLED = (
    "add_cross_attention",
    "attention_chunk_size",
    "cross_attention_layers",
    "hidden_size_per_layer_input",
    "is_encoder_decoder",
    "num_kv_shared_layers",
)


def _layer_types(keys: Keys, count: int) -> list[str]:
    if (listed := keys.items("layer_types", count)) is not None:
        types = [FULL if entry in _SAME_AS_FULL else entry for entry in listed[:count]]
        for entry in types:
            if entry not in (FULL, SLIDING, LINEAR):
                raise keys.error(f"layer_types: layers of type {str(entry)[:40]!r} are not modelled")
        return types
    for name, other in (("full_attention_interval", LINEAR), ("sliding_window_pattern", SLIDING)):
        if period := keys.count(name):
            return [other if (index + 1) % period else FULL for index in range(count)]
    if keys.get("use_sliding_window") is False or not keys.count("sliding_window"):
        return [FULL] * count
    return [FULL if index < keys.count("max_window_layers") else SLIDING for index in range(count)]


def _sparse_layers(keys: Keys, count: int) -> list[bool]:
    if not expert_count(keys) or keys.get("enable_moe_block") is False:
        return [False] * count
    if (listed := keys.items("mlp_layer_types", count)) is not None:
        return [entry != "dense" for entry in listed[:count]]
    if isinstance(keys.get("moe_layer_freq"), list):
        return [bool(entry) for entry in keys.each("moe_layer_freq", count)]
    first = keys.count("first_k_dense_replace", "moe_layer_start_index")
    dense = keys.items("mlp_only_layers") or []
    step = keys.size("decoder_sparse_step", "moe_layer_interval", otherwise=1)
    every = keys.size("moe_layer_freq", otherwise=1)
    return [
        index >= first and index not in dense and (index + 1) % step == 0 == index % every for index in range(count)
    ]


def _own_sizes(keys: Keys, count: int) -> list[tuple[tuple[str, int | None], ...]]:
    """For each layer, the keys that it has values of its own for."""
    given = keys.get("per_layer_config")
    if given is None:
        return [()] * count
    if not isinstance(given, dict) or not all(isinstance(own, dict) for own in given.values()):
        raise keys.error("per_layer_config must have an object for each layer that differs")
    if others := {name for own in given.values() for name in own} - set(_PER_LAYER):
        raise keys.error(f"per_layer_config: layers that differ in {min(others)[:40]!r} are not modelled")
    by_layer = {index.lstrip("0") or "0": own for index, own in given.items()}
    changes = (by_layer.get(str(index), {}) for index in range(count))
    # It is the newer spelling of global_head_dim.
    return [(("global_head_dim", None), *((name, keys.changed(own).size(name)) for name in own)) for own in changes]


def _stack(keys: Keys, traits: Traits, most: int | None = None) -> list[tuple[Keys, str, bool, int]]:
    """For each kind of layer: its keys, its type, whether it has experts, and how many there are."""
    count = layer_count(keys)
    listed = {name: keys.each(name, count) for name in _LISTED if isinstance(keys.get(name), list)}
    own = [
        (*sizes, *((name, entries[index]) for name, entries in listed.items()))
        for index, sizes in enumerate(_own_sizes(keys, count))
    ]
    layers = list(zip(own, _layer_types(keys, count), _sparse_layers(keys, count), strict=True))
    each = collections.Counter(layers[:most])
    return [(keys.changed(dict(sizes)), kind, sparse, times) for (sizes, kind, sparse), times in each.items()]


def _draft(keys: Keys, traits: Traits, layer_type: str, sparse: bool) -> _core.Layers:
    """The checkpoint's layers for multi-token prediction, else a dense one like EAGLE's. `keys` are a late layer's."""
    if count := keys.count("num_nextn_predict_layers", "mtp_num_hidden_layers"):
        whole = keys.changed({"compress_ratios": 0, "indexer_types": "full"})
        return layers_of(whole, traits, layer_type, sparse, count)
    size = {"intermediate_size": 3 * hidden_size(keys)} if sparse else {}
    return layers_of(keys.changed({"compress_ratios": 0, "index_topk": 0, **size}), traits, layer_type, False, 1)


def _max_positions(keys: Keys) -> int:
    """As vLLM derives it. Its releases differ on YaRN, and this is the longer of their answers."""
    given = [name for name in _LENGTHS if keys.get(name) is not None]
    if keys.get("model_max_length"):
        given = ["model_max_length"]
    if not given:
        return 1 << 20
    longest = min(keys.size(name, most=MAX_POSITIONS) for name in given)
    rope = keys.part("rope_scaling" if keys.get("rope_scaling") else "rope_parameters")
    rope = rope.part(FULL) if rope.get(FULL) else rope
    kind, factor = rope.get("rope_type", "type"), rope.get("factor")
    if factor is None or kind in ("su", "longrope", "llama3") or "gemma3" in str(keys.get("model_type")):
        return longest
    if not isinstance(factor, int | float) or not 0 < factor <= MAX_POSITIONS:
        raise keys.error(f"the factor of the rope scaling must be a positive number, but is {repr(factor)[:40]}")
    if "yarn" in str(kind):
        original = rope.size("original_max_position_embeddings", otherwise=longest, most=MAX_POSITIONS)
        return min(max(longest, int(original * factor)), MAX_POSITIONS)
    return min(max(1, int(longest * factor)), MAX_POSITIONS)


def _scorer(keys: Keys, traits: Traits, whole: Keys) -> int | None:
    """The parameters that stand in place of the LM head, or None for a model that generates."""
    hidden, listed = hidden_size(keys), whole.get("architectures")
    name = str(listed[0]) if listed and isinstance(listed, list) else ""
    labels = len(found) if isinstance(found := whole.get("id2label"), dict) else 1
    dense = hidden * (hidden + 1) if traits.encoder or name.endswith("RewardModel") else 0
    if _SCORING_CLASS.search(name):
        return dense + hidden * labels
    is_bare = name.lower() == str(keys.get("model_type")).replace("_", "") + "model" and name != "ChatGLMModel"
    return dense if traits.encoder or is_bare else None


def architecture_of(
    keys: Keys, traits: Traits, config: Mapping[str, Any], most_layers: int | None = None
) -> _core.Architecture:
    """`keys` are those of the language part of `config`."""
    for name in _UNMODELLED:
        if keys.get(name):
            raise keys.error(f"a model with {name} is not modelled; `foothill run --no-values` prices it from a script")
    keys, whole = keys.changed(traits.respell(keys)), keys.other(config)
    model = _core.Architecture()
    model.hidden, model.vocabulary = hidden_size(keys), keys.size("vocab_size", most=1 << 24)
    model.max_positions = _max_positions(keys)
    model.tied_embeddings = keys.flag("tie_word_embeddings")
    model.streams = keys.size("hc_mult", otherwise=1, most=64)
    scorer = _scorer(keys, traits, whole)
    model.generates = scorer is None
    rows = traits.learned_positions * model.max_positions + keys.count("type_vocab_size") + traits.layer_norm
    model.small_parameters = model.hidden * (rows + (model.streams > 1) * model.streams**2) + (scorer or 0)
    model.draft_layers = keys.count("num_nextn_predict_layers", "mtp_num_hidden_layers", "num_mtp_modules")
    stack = _stack(keys, traits)
    kept = _stack(keys, traits, most_layers) if most_layers else stack
    model.stack = [layers_of(own, traits, kind, sparse, times) for own, kind, sparse, times in kept]
    own, kind, sparse, _ = max(reversed(stack), key=lambda layers: (layers[1] == FULL, layers[2]))
    model.draft = _draft(own, traits, kind, sparse)
    model.towers = towers_of(whole, model.hidden)
    return model
