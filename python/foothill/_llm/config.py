"""Finds a model's config.json, and reads it."""

import dataclasses
import os
import re
from pathlib import Path
from typing import Any

from foothill import _core
from foothill._io import reading
from foothill._io.errors import InputError
from foothill._llm import families
from foothill._llm.keys import Keys
from foothill._llm.layers import architecture_of

MAX_BYTES = 16 << 20  # a quantised checkpoint's config can list every layer

_HUB_ID = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
_TEXT_PARTS = ("text_config", "llm_config", "language_config")
_OTHER_PARTS = ("vision_config", "audio_config")


@dataclasses.dataclass(frozen=True)
class Served:
    """What an engine's command says of the checkpoint."""

    name: str | None = None  # its path or id there
    revision: str | None = None
    overrides: dict[str, Any] = dataclasses.field(default_factory=dict)  # of keys of its config
    method: str | None = None  # of quantisation


@dataclasses.dataclass(frozen=True)
class Model:
    name: str
    path: Path  # of its config.json
    family: str
    architecture: _core.Architecture
    quant: str  # the checkpoint's own scheme
    multimodal: bool  # if so, the architecture is the language part alone
    config: dict[str, Any] = dataclasses.field(compare=False)  # from which model_from makes it again
    kv_quant: str | None = None  # the checkpoint's own
    method: str | None = None  # of its quantisation: ascend, compressed-tensors, fp8, awq and so on


def _download(model: str) -> Path:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(model, "config.json"))
    except Exception as error:  # the hub's client has many, and so have the HTTP libraries under it
        reason = (str(error).strip() or type(error).__name__).splitlines()[0]
        raise InputError(f"{model}: no such file or folder, and Hugging Face gave no config for it: {reason}") from None


def _locate(model: str) -> tuple[Path, str]:
    path = Path(model)
    if os.path.isdir(path):
        return path / "config.json", path.resolve().name
    if os.path.exists(path):
        return path, path.resolve().parent.name if path.name == "config.json" else path.stem
    if model.endswith(".json") or not _HUB_ID.fullmatch(model):
        raise InputError(f"{model}: no such file or folder")
    return _download(model), model


def _checkpoint_scheme(config: dict[str, Any], text: dict[str, Any]) -> str:
    found = config.get("quantization_config") or text.get("quantization_config")
    found = found if isinstance(found, dict) else {}
    ascend = re.match(r"w\d+a\d+", str(config.get("quantize", "")).lower())
    if ascend:
        return ascend[0]
    if "fp8" in f"{found.get('quant_method')} {found.get('quant_algo')}".lower():
        return "fp8"
    if found.get("quant_method") in ("awq", "gptq"):
        return f"w{found.get('bits', 4)}a16"
    groups = found.get("config_groups")
    for group in groups.values() if isinstance(groups, dict) else ():
        weights, inputs = (
            group.get(side) if isinstance(group, dict) else None for side in ("weights", "input_activations")
        )
        if isinstance(weights, dict):
            if weights.get("type") == "float" and weights.get("num_bits") == 8:
                return "fp8"
            return f"w{weights.get('num_bits')}a{inputs.get('num_bits') if isinstance(inputs, dict) else 16}"
    if method := found.get("quant_method"):
        return "w4a16" if method == "mxfp4" else str(method)
    return "fp16" if "float16" in (text.get("dtype"), text.get("torch_dtype")) else "bf16"


def read_model(model: str, served: Served | None = None) -> Model:
    """`model` is a folder, a config.json or a Hugging Face id."""
    path, name = _locate(model)
    return model_from(name, path, reading.read_json(path, MAX_BYTES))


def model_from(name: str, path: Path, config: Any) -> Model:
    if not isinstance(config, dict):
        raise InputError(f"{path}: a model's config is a JSON object")
    text = next((config[part] for part in _TEXT_PARTS if isinstance(config.get(part), dict)), config)
    family, traits = families.identify(path, config, text)
    outer = {key: config[key] for key in ("tie_word_embeddings",) if key in config}
    architecture = architecture_of(Keys(path, {**outer, **text}, traits.defaults), traits)
    multimodal = text is not config or any(config.get(part) for part in _OTHER_PARTS)
    return Model(name, path, family, architecture, _checkpoint_scheme(config, text), multimodal, config)
