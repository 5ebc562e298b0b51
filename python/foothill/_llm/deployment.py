"""Lays a model out on devices."""

import re
from collections.abc import Mapping

from foothill import _core
from foothill._io.errors import InputError
from foothill._llm.config import Model

MAX_DEVICES = 1 << 16

# Bits of a weight, and the type of the arithmetic. No A2 or A3 cube multiplies FP8, so such weights are widened.
SCHEMES = {
    "bf16": (16, "bfloat16"),
    "fp16": (16, "float16"),
    "w8a8": (8, "int8"),
    "w8a16": (8, "bfloat16"),
    "w4a8": (4, "int8"),
    "w4a16": (4, "bfloat16"),
    "fp8": (8, "bfloat16"),
}
CACHE_BITS = {"bf16": 16, "fp16": 16, "int8": 8, "fp8": 8}
_SPELLINGS = {"none": "bf16", "disabled": "bf16", "bfloat16": "bf16", "float16": "fp16", "half": "fp16", "c8": "int8"}


def _spelling(text: str) -> str:
    plain = re.sub(r"[-_](dynamic|static|e\dm\d\w*)$", "", text.strip().lower())
    return _SPELLINGS.get(plain, plain)


def scheme(model: Model, quant: str | None) -> str:
    """The weights' scheme: the one asked for, else the checkpoint's."""
    name = _spelling(quant or model.quant)
    name = "w8a8" if name == "int8" else name
    if name in SCHEMES:
        return name
    what = (
        f"--quant {quant}: unknown scheme"
        if quant
        else f"{model.name} is quantised as {model.quant[:40]!r}, which is not modelled"
    )
    raise InputError(f"{what}; --quant takes {', '.join(SCHEMES)}")


def cache_scheme(kv_quant: str | None) -> str:
    name = _spelling(kv_quant or "bf16")
    if name not in CACHE_BITS:
        raise InputError(f"--kv-quant {kv_quant}: unknown scheme; it takes {', '.join(CACHE_BITS)}")
    return name


def _layout(sizes: Mapping[str, int]) -> _core.Layout:
    layout = _core.Layout()
    for name, size in sizes.items():
        setattr(layout, name, size)
    return layout


def flags(sizes: Mapping[str, int]) -> str:
    return " ".join(f"--{name} {sizes[name]}" for name in ("tp", "dp", "ep", "pp") if sizes[name] > 1) or "--tp 1"


def layouts(model: Model, devices: int) -> list[dict[str, int]]:
    """Every way to use so many devices that divides the model, the plainest first."""
    factors = [factor for factor in range(1, devices + 1) if devices % factor == 0]
    every = (
        {"tp": tp, "dp": devices // (tp * pp), "ep": ep, "pp": pp}
        for pp in factors
        for tp in reversed(factors)
        if devices % (tp * pp) == 0
        for ep in dict.fromkeys((1, devices // pp))
    )
    return [sizes for sizes in every if not _core.misfit(model.architecture, _layout(sizes))]


def deploy(
    model: Model,
    costs: _core.CostModel,
    *,
    tp: int | None = None,
    dp: int | None = None,
    ep: int | None = None,
    pp: int | None = None,
    quant: str | None = None,
    kv_quant: str | None = None,
    index_quant: str | None = None,
    dcp: int | None = None,
    pcp: int | None = None,
    drafts: bool = False,
    towers: bool = True,
) -> _core.Deployment:
    """Without `dp`, there are as many data-parallel ranks as `ep` needs."""
    for name, size in (("tp", tp), ("dp", dp), ("ep", ep), ("pp", pp)):
        if size is not None and not 1 <= size <= MAX_DEVICES:
            raise InputError(f"--{name} {size}: must be from 1 to {MAX_DEVICES:,}")
    tp, ep, pp = tp or 1, ep or 1, pp or 1
    sizes = {"tp": tp, "dp": dp or max(1, ep // tp), "ep": ep, "pp": pp}
    devices = tp * sizes["dp"] * pp
    if devices > MAX_DEVICES:
        raise InputError(f"{flags(sizes)}: that is more than {MAX_DEVICES:,} devices")
    layout = _layout(sizes | {"dcp": dcp or 1, "pcp": pcp or 1, "drafts": drafts, "towers": towers})
    if reason := _core.misfit(model.architecture, layout):
        sound = [size for size in range(1, 65) if not _core.misfit(model.architecture, _layout({"tp": size}))]
        alike = "; ".join(flags(other) for other in layouts(model, devices)[:4])
        raise InputError(
            f"{model.name}: {reason}. --tp can be {', '.join(map(str, sound))}. "
            f"On {devices} device{'s' * (devices > 1)}, these divide: {alike}"
        )
    bits, arithmetic = SCHEMES[scheme(model, quant)]
    if scheme(model, quant) == "fp8" and costs.chip.series == "A5":
        arithmetic = "float8_e4m3fn"
    for part in ("attention", "linear_attention", "mlp", "shared_experts", "experts"):
        setattr(layout, part, _core.Precision(bits, bits / 8 + (bits == 4) * 4 / 128, arithmetic))
    layout.index_cache_bits = CACHE_BITS[cache_scheme(index_quant)]
    layout.cache_bits = CACHE_BITS[cache_scheme(kv_quant)]
    return _core.Deployment(model.architecture, layout, costs)
