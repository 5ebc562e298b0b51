"""The options that `estimate` has for a language model."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any

from foothill._cli.serving_options import LAYOUT, option
from foothill._io.errors import InputError

_KINDS: dict[str, Any] = {"N": int, "GIB": float, "WxH": str}
_OPTIONS = {
    "input_len": ("N", "Tokens of each prompt. Default: 1024."),
    "output_len": ("N", "Tokens that each makes. Default: 128."),
    "context_len": ("N", "Tokens that are cached before the prompt."),
    "draft_tokens": ("N", "Of speculative decoding, in each step."),
    "images": ("N", "In each prompt."),
    "image_size": ("WxH", "In pixels. Default: 1024x1024."),
    "dcp": ("N", "Devices of the tp group that split each sequence's cache."),
    "part_tp": ("PART=N", "Devices that split embedding, o_proj, mlp, shared_experts, experts, head or vision."),
    "part_quant": ("PART=Q", "The scheme of attention, linear_attention, mlp, shared_experts, experts or head."),
    "redundant_experts": ("N", "Copies of experts in each layer."),
    "layers": ("N", "Keep only the first layers."),
    "reserved_gib": ("GIB", "Set aside on each device. Default: what the driver keeps."),
}

LANGUAGE = LAYOUT | {
    name: Annotated[_KINDS.get(metavar, list[str]) | None, option(f"--{name.replace('_', '-')}", metavar, text)]
    for name, (metavar, text) in _OPTIONS.items()
}


def by_part(flag: str, words: Sequence[str] | None, kind: Callable[[str], Any]) -> dict[str, Any] | None:
    found = {}
    for word in ",".join(words).split(",") if words else ():
        try:
            part, value = word.split("=")
            found[part.strip().replace("-", "_")] = kind(value)
        except ValueError:
            raise InputError(f"{flag} {word[:40]}: write {_OPTIONS[flag[2:].replace('-', '_')][0]}") from None
    return found or None
