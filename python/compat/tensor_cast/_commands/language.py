"""What text_generate and throughput_optimizer share."""

import argparse
import math
from collections.abc import Iterator

from foothill import _chips, _core
from foothill._calibration import calibrate, profiles
from foothill._io.errors import InputError
from tensor_cast._commands import options, running

_FUSIONS = ("enable_multistream", "enable_sequence_parallel", "enable_matmul_allreduce", "enable_dispatch_ffn_combine")
_NO_MEASUREMENT = "no measurement of it exists"


def amount(text: str) -> float:
    if not 0 <= float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"{text} must be 0 or more")
    return float(text)


def add_flags(parser: argparse.ArgumentParser, reserved_gib: float) -> None:
    add, positive = parser.add_argument, options.positive
    add("--reserved-memory-gb", type=amount, default=reserved_gib, help="GiB that are set aside on each device")
    add("--prefix-cache-hit-rate", type=options.share, default=0, help="the share of a prompt that is cached")
    add("--quantize-lmhead", action="store_true", help="quantise the head too")
    add(
        "--quantize-non-expert-linear-action",
        type=str.upper,
        choices=options.LINEAR_ACTIONS,
        default="DISABLED",
        help="another scheme for all but the routed experts",
    )
    add("--mxfp4-group-size", type=positive, default=32, help="only 32 is modelled")
    add("--word-embedding-tp", choices=("col", "row"), help="split the embedding")
    add("--image-batch-size", type=positive, help="images in each prompt")
    add("--image-height", type=positive, help="pixels")
    add("--image-width", type=positive, help="pixels")
    add("--performance-model", choices=("analytic", "profiling"), action="append", help="what prices the kernels")
    add("--profiling-database-path", "--profiling-database", metavar="DIR", help="measured kernels")
    add("--compilation-config", nargs="*", choices=_FUSIONS, default=(), help="not modelled")
    add("--speculative-method", choices=("mtp", "dflash", "dspark"), help="only mtp is modelled")
    running.refuse(parser, dict.fromkeys(("--num-speculative-tokens", "--draft-model-config-path"), _NO_MEASUREMENT))


def check(given: argparse.Namespace) -> None:
    if given.speculative_method not in (None, "mtp"):
        raise InputError(f"--speculative-method {given.speculative_method} is not supported: {_NO_MEASUREMENT}")
    if "profiling" in (given.performance_model or ()) and not given.profiling_database_path:
        raise InputError("--performance-model profiling needs --profiling-database-path")
    if given.image_height or given.image_width or given.image_batch_size:
        if not (given.image_height and given.image_width):
            raise InputError("an image needs both --image-height and --image-width")
        given.image_batch_size = given.image_batch_size or 1


def measured(given: argparse.Namespace, device: str) -> _core.CostModel | None:
    if "profiling" not in (given.performance_model or ()):
        return None
    chip = _chips.resolve(device)
    return calibrate.measure(profiles.files_under(given.profiling_database_path), chip)[0].cost_model(chip)


def remarks(given: argparse.Namespace) -> Iterator[str]:
    if not given.compile:
        yield "a step is always priced as fused kernels, as with --compile"
    if given.compilation_config:
        yield f"--compilation-config {' '.join(given.compilation_config)} is not modelled"
    if given.mxfp4_group_size != 32:
        yield "--mxfp4-group-size is not modelled: a group is 32 weights"
    if given.profiling_database_path and "profiling" not in (given.performance_model or ()):
        yield "--profiling-database-path has no effect without --performance-model profiling"
    if given.quantize_linear_action.endswith("A8_STATIC"):
        yield f"{given.quantize_linear_action} is priced as the dynamic scheme"
