"""How the tokens of rf_v2 and rf_v3 lie in blocks. Tensors are [batch, heads, sequence, size]."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from torch import Tensor

from foothill._diffusion import rain_fusion
from mindiesd.utils import ParametersInvalid

Shape = Sequence[int] | None
Spans = Sequence[Mapping[str, Any]] | None


def _after_text(name: str, shape: Shape, text: int, tensor: Tensor, block: int) -> rain_fusion.Arrangement:
    tokens = tensor.shape[2]
    if not isinstance(shape, Sequence) or len(shape) != 3 or min(shape) < 1 or text < 0:
        raise ParametersInvalid(f"{name} must be (frames, height, width) and txt_len >= 0, but got {shape} and {text}.")
    if text + math.prod(shape) != tokens:
        raise ParametersInvalid(
            f"txt_len={text} and {name}={list(shape)} make {text + math.prod(shape)} tokens, but there are {tokens}."
        )
    return rain_fusion.after_text(rain_fusion.Clip(text, *shape), block, tensor.device)


def _among_text(spans: Sequence[Mapping[str, Any]], tensors: Sequence[Tensor], block: int) -> rain_fusion.Arrangement:
    tokens = tensors[0].shape[2]
    try:
        clips = [rain_fusion.Clip(int(span["start"]), *map(int, span["latent_shape"])) for span in spans]
    except (KeyError, TypeError, ValueError):
        clips = []
    edges = [0, *(edge for clip in clips for edge in (clip.start, clip.stop)), tokens]
    if not clips or any(min(clip[1:]) < 1 for clip in clips) or edges != sorted(edges) or tensors[1].shape[2] != tokens:
        raise ParametersInvalid(
            'video_spans must be a list of {"start": token, "latent_shape": [frames, height, width]}, in order, '
            f"apart, and within the {tokens} tokens that q, k and v each have, but is {spans}."
        )
    if arrangement := rain_fusion.among_text(clips, tokens, block, tensors[0].device):
        return arrangement
    raise ParametersInvalid("Too few tokens lie outside video_spans to begin each at a block; use dense attention.")


def sides_of(
    tensors: Sequence[Tensor], shapes: Sequence[Shape], text: int, spans: Spans, blocks: Sequence[int]
) -> list[rain_fusion.Arrangement]:
    """That of the queries, and that of the keys."""
    if spans is not None:
        return [_among_text(spans, tensors, blocks[0])] * 2
    return [
        _after_text("latent_shape_q", shapes[0], text, tensors[0], blocks[0]),
        _after_text("latent_shape_k", shapes[1] or shapes[0], text, tensors[1], blocks[1]),
    ]


def in_order(tensors: Sequence[Tensor], sides: Sequence[rain_fusion.Arrangement]) -> list[Tensor]:
    return [tensor.index_select(2, sides[index > 0].order) for index, tensor in enumerate(tensors)]
