"""Fills a template. Everything that it is given is text, and is escaped; data for scripts is packed."""

import base64
import functools
import importlib.util
import json
import zlib
from pathlib import Path

import jinja2
from markupsafe import Markup

from foothill._calibration.summary import rests_on
from foothill._io import units
from foothill._pages import charts
from foothill._report import advice
from foothill._report.places import where

_HERE = Path(__file__).parent


def _deflate(data: bytes) -> str:
    return base64.b64encode(zlib.compress(data)).decode()


def pack(value: object) -> str:
    """For unpack() in page.js. Base 64 has no character that could end a script."""
    return _deflate(json.dumps(value, separators=(",", ":"), allow_nan=False).encode())


@functools.cache
def _plotly() -> str:
    spec = importlib.util.find_spec("plotly")  # its script is all that is needed, and importing it is slow
    assert spec is not None and spec.origin is not None
    return _deflate(Path(spec.origin).with_name("package_data").joinpath("plotly.min.js").read_bytes())


def _static(name: str) -> Markup:
    return Markup((_HERE / "static" / name).read_text(encoding="utf-8"))


def render(template: str, **values: object) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_HERE / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(static=_static, plotly=_plotly, advice=advice, palette=charts.PALETTE)
    environment.filters.update(
        counted=units.counted,
        duration=lambda seconds: units.duration(seconds).replace("us", "\N{MICRO SIGN}s"),
        figure=units.figure,
        pack=pack,
        percent=units.percent,
        rests_on=rests_on,
        scaled=units.scaled,
        sentence=lambda text: text[:1].upper() + text[1:],
        size=units.size,
        span=lambda seconds: units.span(seconds).replace("us", "\N{MICRO SIGN}s"),
        where=where,
    )
    return environment.get_template(template).render(**values)
