"""The command line. Each command imports what it needs, so that --help is quick and nothing loads torch."""

import sys

from foothill._cli import costs, kernels, measured, reports, run, serving  # noqa: F401  (they add their commands)
from foothill._cli.app import app
from foothill._io import terminal
from foothill._io.errors import BAD_INPUT, BuildError, InputError


def main() -> None:
    try:
        app(prog_name="foothill")
    except (InputError, BuildError) as error:
        terminal.tell(error)
        sys.exit(BAD_INPUT)
