"""How a command starts and ends. Scripts parse its standard output, so all that foothill adds goes to the other."""

import argparse
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence

from foothill._io import terminal
from foothill._io.errors import InputError

FAILED = 1


def refuse(parser: argparse.ArgumentParser, flags: Mapping[str, str]) -> None:
    """Makes an error of each of these flags, with the reason that stands beside it."""

    class Refusal(argparse.Action):
        def __call__(self, *_: object) -> None:
            parser.error(f"{self.option_strings[0]} is not supported: {flags[self.option_strings[0]]}")

    for flag in flags:
        parser.add_argument(flag, nargs="*", action=Refusal, default=argparse.SUPPRESS, help=argparse.SUPPRESS)


def tell(notes: Iterable[str]) -> None:
    for note in notes:
        terminal.tell(note)


def run(
    parser: argparse.ArgumentParser, command: Callable[[argparse.Namespace], None], words: Sequence[str] | None
) -> None:
    try:
        command(parser.parse_args(words))
    except InputError as error:
        terminal.tell(error)
        sys.exit(FAILED)
