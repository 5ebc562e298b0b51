"""The options that `estimate` has for a diffusers pipeline."""

from typing import Annotated, Any

from foothill._cli.serving_options import option

_KINDS: dict[str, Any] = {"N": int, "X": float, "": bool}
_OPTIONS = {
    "height": ("N", "pixels. This and what follows default to the pipeline's own."),
    "width": ("N", "pixels."),
    "frames": ("N", "of a video."),
    "text_len": ("N", "tokens of the prompt, as padded."),
    "source_images": ("N", "that are edited."),
    "steps": ("N", "of denoising."),
    "guidance": ("", "a second pass in each step, on the negative prompt."),
    "guidance_parallel": ("", "make that pass on as many devices again."),
    "ulysses": ("N", "devices that share the tokens."),
    "compile": ("", "fuse the blocks as MindIE-SD's backend does."),
    "attention": ("KIND", "dense, laser, sparse, block-sparse or 8-bit."),
    "sparsity": ("X", "the share of the key blocks that sparse attention skips. Default: 0.8."),
    "cache": ("KIND", "attention or block."),
    "cache_hits": ("N", "the steps that hit the cache. Default: 30% of them."),
    "cache_blocks": ("FIRST:END", "the blocks that it covers. Default: all."),
    "offload": ("KIND", "blocks, fetched as they run; or model, each on the device only while it works."),
}


def _option(name: str, metavar: str, text: str) -> object:
    flag = "--guidance/--no-guidance" if name == "guidance" else f"--{name.replace('_', '-')}"
    return Annotated[_KINDS.get(metavar, str) | None, option(flag, metavar or None, f"Diffusion: {text}")]


DIFFUSION = {name: _option(name, *about) for name, about in _OPTIONS.items()}
