"""The encoders of images and sound that stand before a language model."""

import contextlib
import dataclasses
from collections.abc import Callable
from typing import Any

from foothill import _core
from foothill._io.errors import InputError
from foothill._llm import blocks
from foothill._llm.families import ENCODER
from foothill._llm.keys import Keys
from foothill._llm.spellings import MAX_LAYERS


def _widening(merged: int, out: int) -> int:
    return merged * out + out * out


@dataclasses.dataclass(frozen=True)
class _Kind:
    """What a config leaves to the family's code, or to its image processor."""

    most_tokens: int = 16_384  # of an image that is encoded whole
    most_tiles: int = 0  # for one that is cut into squares of image_size, with a view of the whole
    gated: bool = False
    projector: Callable[[int, int], int] = lambda merged, out: merged * merged + merged * out  # its parameters
    defaults: dict[str, Any] = dataclasses.field(default_factory=dict)


_TWO_BY_TWO = {"spatial_merge_size": 2}
_CLIP = {"hidden_size": 1024, "num_hidden_layers": 24, "num_attention_heads": 16, "image_size": 336, "patch_size": 14}
_ONE_TILE = _Kind(most_tiles=1, projector=_widening)
_INTERNVL = _Kind(most_tiles=13, projector=_widening, defaults=_TWO_BY_TWO)
_MINICPM = _Kind(most_tiles=10, projector=lambda merged, out: merged * out + 5 * out * out)
_KIMI = _Kind(4096)
_GLM = _Kind(6144, gated=True, projector=lambda merged, out: merged * out + 11 * out * out)
_PIXTRAL = _Kind(3025, 0, True, lambda merged, out: (merged + out) * merged // 4 + out * out, _TWO_BY_TWO)
_QWEN2_5 = _Kind(gated=True)

# By the model_type of the whole config.
_KINDS = {
    "gemma3": _Kind(most_tiles=1, projector=lambda merged, out: merged * out),
    "gemma4": _Kind(280, gated=True, projector=lambda merged, out: merged * out // 9),
    "glm4v": _GLM,
    "glm4v_moe": _GLM,
    "glm5_next": _GLM,
    "internvl": _INTERNVL,
    "internvl_chat": _INTERNVL,
    "kimi_k25": _KIMI,
    "kimi_k3": _KIMI,
    "kimi_vl": _KIMI,
    "llava_next": _Kind(most_tiles=5, projector=_widening),
    "llava_onevision": _Kind(most_tiles=10, projector=_widening),
    "minicpmo": _MINICPM,
    "minicpmv": _MINICPM,
    "minimax_m3_vl": _Kind(5184),
    "mistral3": _PIXTRAL,
    "paddleocr_vl": _Kind(3600),
    "phi3_v": _Kind(most_tiles=17, projector=_widening, defaults=_CLIP | _TWO_BY_TWO),
    "qwen2_5_omni": _QWEN2_5,
    "qwen2_5_vl": _QWEN2_5,
}


@dataclasses.dataclass(frozen=True)
class Vision:
    encoder: _core.Architecture
    patch: int  # its side, in pixels
    patch_values: int
    merge: int  # the side of a token, in patches
    token_values: int  # that the language model takes
    most_tokens: int
    most_tiles: int
    tile: int  # its side, in pixels; 0 where an image is encoded whole
    tile_tokens: int


def _side(keys: Keys, *names: str, otherwise: int | None = None) -> int:
    """Of a square, which some configs give as a pair."""
    firsts = {name: pair[0] for name in names if isinstance(pair := keys.get(name), list) and pair}
    return keys.changed(firsts).size(*names, otherwise=otherwise, most=1 << 14)


def _encoder(keys: Keys, hidden: int, mlp: int, gated: bool, layers: dict[int, int]) -> _core.Architecture:
    """`layers` are counts by window."""
    heads = keys.size("num_attention_heads", "num_heads", "vt_num_attention_heads", "encoder_attention_heads")
    sizes = {"hidden_size": hidden, "intermediate_size": mlp, "num_attention_heads": heads}
    traits = dataclasses.replace(ENCODER, gated_mlp=gated)
    own = keys.other(sizes, traits.defaults)
    encoder = _core.Architecture()
    encoder.hidden, encoder.generates = hidden, False
    encoder.stack = [
        blocks.layers_of(own.changed({"sliding_window": window}), traits, blocks.SLIDING, False, count)
        for window, count in layers.items()
        if count
    ]
    return encoder


def _vision(whole: Keys, out: int) -> Vision:
    kind = _KINDS.get(str(whole.get("model_type")).removesuffix("_thinker"))
    keys = whole.part("vision_config", kind.defaults if kind else {})
    merge = _side(keys, "spatial_merge_size", "merge_kernel_size", "pooling_kernel_size", otherwise=1)
    kind = kind or (_Kind() if merge > 1 else _ONE_TILE)
    hidden, patch = keys.size("embed_dim", "vt_hidden_size", "hidden_size"), _side(keys, "patch_size")
    depth = keys.size("depth", "num_hidden_layers", "vt_num_hidden_layers", most=MAX_LAYERS)
    names = ("out_hidden_size",) if kind is _GLM else ("intermediate_size", "vt_intermediate_size")
    window = (keys.count("window_size") // patch) ** 2
    unbounded = min(depth, len(keys.items("fullatt_block_indexes") or ()))
    layers = {0: unbounded, window: depth - unbounded} if window else {0: depth}
    encoder = _encoder(keys, hidden, keys.size(*names, otherwise=4 * hidden), kind.gated, layers)

    tile = _side(keys, "image_size") if kind.most_tiles else 0
    positions = keys.count("num_position_embeddings") + 2 * keys.count("position_embedding_size") + (tile // patch) ** 2
    outputs = 1 + len(keys.items("deepstack_visual_indexes") or ())
    values = 3 * patch * patch * keys.size("temporal_patch_size", otherwise=1, most=64)
    projectors = outputs * kind.projector(hidden * min(merge, 64) ** 2, out)
    encoder.small_parameters = (values + positions) * hidden + projectors
    tile_tokens = whole.count("mm_tokens_per_image", "query_num") or max(1, (tile // patch // merge) ** 2)
    return Vision(encoder, patch, values, merge, outputs * out, kind.most_tokens, kind.most_tiles, tile, tile_tokens)


def _audio(whole: Keys, out: int) -> _core.Architecture:
    keys = whole.part("audio_config")
    hidden, depth = keys.size("d_model"), keys.size("encoder_layers", most=MAX_LAYERS)
    encoder = _encoder(keys, hidden, keys.size("encoder_ffn_dim"), False, {0: depth})
    encoder.small_parameters = hidden * (3 * hidden + out)  # about so much for the convolutions and the projection
    return encoder


def _holder(whole: Keys) -> Keys:
    return whole.part("thinker_config") if whole.get("thinker_config") else whole


def vision_of(whole: Keys, out: int) -> Vision | None:
    """`out` is the language model's hidden size. None also for a tower that is not a plain vision transformer."""
    with contextlib.suppress(InputError):
        return _vision(_holder(whole), out)
    return None


def towers_of(whole: Keys, out: int) -> list[_core.Architecture]:
    """That of images is the first."""
    towers = [vision.encoder] if (vision := vision_of(whole, out)) else []
    with contextlib.suppress(InputError):
        towers.append(_audio(_holder(whole), out))
    return towers
