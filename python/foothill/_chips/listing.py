"""`foothill devices`: the chips and their figures."""

from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from foothill import _chips, _core

FORMAT = 1


def _chosen(device: str | None) -> list[_core.Chip]:
    return _core.chips() if device is None else [_chips.resolve(device)]


def devices(device: str | None = None) -> dict[str, Any]:
    """The figures of every built-in chip, or of the one given."""
    return {"format": FORMAT, "default": _chips.DEFAULT, "devices": list(map(_chips.describe, _chosen(device)))}


def summary(device: str | None) -> str:
    table = Table(
        box=box.SIMPLE_HEAD,
        caption=f"The default is {_chips.DEFAULT}. An A3 or 310P device is half a card.",
        pad_edge=False,
    )
    table.add_column("device", no_wrap=True)
    for title in ("series", "cube\ncores", "MHz", "16-bit\nTFLOP/s", "memory\nGiB", "memory\nGB/s"):
        table.add_column(title, justify="right")
    for chip in _chosen(device):
        figures = (
            chip.clock_hz / 1e6,
            chip.cube_bf16_flops / 1e12,
            chip.memory_bytes / 2**30,
            chip.memory_bytes_per_second / 1e9,
        )
        table.add_row(Text(chip.name), chip.series, str(chip.cube_cores), *(f"{figure:.0f}" for figure in figures))
    console = Console(color_system=None)
    with console.capture() as text:
        console.print(table)
    return text.get().rstrip("\n")
