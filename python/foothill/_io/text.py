"""Plain tables for the terminal. Rich takes longer to import than an estimate takes to make."""

from collections.abc import Sequence

from foothill._io.terminal import inert


def table(rows: Sequence[Sequence[str]], text_columns: int = 1) -> list[str]:
    """Indented lines. The columns after the first `text_columns` are figures, and set to the right."""
    rows = [list(map(inert, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    aligns = [str.ljust] * text_columns + [str.rjust] * (len(widths) - text_columns)
    cells = ([align(cell, width) for align, cell, width in zip(aligns, row, widths, strict=True)] for row in rows)
    return [("  " + "  ".join(row)).rstrip() for row in cells]
