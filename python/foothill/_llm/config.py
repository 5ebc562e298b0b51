"""Finds a model's config.json, and reads it."""

import dataclasses
import os
from pathlib import Path
from typing import Any

from foothill import _core
from foothill._io import reading
from foothill._io.errors import InputError
from foothill._llm import checkpoint, families, hubs
from foothill._llm.keys import Keys
from foothill._llm.layers import architecture_of
from foothill._llm.parts import Weights

MAX_BYTES = 16 << 20  # a quantised checkpoint's config can list every layer

_OTHER_PARTS = ("vision_config", "audio_config")


@dataclasses.dataclass(frozen=True)
class Served:
    """What an engine's command says of the checkpoint."""

    name: str | None = None  # its path or id there
    revision: str | None = None
    overrides: dict[str, Any] = dataclasses.field(default_factory=dict)  # of keys of its config
    method: str | None = None  # of quantisation
    is_on_modelscope: bool = False


@dataclasses.dataclass(frozen=True)
class Model:
    name: str
    path: Path  # of its config.json
    family: str
    architecture: _core.Architecture
    quant: str  # the checkpoint's own scheme
    multimodal: bool
    config: dict[str, Any] = dataclasses.field(compare=False)  # from which model_from makes it again
    kv_quant: str | None = None  # the checkpoint's own
    method: str | None = None  # of its quantisation: ascend, compressed-tensors, fp8, awq and so on
    parts: dict[str, Weights] = dataclasses.field(default_factory=dict, hash=False)  # those that its files tell of


def _locate(model: str, served: Served) -> tuple[Path, str]:
    path = Path(model)
    if os.path.isdir(path):
        return path / hubs.CONFIG, path.resolve().name
    if os.path.exists(path):
        return path, path.resolve().parent.name if path.name == hubs.CONFIG else path.stem
    if model.endswith(".json") or not hubs.is_id(model):
        raise InputError(f"{model}: no such file or folder")
    return hubs.config_of(model, served.revision, checkpoint.FILES, served.is_on_modelscope), model


def _read(path: Path) -> dict[str, Any]:
    return _checked(path, reading.read_json(path, MAX_BYTES))


def _checked(path: Path, config: Any) -> dict[str, Any]:
    if not isinstance(config, dict):
        raise InputError(f"{path}: a model's config is a JSON object")
    return config


def _overridden(config: dict[str, Any], overrides: dict[str, Any], is_inner: bool = False) -> dict[str, Any]:
    """As vLLM has it: a part such as text_config is merged, and any other value of the outer config is replaced."""
    merged = config | overrides
    for key, new in overrides.items():
        is_part = is_inner or (key.endswith("_config") and key != "quantization_config")
        if is_part and isinstance(new, dict) and isinstance(config.get(key), dict):
            merged[key] = _overridden(config[key], new, is_inner=True)
    return merged


def _folder_of(name: str) -> Path | None:
    return Path(name) if os.path.isdir(name) else hubs.in_modelscope_cache(name)


def read_model(model: str, served: Served | None = None) -> Model:
    """`model` is a folder, a config.json or a hub's id. The weights are those of the checkpoint that is `served`."""
    served = served or Served()
    other = "" if served.name in (None, model) else str(served.name)
    path, name = _locate(model, Served() if other else served)
    config = _overridden(_read(path), served.overrides)
    base, text = model_from(name, path, config), families.text_part(config)
    found = checkpoint.in_files(path, config, text, base.architecture)
    if folder := _folder_of(other):
        beside = folder / hubs.CONFIG
        its = _overridden(_read(beside), served.overrides) if os.path.exists(beside) else {}
        there = checkpoint.in_files(beside, its, families.text_part(its), base.architecture)
        if there.quant or its:
            found, name, other = there, other, ""
    found = checkpoint.with_names(found, name, other, served.method)
    if found == checkpoint.in_config(path, config, text, base.architecture):
        return base
    return model_from(base.name, path, config | checkpoint.to_keep(found))


def first_layers(model: Model, count: int) -> Model:
    if not 1 <= count <= model.architecture.layers:
        raise InputError(f"--layers {count}: {model.name} has from 1 to {model.architecture.layers}")
    fewer = model_from(model.name, model.path, model.config, count)
    return dataclasses.replace(model, architecture=fewer.architecture)


def model_from(name: str, path: Path, config: Any, most_layers: int | None = None) -> Model:
    """It reads no file."""
    text = families.text_part(_checked(path, config))
    family, traits = families.identify(path, config, text)
    outer = {key: config[key] for key in ("tie_word_embeddings",) if key in config}
    architecture = architecture_of(Keys(path, {**outer, **text}, traits.defaults), traits, config, most_layers)
    multimodal = text is not config or any(config.get(part) for part in _OTHER_PARTS)
    found = checkpoint.in_config(path, config, text, architecture)
    quant = found.quant or ("fp16" if "float16" in (text.get("dtype"), text.get("torch_dtype")) else "bf16")
    # Only an option of the engine narrows the cache of sparse latent attention, whatever ModelSlim made ready for it.
    is_optional = found.method == "ascend" and text.get("index_topk") and text.get("kv_lora_rank")
    kv_quant = None if is_optional else found.kv_quant
    return Model(name, path, family, architecture, quant, multimodal, config, kv_quant, found.method, found.parts)
