"""A command's result: as JSON text, and as the dict that a notebook shows as its page."""

import html
import itertools
import json
from collections.abc import Callable, Iterator, Mapping
from typing import Any

_PIECES_AT_A_TIME = 8192


def json_text(document: Mapping[str, Any]) -> Iterator[str]:
    """In parts, since the whole may take many times the document's own memory."""
    pieces = json.JSONEncoder(indent=2).iterencode(document)
    while part := "".join(itertools.islice(pieces, _PIECES_AT_A_TIME)):
        yield part
    yield "\n"


class Report(dict[str, Any]):
    """It is copied, pickled and saved as a plain dict."""

    def __init__(self, document: Mapping[str, Any], page: Callable[[], str]) -> None:
        import yaml

        super().__init__(document)
        self._page = page
        for dumper in (yaml.representer.SafeRepresenter, yaml.representer.Representer):
            dumper.add_representer(Report, dumper.represent_dict)

    def __reduce__(self) -> tuple[type, tuple[dict[str, Any]]]:
        return dict, (dict(self),)

    def _repr_html_(self) -> str:
        # The frame keeps the page's styles and scripts from the notebook, and the base keeps its links in the page.
        page = html.escape(self._page().replace("<head>", '<head><base href="about:srcdoc">', 1))
        style = "width:100%;height:720px;border:0"
        return f'<div><iframe title="foothill" sandbox="allow-scripts" style="{style}" srcdoc="{page}"></iframe></div>'
