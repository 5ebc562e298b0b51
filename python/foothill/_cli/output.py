"""Where a command's result goes: --json and --html, and then the terminal."""

import sys
from collections.abc import Iterable, Mapping
from typing import Any

from foothill._io import terminal
from foothill._io.documents import json_text
from foothill._io.errors import InputError
from foothill._io.outputs import Destinations


class Outputs:
    def __init__(self, command: str, json: str | None, html: str | None = None, inputs: Iterable[str] = ()) -> None:
        self._command = command
        self._destinations = Destinations.checked({"--json": json, "--html": html}, inputs)

    def _page(self, document: Mapping[str, Any]) -> str:
        from foothill._pages import page

        return page(self._command, dict(document))

    def deliver(self, document: Mapping[str, Any], summary: str) -> None:
        makers = {"--json": lambda: json_text(document), "--html": lambda: self._page(document)}
        problems = self._destinations.write(makers)
        terminal.show(summary, sys.stderr if self._destinations.takes_standard_output else sys.stdout)
        if problems:
            raise InputError("; ".join(problems))
