"""Where a command's result goes: the terminal, --json and --html."""

import json
import os
import sys
from collections.abc import Iterable, Mapping
from typing import Any

from foothill import _files
from foothill._errors import InputError


class Outputs:
    """Made before the work, so that a bad path is refused before any time is spent."""

    def __init__(self, json: str | None, html: str | None = None, inputs: Iterable[str] = ()) -> None:
        self._json, self._html = json, html
        taken = {os.path.realpath(path): "an input" for path in inputs}
        for option, destination in (("--json", json), ("--html", html)):
            if destination is not None:
                _files.check_writable(destination, option)
                owner = taken.setdefault(os.path.realpath(destination), option)
                if owner != option and destination != os.devnull:
                    raise InputError(f"{option} {destination}: that is also {owner}")

    def deliver(self, kind: str, document: Mapping[str, Any], summary: str) -> None:
        piped = _files.STANDARD_OUTPUT in (self._json, self._html)
        print(summary, file=sys.stderr if piped else sys.stdout)
        if self._json is not None:
            _files.write_text(self._json, json.dumps(document, indent=2) + "\n")
        if self._html is not None:
            from foothill._pages import page

            _files.write_text(self._html, page(kind, document))
