"""The layout of a table of operators. It needs no torch."""

from collections.abc import Mapping, Sequence

BOUND_COLUMNS = ("memory %", "comm %", "mma %", "gp %")


def time_text(seconds: float) -> str:
    unit, size = next((each for each in (("s", 1.0), ("ms", 1e-3), ("us", 1e-6)) if seconds >= each[1]), ("ns", 1e-9))
    return f"{seconds / size:.3f}{unit}"


def header(models: Sequence[str], by_shapes: bool, with_bounds: bool) -> list[str]:
    names = ["Name", *[f"Bound ({models[0]})"] * with_bounds, *["Input Shapes"] * by_shapes]
    figures = ["total", "avg", *BOUND_COLUMNS * with_bounds]
    return [*names, *(f"{model} {figure}" for model in models for figure in figures), "# of Calls"]


def shares(parts: Sequence[float]) -> list[str]:
    return [f"{part / (sum(parts) or 1):.2%}" for part in parts]


def laid_out(titles: Sequence[str], rows: Sequence[Sequence[str]], totals: Mapping[str, float]) -> str:
    widths = [max(map(len, column)) for column in zip(titles, *rows, strict=True)]
    rule = ["-" * width for width in widths]
    lines = [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])])
        for row in (rule, titles, rule, *rows, rule)
    ]
    return "\n".join([*lines, *(f"Total time for {model}: {time_text(seconds)}" for model, seconds in totals.items())])
