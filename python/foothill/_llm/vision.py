"""What an image costs: tokens of the prompt, time and memory."""

import math
import re

from foothill import _core
from foothill._io.errors import InputError
from foothill._llm.config import Model
from foothill._llm.keys import Keys
from foothill._llm.towers import Vision, vision_of

_LARGEST_SIDE = 1 << 16


def pixels_of(size: str | None) -> tuple[int, int]:
    """The width and the height that --image-size gives."""
    if not (found := re.fullmatch(r"([1-9]\d{0,4})[xX]([1-9]\d{0,4})", size or "1024x1024")):
        raise InputError(f"--image-size {str(size)[:40]}: write WIDTHxHEIGHT, such as 1280x720")
    return int(found[1]), int(found[2])


def _vision(model: Model) -> Vision | None:
    return vision_of(Keys(model.path, model.config, {}), model.architecture.hidden)


def _cut(vision: Vision, width: int, height: int) -> tuple[int, _core.Span]:
    """The tokens of an image, and the sequences of patches that the encoder takes."""
    if vision.tile:
        tiles = math.ceil(width / vision.tile) * math.ceil(height / vision.tile)
        tiles = min(tiles + (tiles > 1), vision.most_tiles)
        return tiles * vision.tile_tokens, _core.Span(tiles, max(1, vision.tile // vision.patch) ** 2)
    side = vision.patch * vision.merge
    across, down = (max(1, round(pixels / side)) for pixels in (width, height))
    if across * down > vision.most_tokens:
        shrink = math.sqrt(width * height / vision.most_tokens)
        across, down = (max(1, int(pixels / shrink)) for pixels in (width, height))
    tokens = min(across * down, vision.most_tokens)
    return tokens, _core.Span(1, tokens * vision.merge**2)


def _image(model: Model, width: int, height: int) -> tuple[int, _core.Span]:
    if (vision := _vision(model)) is None:
        what = "has no vision tower that is modelled" if model.multimodal else "takes no images"
        raise InputError(f"{model.name} {what}; leave out --images, and add their tokens to --input-len")
    return _cut(vision, width, height)


def image_tokens_of(model: Model, width: int, height: int) -> int:
    return _image(model, width, height)[0]


def patches_of(model: Model, width: int, height: int) -> _core.Span:
    return _image(model, width, height)[1]


def image_cost(model: Model, placed: _core.Deployment, width: int, height: int) -> tuple[int, float]:
    """The prompt tokens of one image, and the predicted seconds of its encoding."""
    tokens, patches = _image(model, width, height)
    return tokens, placed.tower(0).step_seconds([patches], 0)


def profile_bytes(model: Model, placed: _core.Deployment, step_tokens: int) -> float:
    """What vLLM's start-up takes from the cache's budget, when it encodes a step's worth of the largest images."""
    if not placed.layout.towers or (vision := _vision(model)) is None:
        return 0
    tokens, span = _cut(vision, _LARGEST_SIDE, _LARGEST_SIDE)
    images = max(1, step_tokens // tokens)
    patches = images * span.sequences * span.new_tokens
    # The pixels are fp32. The results are 16-bit, and are copied as they are joined.
    ends = 4 * patches * vision.patch_values + 4 * images * tokens * vision.token_values
    return placed.tower(0).activation_bytes(patches) + ends
