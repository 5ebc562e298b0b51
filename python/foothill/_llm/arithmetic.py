"""In which type a chip multiplies the weights of a scheme."""

from collections.abc import Iterator

from foothill import _core
from foothill._llm.schemes import FP4, FP8, SCHEMES, spelling

_SHORT = {"int8": "w8a8", "mxfp8": "w8a8-mxfp8", "mxfp4": "w4a4-mxfp4", "w4a8-mxfp4": "w4a8-mxfp"}
# The types that the cube of a series cannot multiply.
_LACKING = {"310P": (FP8, FP4, "int4", "bfloat16"), "A2": (FP8, FP4), "A3": (FP8, FP4), "A5": ()}
_NARROW_TYPES = {FP8: "FP8", FP4: "FP4", "int4": "int4"}
_UNMEASURED = {"A5": "950", "310P": "310P"}


def scheme_named(text: str) -> str | None:
    name = _SHORT.get(spelling(text), spelling(text))
    return name if name in SCHEMES else None


def arithmetic(scheme: str, chip: _core.Chip) -> str:
    """Where the chip lacks the scheme's own, the weights are widened to 16 bits."""
    lacking, wanted = _LACKING[chip.series], SCHEMES[scheme].arithmetic
    return wanted if wanted not in lacking else "float16" if "bfloat16" in lacking else "bfloat16"


def caveats(scheme: str, chip: _core.Chip) -> Iterator[str]:
    """What to say beside any figure for these weights on this chip."""
    if chip.series in _UNMEASURED:
        yield (
            f"No measurement backs these figures: they have the {_UNMEASURED[chip.series]}'s published peaks and an "
            "A2's efficiency."
        )
    half = spelling(arithmetic("bf16", chip))
    if half != "bf16" and scheme != half:
        yield "The chip has no bf16, so what the checkpoint has in bf16 runs as fp16."
    if (wanted := SCHEMES[scheme].arithmetic) in _LACKING[chip.series] and wanted in _NARROW_TYPES:
        yield (
            f"The chip has no {_NARROW_TYPES[wanted]} arithmetic, so {scheme.upper()} weights are priced as widened to "
            f"{half}; --quant w8a8 is usual."
        )
