"""Whether a kernel fits a core's own memory, and what to do if it does not."""

import bisect
import dataclasses
import enum
import os

from foothill._triton.compiler import Built, Recipe, build
from foothill._triton.errors import Mistake
from foothill._triton_core import Need

_SPACES = ("ub", "cbuf", "cc")  # as the vendor's compiler calls UB, L1 and L0C
_MOST_LISTED = 6


class Fit(enum.IntEnum):
    SURE = 0
    UNDOUBLED = 1  # only if loops do not double their buffers
    DOUBTFUL = 2
    NONE = 3


def _fit(need: Need) -> Fit:
    sizes = {Fit.NONE: need.least_bytes, Fit.DOUBTFUL: need.bytes, Fit.UNDOUBLED: need.doubled_bytes}
    return next((fit for fit, size in sizes.items() if size > need.capacity), Fit.SURE)


def fit_of(built: Built) -> Fit:
    return min(max(map(_fit, built.kernel.needs)), Fit.NONE if built.is_modelled else Fit.DOUBTFUL)


def _kib(size: int) -> str:
    return f"{size / 1024:.4g} KiB" if size < 1000 << 10 else f"{size >> 10} KiB"


def _peak(built: Built, need: Need) -> str:
    places = list(built.builder.lines)
    file = places[need.peak[0].line][0]
    listed = []
    for live in need.peak[:_MOST_LISTED]:
        if live.bytes * 100 < need.capacity:
            break
        name = built.builder.names.get(live.value)
        what = "scratch" if live.is_scratch else f"`{name}`" if name else "a value"
        where, line = places[live.line]
        listed.append(
            f"{what} ({_kib(live.bytes)}, {'line ' if where == file else os.path.basename(where) + ':'}{line})"
        )
    rest = sum(live.bytes for live in need.peak[len(listed) :])
    others = [f"{len(need.peak) - len(listed)} more ({_kib(rest)})"] if rest * 100 >= need.capacity else []
    return "Live at the peak: " + ", ".join(listed + others) + "."


def _largest(recipe: Recipe, built: Built, name: str) -> str | None:
    """For that constant, with the others as they are."""

    def built_with(size: int) -> Built | None:
        try:
            return build(dataclasses.replace(recipe, kinds={**recipe.kinds, name: size}))
        except Mistake:
            return None

    def fits(size: int) -> bool:
        return (smaller := built_with(size)) is not None and fit_of(smaller) is Fit.SURE

    def sizes(each: Built) -> list[int]:
        return [need.doubled_bytes for need in each.kernel.needs]

    given = recipe.kinds[name]
    if (halved := built_with(given // 2)) is not None and sizes(halved) == sizes(built):
        return None
    power = next(filter(fits, (1 << bits for bits in reversed(range((given - 1).bit_length())))), None)
    if power is None:
        return None
    most = power + bisect.bisect_left(range(power + 1, min(2 * power, given)), True, key=lambda size: not fits(size))
    return f"{name}={most}" + (f" ({power} as a power of two)" if most != power else "")


def explain(recipe: Recipe, built: Built, blocks: list[str]) -> str:
    """`blocks` names the constants that may be sizes."""
    need = max(built.kernel.needs, key=_fit)
    fit, space = fit_of(built), _SPACES[need.space]
    size = need.doubled_bytes if fit is Fit.UNDOUBLED else need.bytes
    figures = f"requires {8 * size} bits while {8 * need.capacity} bits available"
    problem = {
        Fit.NONE: f"{space} overflow, {figures}!",
        Fit.DOUBTFUL: f"{space} probably overflows: by foothill's estimate the kernel {figures}.",
        Fit.UNDOUBLED: f"with its loop's buffers doubled, the kernel {figures} in {space}. Compilers before "
        "ascendnpu-ir 1.2.0 refuse it, unless multibuffer=False; later ones no longer overlap loads and arithmetic.",
    }[fit]
    largest = ", or ".join(filter(None, (_largest(recipe, built, name) for name in blocks)))
    return " ".join([problem, _peak(built, need), *([f"The largest that fits is {largest}."] if largest else [])])
