"""A command's JSON document as one web page that needs no network."""

from collections.abc import Callable

from foothill._io.reading import Json
from foothill._pages import comparison, diff, estimate, render, run, serving

# Each page has a template of its name, and a function that works out what that needs besides the document.
_PAGES: dict[str, Callable[[Json], Json]] = {
    "run": run.run,
    "estimate": estimate.estimate,
    "diffusion": estimate.diffusion,
    "simulate": serving.simulate,
    "tune": serving.tune,
    "compare_kernels": comparison.kernels,
    "compare_serving": comparison.serving,
    "diff": diff.diff,
}


def page(command: str, document: Json) -> str:
    name = f"compare_{document['kind']}" if command == "compare" else command
    name = "diffusion" if command == "estimate" and document.get("kind") else name
    return render.render(f"{name}.html", command=command, doc=document, **_PAGES[name](document))
