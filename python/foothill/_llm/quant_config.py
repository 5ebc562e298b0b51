"""Reads a `quantization_config`, as transformers, llm-compressor and ModelOpt write it."""

import collections
import dataclasses
import fnmatch
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from foothill import _core
from foothill._io.errors import InputError
from foothill._llm.keys import Keys
from foothill._llm.parts import Checkpoint, Kind, counted
from foothill._llm.schemes import scheme_in

MODELOPT_FILE = "hf_quant_config.json"

_PLAIN = Kind("bf16")
_EXCLUSIONS = ("ignore", "ignored_layers", "modules_to_not_convert", "exclude_modules", "exclude")
_GROUPED = ("q_proj", "k_proj", "v_proj", "o_proj")
_LATENT = ("q_a_proj", "q_b_proj", "kv_a_proj_with_mqa", "kv_b_proj", "o_proj")
_DELTA = ("in_proj_qkv", "in_proj_z", "out_proj")
_GATED = ("gate_proj", "up_proj", "down_proj")
# Families name their modules differently. These turn a config's names into those of `_matrices`.
_RENAMED = {
    r"(language_model|thinker)\\?\.(?=model|layers)": "",
    r"^layers": "model.layers",
    r"block_sparse_moe|feed_forward|\bffn\b": "mlp",
    r"(?<=\.)attn\b": "self_attn",
    r"shared_expert\b": "shared_experts",
    r"\bw1\b": "gate_proj",
    r"\bw2\b": "down_proj",
    r"\bw3\b": "up_proj",
}


class _Modules:
    """Those that a list names: in full, by a part of the name, by a wildcard, or by `re:` and a regular expression."""

    def __init__(self, path: Path, entries: list[Any]) -> None:
        text = "\n".join(map(str, entries))
        for old, new in _RENAMED.items():
            text = re.sub(old, new, text, flags=re.MULTILINE)
        self._names = {"*" if name == "Linear" else name for name in text.splitlines()}
        self._patterns = []
        for name in self._names:
            try:
                if name.startswith("re:"):
                    self._patterns.append(re.compile(name[3:]))
                elif "*" in name:
                    self._patterns.append(re.compile(f"{fnmatch.translate(name)}|{fnmatch.translate(name + '.*')}"))
            except (re.error, RecursionError, OverflowError) as error:
                raise InputError(f"{path}: {name[:100]!r} is not a regular expression: {error}") from None

    def __contains__(self, name: str) -> bool:
        words = name.split(".")
        runs = (".".join(words[start:end]) for end in range(len(words) + 1) for start in range(end))
        return any(each.match(name) for each in self._patterns) or bool(self._names and self._names.intersection(runs))


def _matrices(text: Mapping[str, Any], model: _core.Architecture) -> Iterator[tuple[int, str]]:
    """Each layer's, with one expert for all."""
    types, interval = text.get("layer_types"), text.get("full_attention_interval")
    for layer in range(model.layers):
        if isinstance(types, list) and layer < len(types):
            is_linear = "linear" in str(types[layer])
        else:
            is_linear = isinstance(interval, int) and interval > 0 and (layer + 1) % interval > 0
        attention = _LATENT if text.get("kv_lora_rank") else _GROUPED
        modules: dict[str, tuple[str, ...]] = {"linear_attn": _DELTA} if is_linear else {"self_attn": attention}
        is_dense = layer < model.layers - model.moe_layers
        modules |= dict.fromkeys(["mlp"] if is_dense else ["mlp.shared_experts", "mlp.experts.0"], _GATED)
        yield from ((layer, f"{module}.{name}") for module, names in modules.items() for name in names)


def _within(path: Path, name: str, value: Any) -> dict[str, Any]:
    if not isinstance(value, dict | None):
        raise InputError(f"{path}: {name} must be an object, but is {repr(value)[:40]}")
    return value or {}


def _group(keys: Keys) -> int | None:
    names = ("group_size", "q_group_size")
    return None if keys.get(*names) is None else keys.size(*names, least=-1)


