"""`msmodeling optix`: searches the target fields of a config.toml, on simulated servers."""

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from foothill import _chips
from foothill._io import terminal, writing
from foothill._io.documents import json_text
from foothill._io.errors import InputError
from foothill._serving.summary import verdict_lines
from foothill._tuning import vendor_file
from foothill._tuning.vendor_load import BENCHMARKS
from tensor_cast._commands import running

_PREFIX = "MODEL_EVAL_STATE_"
_PATH_VARIABLE = _PREFIX + "CONFIG_PATH"
# Flags of `foothill tune`, for what the vendor's optimizer learns from the machine that it runs on.
_OWN = {
    "device": (str, f"the chip; by default {_chips.DEFAULT}"),
    "calibration": (str, "a folder of your own measurements"),
    "cards": (int, "the cards that there are"),
    "mindie_config": (str, "MindIE's config.json"),
    "input_len": (int, "tokens of a prompt"),
    "output_len": (int, "tokens of an answer"),
    "workload": (str, "a trace of requests"),
    "trials": (int, "the most settings to try"),
    "verify": (int, "start real servers, for so many of the best settings"),
    "server_command": (str, "starts a real server"),
    "server_url": (str, "where that answers"),
    "benchmark_command": (str, "drives its load"),
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.print_usage(sys.stderr)
        raise InputError(message)


def _config_files(given: str | None) -> list[str]:
    """Each replaces keys of those before it. Other programs have a config.toml too."""
    usual = [path for path in (os.path.expanduser("~/config.toml"), "config.toml") if os.path.isfile(path)]
    named = [path for path in (os.environ.get(_PATH_VARIABLE) or None, given) if path is not None]
    paths = [path for path in usual if not vendor_file.read_one(path).is_foreign] + named
    if not paths:
        raise InputError(
            f"there is no config.toml of the optimizer's here or at home; give -c FILE or {_PATH_VARIABLE}"
        )
    return list({os.path.realpath(path): path for path in reversed(paths)}.values())[::-1]


def _optimize(arguments: argparse.Namespace) -> None:
    from foothill._tuning.summary import summary  # slow to import
    from foothill._tuning.tuning import tune

    paths = _config_files(arguments.config)
    file = vendor_file.read_files(paths)
    output = os.path.expanduser(file.output or "result")
    store = os.path.join(os.path.expanduser(file.data_storage.store_dir) or os.path.join(output, "store"), "")
    backups = os.path.join(output, "bak")
    for folder in [store, *[backups] * arguments.backup]:
        writing.check_folder(folder, "the folder")
    running.tell([f"reading {', then '.join(paths)}"])
    variables = [name for name in os.environ if name.upper().startswith(_PREFIX) and name != _PATH_VARIABLE]
    running.tell(f"{name} is not read; write its key in the file" for name in variables)
    if arguments.verify:  # real trials take minutes each, so they are kept as they end
        writing.make_folder(store)
    document = tune(
        arguments.model_id or arguments.model,
        config=paths,
        engine=arguments.engine,
        benchmark=arguments.benchmark,
        resume=store if arguments.load_breakpoint else None,
        study=os.path.join(store, "foothill-tune.db") if arguments.verify else None,
        csv=store,
        progress=True,
        **{name: value for name in _OWN if (value := getattr(arguments, name)) is not None},
    )
    doubts = verdict_lines(document)
    terminal.show(summary(document).removesuffix("\n".join(doubts)) + f"The trials are in {document['csv']}")
    if not (_chips.is_given(arguments.device) or arguments.calibration):
        doubts.append(f"The chip is taken to be {document['device']}; see --device.")
    if not arguments.verify:
        doubts.append("No server was started, and every figure is predicted; --verify N tries the N best for real.")
    running.tell(doubts)
    if arguments.backup:
        writing.make_folder(backups)
        writing.write_text(path := os.path.join(backups, Path(document["csv"]).stem + ".json"), json_text(document))
        terminal.show(f"Their full settings and figures are in {path}")
    if document["verification"] and not any(check["measured"] for check in document["verification"]):
        raise InputError("every real trial failed")


def main(words: Sequence[str] | None = None, prog: str = "msmodeling optix") -> None:
    parser = _Parser(prog, description="Searches a server's settings for the most throughput within latency limits.")
    add = parser.add_argument
    add("-e", "--engine", choices=("vllm", "mindie"), default="vllm", help="by default vllm")
    spellings = "-b", "--benchmark", "--benchmark-policy", "--benchmark_policy"
    add(*spellings, choices=BENCHMARKS, default=BENCHMARKS[0], help=f"whose load is sent; by default {BENCHMARKS[0]}")
    add("-c", "--config", metavar="FILE", help="read after ~/config.toml and ./config.toml")
    add("-lb", "--load-breakpoint", "--load_breakpoint", action="store_true", help="start from the stored trials")
    add("--backup", action="store_true", help="also keep every trial's full settings and figures")
    own = parser.add_argument_group("foothill's own")
    own.add_argument("model", nargs="?", metavar="MODEL", help="a folder or a hub's id, in place of the file's")
    own.add_argument("--model", "--model-id", dest="model_id", metavar="MODEL", help="the same")
    for name, (kind, about) in _OWN.items():
        own.add_argument(f"--{name.replace('_', '-')}", type=kind, help=about)
    running.run(parser, _optimize, words)


if __name__ == "__main__":
    main()
