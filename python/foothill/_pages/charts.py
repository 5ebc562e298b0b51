"""Plotly figures as plain data. page.js gives them the page's colours."""

import html
import textwrap
from collections.abc import Sequence

from foothill._io.reading import Json

BLUE, TEAL, AMBER, PURPLE, RED, GREY = "#3b82f6", "#14a394", "#e8960c", "#9061f9", "#e5484d", "#8b93a1"
PALETTE = (BLUE, TEAL, AMBER, PURPLE, RED, "#d6409f", "#65a30d", "#0ea5e9", "#a16207", "#f97316", "#4f46e5", GREY)

Values = Sequence[float | None]


def text(*lines: str) -> str:
    """Plotly reads some HTML in its labels, and a user's text must stay text."""
    return "<br>".join(html.escape(part, quote=False) for line in lines for part in textwrap.wrap(line, 60))


def axis(title: str, log: bool = False, **more: object) -> Json:
    scale = {"type": "log", "exponentformat": "SI", "minorloglabels": "complete"} if log else {"rangemode": "tozero"}
    return {"title": {"text": text(title), "standoff": 10}, **scale, **more}


def line(name: str, x: Values, y: Values, colour: str, **style: object) -> Json:
    return {"type": "scatter", "mode": "lines", "name": text(name), "x": x, "y": y, "line": {"color": colour, **style}}


def guide(name: str, x: Values, y: Values, dash: str = "solid", **more: object) -> Json:
    """A line to judge the data by."""
    return {**line(name, x, y, GREY, dash=dash, width=1.5), "hoverinfo": "skip", **more}


def tint(colour: str) -> str:
    return "rgba({}, {}, {}, 0.2)".format(*bytes.fromhex(colour[1:]))


def area(name: str, x: Values, y: Values) -> Json:
    """A region to judge the data by."""
    return {**line(name, x, y, GREY, width=0), "hoverinfo": "skip", "fill": "toself", "fillcolor": tint(GREY)}


def points(name: str, x: Values, y: Values, labels: Sequence[Sequence[str]], colour: str, **marker: object) -> Json:
    return {
        "type": "scatter",
        "mode": "markers",
        "name": text(name),
        "x": x,
        "y": y,
        "hovertext": [text(*lines) for lines in labels],
        "hoverinfo": "text",
        "marker": {"color": colour, "size": 8, "opacity": 0.8, **marker},
    }


def chart(traces: Sequence[Json], x: Json, y: Json, **layout: object) -> Json:
    return {"data": traces, "layout": {"xaxis": x, "yaxis": y, **layout}}
