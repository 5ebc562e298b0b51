"""Predicts the denoising of a video."""

import argparse
from collections.abc import Sequence

from foothill._denoising.models import read_transformer
from foothill._io.errors import InputError
from tensor_cast._commands import denoising, options, running


def _generate(given: argparse.Namespace) -> None:
    group = given.ulysses_size * (2 if given.use_cfg and given.cfg_parallel else 1)
    if given.num_devices % group:
        halves = ", doubled by --cfg-parallel" * (group > given.ulysses_size)
        raise InputError(
            f"--num-devices {given.num_devices}: must be a multiple of {group}, the --ulysses-size{halves}"
        )
    is_sparse = given.attention_backend == "block_sparse_attention"
    if is_sparse and given.quantize_attention_action != "DISABLED":
        raise InputError("--attention-backend block_sparse_attention does not go with --quantize-attention-action")
    model = read_transformer(options.model_of(given))
    if not model.family.is_video:
        raise InputError(f"{model.name} makes images: use image_generate")
    sizes = {"height": given.height, "width": given.width, "frames": given.frame_num, "text_len": given.seq_len}
    sparse = {
        "attention": "block-sparse",
        "sparsity": given.attention_sparsity,
        "sparse_block": given.attention_block_size,
    }
    if given.attention_sparsity and not is_sparse:
        running.tell(["--attention-sparsity has no effect without --attention-backend block_sparse_attention"])
    denoising.report(given, model, **sizes, **(sparse if is_sparse else {}))


def main(words: Sequence[str] | None = None, prog: str = "python -m cli.inference.video_generate") -> None:
    parser = options.parser_of(prog, "Predict the denoising of a video.")
    add, positive = parser.add_argument, options.positive
    add("--seq-len", type=positive, required=True, help="tokens of text")
    add("--height", type=positive, default=400, help="pixels")
    add("--width", type=positive, default=832, help="pixels")
    add("--frame-num", type=positive, default=81, help="frames")
    add("--attention-backend", choices=("dense", "block_sparse_attention"), default="dense", help="of self-attention")
    add("--attention-block-size", type=positive, default=128, help="tokens")
    add("--attention-sparsity", type=options.share, default=0, help="the share of the key blocks that is skipped")
    denoising.add_flags(parser)
    running.run(parser, _generate, words)


if __name__ == "__main__":
    main()
