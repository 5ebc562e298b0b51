"""Where a command's result goes: the terminal, --json and --html."""

import json
import sys
from collections.abc import Iterable, Mapping
from typing import Any

from foothill import _files


class Outputs:
    """Made before the work, so that a bad path is refused before any time is spent."""

    def __init__(self, json: str | None, html: str | None = None, inputs: Iterable[str] = ()) -> None:
        self._json, self._html = json, html
        given = {option: path for option, path in (("--json", json), ("--html", html)) if path is not None}
        _files.check_apart(given, dict.fromkeys(inputs, "an input"))

    def deliver(self, kind: str, document: Mapping[str, Any], summary: str) -> None:
        piped = _files.STANDARD_OUTPUT in (self._json, self._html)
        print(summary, file=sys.stderr if piped else sys.stdout)
        if self._json is not None:
            _files.write_text(self._json, json.dumps(document, indent=2) + "\n")
        if self._html is not None:
            from foothill._pages import page

            _files.write_text(self._html, page(kind, dict(document)))
