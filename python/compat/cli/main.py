"""The `msmodeling` command. Each of its commands is a module with `main(words, prog)`."""

import argparse
import importlib
import sys
from importlib.metadata import version

_INFERENCE = {
    "text-generate": "predict one forward step of a language model",
    "throughput-optimizer": "find the layout and concurrency with the most throughput",
    "video-generate": "predict the denoising of a video",
    "image-generate": "predict the denoising of an image",
}


def main() -> None:
    parser = argparse.ArgumentParser("msmodeling", description="The commands of msmodeling, served by foothill.")
    parser.add_argument("-V", "--version", action="version", version=f"msmodeling, by foothill {version('foothill')}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    inference = commands.add_parser("inference", help="size a model").add_subparsers(required=True, metavar="COMMAND")
    for name, about in _INFERENCE.items():
        module = f"cli.inference.{name.replace('-', '_')}"
        inference.add_parser(name, help=about, add_help=False).set_defaults(module=module)
    commands.add_parser("optix", help="search a server's settings", add_help=False).set_defaults(module="cli.optix")
    words = sys.argv[1:]
    if "model-adapter" in words[:2]:
        parser.error("model-adapter is not supported: it serves the development of the vendor's own simulator")
    depth = 2 if words[:1] == ["inference"] else 1
    module = parser.parse_args(words[:depth]).module
    importlib.import_module(module).main(words[depth:], " ".join(["msmodeling", *words[:depth]]))