def _of_group(path: Path, group: Mapping[str, Any]) -> Kind:
    weights, inputs = (
        Keys(path, _within(path, side, group.get(side)), {}) for side in ("weights", "input_activations")
    )
    bits, input_bits = weights.size("num_bits", otherwise=16), inputs.size("num_bits", otherwise=16)
    size = _group(weights) or 0
    if bits == 16:
        return _PLAIN
    if weights.get("type") != "float":
        return Kind(f"w{bits}a{input_bits}", size)
    if size == 32 and input_bits < 16:
        return Kind(scheme_in(f"w{bits}a{input_bits}-mxfp") or "")
    return Kind("fp8" if bits == 8 else "w4a16" if size == 32 else "nvfp4")


def _of_method(keys: Keys) -> Kind:
    method = str(keys.get("quant_algo", "quant_method")).lower()
    if method in ("awq", "gptq", "auto-round"):
        return Kind(f"w{keys.size('bits', 'w_bit', otherwise=4)}a16", _group(keys))
    if method == "mxfp4":  # a byte for 32 weights, which is the share that w4a16 has by default
        return Kind("w4a16")
    return Kind(scheme_in(method) or method, _group(keys))


def _targets(path: Path, config: Mapping[str, Any]) -> list[tuple[list[Any], Kind]]:
    """Lists of modules with their kinds. The first that has a module holds."""
    if layers := _within(path, "quantized_layers", config.get("quantized_layers")):
        by_kind = collections.defaultdict(list)
        for name, each in layers.items():
            by_kind[_of_method(Keys(path, _within(path, name[:100], each), {}))].append(name)
        return [(names, kind) for kind, names in by_kind.items()]
    if groups := _within(path, "config_groups", config.get("config_groups")):
        found = []
        for name, group in groups.items():
            if isinstance(group, list):  # a preset's name, and its targets
                found.append((group, Kind(scheme_in(name) or name.lower())))
            else:
                targets = Keys(path, _within(path, name[:100], group), {}).items("targets")
                found.append((targets or ["Linear"], _of_group(path, group or {})))
        return sorted(found, key=lambda each: "Linear" in each[0])
    keys = Keys(path, config, {})
    return [(["Linear"], _of_method(keys))] if keys.get("quant_algo", "quant_method") else []


def _cache(config: Mapping[str, Any]) -> str | None:
    cache = config.get("kv_cache_scheme") or config.get("kv_cache_quant_algo")
    if isinstance(cache, dict):
        return None if cache.get("num_bits") != 8 else "fp8" if cache.get("type") == "float" else "int8"
    return {"FP8": "fp8", "INT8": "int8"}.get(str(cache).upper())


def configured(path: Path, config: Mapping[str, Any], text: Mapping[str, Any], model: _core.Architecture) -> Checkpoint:
    """`config` is the quantization_config, and `text` the config of the language model."""
    keys, listed = Keys(path, config, {}), _targets(path, config)
    excluded = [entry for name in _EXCLUSIONS for entry in keys.items(name) or ()]
    has_small_experts = text.get("expert_dtype") == "fp4"
    rules = [(excluded, _PLAIN), *[(["experts"], Kind("w4a8-mxfp"))] * has_small_experts, *listed]
    matchers = [(_Modules(path, entries), kind) for entries, kind in rules if entries]

    def kind_of(name: str) -> Kind:
        return next((kind for modules, kind in matchers if name in modules), _PLAIN)

    found = counted(
        collections.Counter((name, kind_of(f"model.layers.{layer}.{name}")) for layer, name in _matrices(text, model))
    )
    if found.quant == "bf16":  # it narrows only the cache, or names its modules in some other way
        found = Checkpoint(listed[0][1].scheme if listed else None)
    quant = listed[0][1].scheme if has_small_experts and len(listed) == 1 else found.quant
    method = keys.get("quant_method") or ("modelopt" if "quant_algo" in config else None)
    return dataclasses.replace(found, quant=quant, kv_quant=_cache(config), method=method and str(method).lower())
