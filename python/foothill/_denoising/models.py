"""Finds a diffusers pipeline's configs, and reads them."""

import dataclasses
import math
import os
from pathlib import Path
from typing import Any

from foothill._denoising.families import FAMILIES, Family
from foothill._denoising.job import Job
from foothill._io import reading
from foothill._io.errors import InputError
from foothill._llm import hubs
from foothill._llm.config import MAX_BYTES
from foothill._llm.keys import Keys

INDEX, TRANSFORMER = "model_index.json", f"transformer/{hubs.CONFIG}"
FRAMES_PER_LATENT = 4
_MOST_BLOCKS, _MOST_HIDDEN, _MOST_CHANNELS, _MOST_PATCH = 1024, 1 << 16, 4096, 16
_SMALL_WAN_CHANNELS = 48  # of the VAE of Wan 2.2's 5B model, which shrinks each side twice as much


@dataclasses.dataclass(frozen=True)
class Transformer:
    name: str
    family: Family
    keys: Keys
    copies: int  # Wan 2.2 has one for the early steps and one for the late
    edits: bool
    times_each_token: bool
    blocks: int
    heads: int
    head_size: int
    mlp_size: int
    patch: tuple[int, ...]  # latents of a token: frames, rows and columns
    input_size: int  # of a token
    output_size: int

    @property
    def hidden(self) -> int:
        return self.heads * self.head_size

    def latents(self, job: Job) -> tuple[int, int, int]:
        pixels = self.family.pixels
        return (job.frames - 1) // FRAMES_PER_LATENT + 1, job.height // pixels, job.width // pixels

    def grid(self, job: Job) -> tuple[int, ...]:
        """Of the tokens."""
        return tuple(length // step for length, step in zip(self.latents(job), self.patch, strict=True))


def _object(path: Path) -> dict[str, Any]:
    if not isinstance(found := reading.read_json(path, MAX_BYTES), dict):
        raise InputError(f"{path}: a model's config is a JSON object")
    return found


def is_of_language(config: Path) -> bool:
    found = _object(config)
    return "architectures" in found or ("model_type" in found and "_class_name" not in found)


def is_pipeline(path: Path) -> bool:
    """A pipeline's folder or its index, or its transformer's folder or config."""
    config = path / hubs.CONFIG if os.path.isdir(path) else path
    if os.path.isfile(config) and (is_of_language(config) or "_class_name" in _object(config)):
        return not is_of_language(config)
    return os.path.exists(path / INDEX) or os.path.exists(path / TRANSFORMER)


def files_of(model: str) -> list[str]:
    return [model, *(f"{model}/{name}" for name in (hubs.CONFIG, INDEX, TRANSFORMER))]


def _locate(model: str) -> tuple[str, Path | None, Path]:
    """The model's name, its index if it has one, and its transformer's config."""
    path = Path(model)
    if not os.path.exists(path):
        if model.endswith(".json") or not hubs.is_id(model):
            raise InputError(f"{model}: no such file or folder")
        index = hubs.config_of(model, None, [TRANSFORMER], False, INDEX)
        return model, index, index.parent / TRANSFORMER
    folder = path.parent if path.name in (INDEX, hubs.CONFIG) else path
    if not os.path.isdir(folder):
        return path.stem, None, path
    name = folder.resolve().name
    if os.path.exists(folder / INDEX):
        return name, folder / INDEX, folder / TRANSFORMER
    return name, None, folder / (TRANSFORMER if os.path.exists(folder / TRANSFORMER) else hubs.CONFIG)


def _patch(keys: Keys) -> tuple[int, ...]:
    sides = keys.get("patch_size")
    if not isinstance(sides, list):
        sides = [keys.size("patch_size_t", otherwise=1, most=_MOST_PATCH), sides, sides]
    if len(sides) != 3:
        raise keys.error("patch_size must have three numbers")
    return tuple(keys.other({"patch_size": side}).size("patch_size", most=_MOST_PATCH) for side in sides)


def _mlp_size(keys: Keys, hidden: int) -> int:
    ratio = keys.get("mlp_ratio") or 4
    if not isinstance(ratio, int | float) or not 1 / hidden <= ratio <= 64:
        raise keys.error("mlp_ratio must be a number above 0, up to 64")
    return keys.size("ffn_dim", otherwise=int(hidden * ratio))


def read_transformer(model: str) -> Transformer:
    name, index_path, path = _locate(model)
    index = _object(index_path) if index_path else {}
    if index_path and "transformer" not in index:
        raise InputError(f"{index_path}: it has no transformer; `foothill run --no-values` prices any pipeline")
    config = _object(path)
    if not (family := FAMILIES.get(kind := str(config.get("_class_name")))):
        raise InputError(
            f"{path}: _class_name {kind[:60]} is not modelled, only diffusers' {', '.join(FAMILIES)}; "
            "`foothill run --no-values` prices any pipeline"
        )
    keys = Keys(path, config, family.defaults)
    heads, head_size, patch = keys.size("num_attention_heads"), keys.size("attention_head_dim", least=2), _patch(keys)
    if heads * head_size > _MOST_HIDDEN:
        raise keys.error(f"num_attention_heads x attention_head_dim must be at most {_MOST_HIDDEN:,}")
    inputs = keys.size("in_channels", most=_MOST_CHANNELS)
    outputs = keys.size("out_channels", otherwise=inputs, most=_MOST_CHANNELS)
    if family.name == "Wan" and outputs == _SMALL_WAN_CHANNELS:
        family = family._replace(pixels=16, decoder=None, job=dataclasses.replace(family.job, height=704, width=1280))
    second = index.get("transformer_2")
    return Transformer(
        name,
        family,
        keys,
        copies=1 + (isinstance(second, list) and any(second)),
        edits=any(word in str(index.get("_class_name")) for word in ("Edit", "Kontext")),
        times_each_token=index.get("expand_timesteps") is True or keys.flag("zero_cond_t"),
        blocks=keys.size("num_layers", most=_MOST_BLOCKS)
        + keys.size("num_single_layers", otherwise=0, least=0, most=_MOST_BLOCKS),
        heads=heads,
        head_size=head_size,
        mlp_size=_mlp_size(keys, heads * head_size),
        patch=patch if family.is_video else (1, 2, 2),  # which the pipeline of an image packs itself
        input_size=inputs * (math.prod(patch) if family.is_video else 1),
        output_size=outputs * math.prod(patch),
    )
