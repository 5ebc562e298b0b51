"""The flags of all four `inference` commands."""

import argparse
import os
from collections.abc import Callable

from foothill import _chips
from foothill._io.errors import InputError
from foothill._llm.parts import PARTS
from tensor_cast._commands.running import refuse

LINEAR_ACTIONS = {  # each with foothill's scheme
    "DISABLED": "bf16",
    **{f"{name.upper()}_{how}": name for name in ("w8a16", "w8a8", "w4a8") for how in ("STATIC", "DYNAMIC")},
    "FP8": "fp8",
    "MXFP4": "w4a4-mxfp4",
}
ATTENTION_ACTIONS = {"DISABLED": "bf16", "INT8": "int8", "FP8": "fp8"}

DEVELOPMENT = "it serves the development of the vendor's own simulator"


def scheme(action: str) -> str:
    name = str(getattr(action, "value", action))
    return LINEAR_ACTIONS.get(name.upper(), name)


def part_quant(action: str, non_expert_action: str, quantises_head: bool) -> dict[str, str]:
    experts, others = scheme(action), scheme(non_expert_action)
    others = experts if others == "bf16" else others
    return dict.fromkeys(PARTS, others) | {"experts": experts, "head": others if quantises_head else "bf16"}


def at_least(least: int) -> Callable[[str], int]:
    def integer(text: str) -> int:
        if not least <= int(text) < 1 << 31:
            raise argparse.ArgumentTypeError(f"{text} must be from {least} to {(1 << 31) - 1:,}")
        return int(text)

    return integer


positive = at_least(1)


def share(text: str) -> float:
    if not 0 <= float(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} must be from 0 to below 1")
    return float(text)


def parser_of(
    prog: str, about: str, *, linear_action: str = "W8A8_DYNAMIC", several_devices: bool = False
) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog, description=about, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    add = parser.add_argument
    add("model", nargs="?", help="a folder, or a hub's id")
    add("--model-id", "--model_id", help="the same")
    add("--remote-source", choices=("huggingface", "modelscope"), default="huggingface", help="the hub")
    add(
        "--device",
        nargs="+" if several_devices else None,
        default=["TEST_DEVICE"] if several_devices else "TEST_DEVICE",
        help=f"{', '.join(_chips.SERVERS)}; or a chip or device file of foothill's",
    )
    add("--num-devices", "--world-size", type=positive, default=1, help="all devices together")
    add("--chrome-trace-file", "--chrome-trace", metavar="FILE", help="write the kernels as a trace")
    add("--quantize-linear-action", type=str.upper, choices=LINEAR_ACTIONS, default=linear_action, help="the weights")
    add("--quantize-attention-action", type=str.upper, choices=ATTENTION_ACTIONS, default="DISABLED", help="attention")
    add("--compile", action="store_true", help="fuse operators")
    add("--compile-allow-graph-break", action="store_true", help="changes no answer")
    add("--log-level", help="changes no answer")
    add("-v", "--verbose", action="count", help="changes no answer")
    add("-q", "--quiet", action="count", help="changes no answer")
    refuse(parser, dict.fromkeys(("--fusion-plugin", "--graph-log-path", "--export-empirical-metrics"), DEVELOPMENT))
    return parser


def model_of(arguments: argparse.Namespace) -> str:
    """It also tells foothill which hub to ask."""
    given = {arguments.model, arguments.model_id} - {None}
    if len(given) != 1:
        raise InputError("name one model, as the first argument or with --model-id")
    if arguments.remote_source == "modelscope":
        os.environ["VLLM_USE_MODELSCOPE"] = "1"
    return str(given.pop())
