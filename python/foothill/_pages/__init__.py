"""A command's JSON document as one web page that needs no network."""

from collections.abc import Callable

from foothill._pages import costs, render, run, serving
from foothill._report.record import Json

# Each kind has a template of its name, and a function that works out what that needs besides the document.
_KINDS: dict[str, Callable[[Json], Json]] = {
    "run": run.run,
    "estimate": costs.estimate,
    "compare": costs.compare,
    "simulate": serving.simulate,
    "tune": serving.tune,
}


def page(kind: str, document: Json) -> str:
    return render.render(f"{kind}.html", doc=document, **_KINDS[kind](document))
