"""Reads ModelSlim's description of a checkpoint, which gives the kind of every tensor."""

import collections
import dataclasses
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from foothill._llm.keys import Keys
from foothill._llm.parts import Checkpoint, Kind, counted
from foothill._llm.schemes import scheme_in

FILE = "quant_model_description.json"

# Of the language model: its layer, and its name there.
_MATRIX = re.compile(r"(?:(?:model|language_model|thinker|llm|transformer)\.)*(?:layers|h)\.(\d{1,6})\.(.*)\.weight")
_EXPERT = re.compile(r"\.\d+\.")


def _kind(name: str, group: int | None) -> Kind:
    name = name.strip().lower()
    return Kind("bf16" if name == "float" else scheme_in(name) or name, 32 if "mxfp" in name else group)


def described(path: Path, description: Mapping[str, Any], layers: int) -> Checkpoint:
    keys = Keys(path, description, {})
    group = None if keys.get("group_size") is None else keys.size("group_size", least=-1)
    tensors: collections.Counter[tuple[str, str]] = collections.Counter()
    for key, kind in description.items():
        matrix = _MATRIX.fullmatch(key) if key.endswith(".weight") else None
        if matrix and int(matrix[1]) < layers:  # those beyond are for drafts
            if not (isinstance(kind, str) and kind.strip()):
                raise keys.error(f"{key[:100]} must be a kind such as W8A8, but is {repr(kind)[:40]}")
            tensors[_EXPERT.sub(".", matrix[2]), kind] += 1
    matrices: collections.Counter[tuple[str, Kind]] = collections.Counter()
    for (name, kind), count in tensors.items():
        matrices[name, _kind(kind, group)] += count
    found = counted(matrices)
    quant = found.quant or scheme_in(str(keys.get("model_quant_type")))
    is_narrow = keys.get("kv_cache_type", "kv_quant_type") == "C8" or keys.get("fa_quant_type")
    return dataclasses.replace(found, quant=quant, kv_quant="int8" if is_narrow else None, method="ascend")
