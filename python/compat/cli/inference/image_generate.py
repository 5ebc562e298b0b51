"""Predicts the denoising of an image."""

import argparse
import math
from collections.abc import Sequence

from foothill._denoising.models import read_transformer
from foothill._io.errors import InputError
from tensor_cast._commands import denoising, options, running

_MOST_SOURCES = 3


def _source_tokens(height: int, width: int) -> int:
    """It is scaled to the area of 1024 x 1024, and each side rounded to 32 pixels, which are two tokens."""
    return math.prod(2 * max(1, round(32 * math.sqrt(ratio))) for ratio in (height / width, width / height))


def _generate(given: argparse.Namespace) -> None:
    if given.cfg_parallel and not given.use_cfg:
        raise InputError("--cfg-parallel needs --use-cfg")
    if given.num_devices != (needed := given.ulysses_size * (2 if given.cfg_parallel else 1)):
        raise InputError(
            f"--num-devices {given.num_devices}: must be {needed}, the --ulysses-size, doubled by --cfg-parallel"
        )
    if len(given.source_image_size) > _MOST_SOURCES:
        raise InputError(f"--source-image-size: at most {_MOST_SOURCES} images can be given")
    model = read_transformer(options.model_of(given))
    if model.family.is_video:
        raise InputError(f"{model.name} makes videos: use video_generate")
    if model.edits and not given.source_image_size:
        running.tell([f"{model.name} edits images, but no --source-image-size is given, so none is counted"])
    height, width = given.output_image_size
    sources = sum(_source_tokens(*size) for size in given.source_image_size)
    denoising.report(
        given, model, height=height, width=width, frames=1, text_len=given.text_seq_len, source_tokens=sources
    )


def main(words: Sequence[str] | None = None, prog: str = "python -m cli.inference.image_generate") -> None:
    parser = options.parser_of(prog, "Predict the denoising of an image.", linear_action="DISABLED")
    add, positive = parser.add_argument, options.positive
    add("--output-image-size", type=positive, nargs=2, metavar=("H", "W"), required=True, help="pixels")
    add("--text-seq-len", type=positive, required=True, help="tokens of text")
    add("--source-image-size", type=positive, nargs=2, metavar=("H", "W"), action="append", default=[], help="of each")
    denoising.add_flags(parser)
    running.run(parser, _generate, words)


if __name__ == "__main__":
    main()
