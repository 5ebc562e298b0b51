"""How a checkpoint is quantised: from its files, else from its name."""

import dataclasses
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from foothill import _core
from foothill._io import reading
from foothill._io.errors import InputError
from foothill._llm import modelslim, quant_config
from foothill._llm.parts import PARTS, Checkpoint, Weights
from foothill._llm.schemes import CACHE_BITS, SCHEMES, cache_in, method_in, scheme_in

FILES = (modelslim.FILE, quant_config.MODELOPT_FILE)
KEPT = "foothill_checkpoint"  # the key of a config that keeps what was found outside it

_MAX_BYTES = 256 << 20  # a description has several lines for each matrix of each expert


def _read(path: Path) -> dict[str, Any] | None:
    if not os.path.exists(path):
        return None
    found = reading.read_json(path, _MAX_BYTES)
    if not isinstance(found, dict):
        raise InputError(f"{path}: this must be a JSON object")
    return found


def _kept(path: Path, kept: Any) -> Checkpoint:
    try:
        parts = {part: Weights(scheme, float(size)) for part, (scheme, size) in kept["parts"].items()}
        found = Checkpoint(**kept | {"parts": parts})
        is_sound = all(part in PARTS and each.scheme in SCHEMES and 0 < each.bytes < 9 for part, each in parts.items())
        is_named = all(isinstance(each, str | None) for each in (found.quant, found.method))
        if is_sound and is_named and found.kv_quant in (None, *CACHE_BITS):
            return found
    except (ValueError, TypeError, KeyError, AttributeError, OverflowError):
        pass
    raise InputError(f"{path}: {KEPT} is damaged")


def to_keep(found: Checkpoint) -> dict[str, Any]:
    return {KEPT: vars(found) | {"parts": {part: list(each) for part, each in found.parts.items()}}}


def in_config(path: Path, config: Mapping[str, Any], text: Mapping[str, Any], model: _core.Architecture) -> Checkpoint:
    """`text` is the language part of `config`."""
    if KEPT in config:
        return _kept(path, config[KEPT])
    own = config.get("quantization_config") or text.get("quantization_config") or config.get("compression_config") or {}
    if not isinstance(own, dict):
        raise InputError(f"{path}: quantization_config must be an object, but is {repr(own)[:40]}")
    named = scheme_in(str(config.get("quantize")))
    if named or own.get("quant_method") == "ascend" or "model_quant_type" in own:  # ModelSlim's earlier forms
        found = modelslim.described(path, own, model.layers)
        return dataclasses.replace(found, quant=found.quant or named)
    return quant_config.configured(path, own, text, model) if own else Checkpoint()


def in_files(path: Path, config: Mapping[str, Any], text: Mapping[str, Any], model: _core.Architecture) -> Checkpoint:
    """What a config says, and the files beside it."""
    description, modelopt = (path.with_name(name) for name in FILES)
    if path.name != "config.json":  # so the folder is no checkpoint
        return in_config(path, config, text, model)
    if (kinds := _read(description)) is not None:
        return modelslim.described(description, kinds, model.layers)
    found, other = in_config(path, config, text, model), _read(modelopt) or {}
    other = inner if isinstance(inner := other.get("quantization"), dict) else other
    # Where ModelOpt narrows some layers of a quantised model, the config is still that model's.
    if other and (found.quant is None or other.get("quantized_layers")):
        return quant_config.configured(modelopt, other, text, model)
    return found


def _in_name(name: str) -> Checkpoint:
    return Checkpoint(scheme_in(name), cache_in(name), method_in(name))


def _last_folder(name: str) -> str:
    return re.sub(r"/snapshots/\w+$", "", name.rstrip("/")).rpartition("/")[2]


def with_names(found: Checkpoint, name: str, served: str, method: str | None) -> Checkpoint:
    """`found` is what the files of the model `name` say. `served` names another checkpoint of it, which wins."""
    other = _in_name(served if method == "ascend" else _last_folder(served))
    if other.quant == found.quant and method in (None, found.method):
        other = dataclasses.replace(found, kv_quant=found.kv_quant or other.kv_quant)
    own = [found, _in_name(_last_folder(name))]
    if "ascend" in (method, found.method):
        own = [*(each for each in own if each.method == "ascend"), Checkpoint("w8a8", method="ascend")]
    chosen = next((each for each in (other, *own) if each.quant), found)
    is_plain = chosen.quant in (None, "bf16", "fp16")  # a method such as fp8 then quantises it as it loads
    return Checkpoint(
        quant=(is_plain and scheme_in(method or "")) or chosen.quant,
        kv_quant=chosen.kv_quant or (None if found.quant else found.kv_quant),
        method=method or chosen.method,
        parts=chosen.parts,
    )
