"""Lays a model out on devices."""

import sys
from collections.abc import Iterator, Mapping

from foothill import _core
from foothill._io.errors import InputError
from foothill._llm import arithmetic
from foothill._llm.config import Model
from foothill._llm.parts import PARTS, Weights, usual
from foothill._llm.schemes import CACHE_BITS, SCHEMES, spelling

MAX_DEVICES = 1 << 16
LOGIT_BYTES = 6  # as computed, and in fp32 for sampling

SPLIT_PARTS = ("embedding", "o_proj", "mlp", "shared_experts", "experts", "head", "vision")

_MOST_DISPATCHED_ON_A2 = 512  # tokens: those of the largest graph


def scheme(model: Model, quant: str | None) -> str:
    """The weights' scheme: the one asked for, else the checkpoint's."""
    if name := arithmetic.scheme_named(quant or model.quant):
        return name
    what = (
        f"--quant {quant}: unknown scheme"
        if quant and quant != model.quant
        else f"{model.name} is quantised as {model.quant[:40]!r}, which is not modelled"
    )
    raise InputError(f"{what}; --quant takes {', '.join(SCHEMES)}")


def cache_scheme(kv_quant: str | None) -> str:
    name = spelling(kv_quant or "bf16")
    name = "fp8" if name in ("mxfp8", "hif8") else name
    if name not in CACHE_BITS:
        raise InputError(f"--kv-quant {kv_quant}: unknown scheme; it takes {', '.join(CACHE_BITS)}")
    return name


def _weights(model: Model, quant: str, part: str) -> Weights:
    own = model.parts.get(part) if quant == model.quant else None
    return own or usual(quant, part, has_experts=model.architecture.experts > 0)


def caveats(model: Model, quant: str | None, chip: _core.Chip) -> Iterator[str]:
    """What to say beside any figure for these weights on this chip."""
    return arithmetic.caveats(scheme(model, quant), chip)


def _layout(sizes: Mapping[str, int]) -> _core.Layout:
    layout = _core.Layout()
    for name, size in sizes.items():
        setattr(layout, name, size)
    return layout


def _most_dispatched_tokens(model: Model, ep: int, chip: _core.Chip) -> int:
    """As vllm-ascend chooses. An A2 dispatches only small steps, to few experts on each of many devices."""
    if chip.series == "A2":
        return _MOST_DISPATCHED_ON_A2 * (ep >= 16 and model.architecture.experts <= 24 * ep)
    return 0 if chip.series == "310P" else sys.maxsize


def flags(sizes: Mapping[str, int]) -> str:
    return (
        " ".join(f"--{name} {sizes[name]}" for name in ("tp", "dp", "ep", "pp", "pcp") if sizes.get(name, 1) > 1)
        or "--tp 1"
    )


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


def _split_parts(model: Model, layout: _core.Layout, part_tp: Mapping[str, int]) -> None:
    architecture, devices = model.architecture, layout.devices // layout.pp
    lacks = dict.fromkeys(("experts", "shared_experts"), not architecture.experts) | {"vision": not architecture.towers}
    for part, size in part_tp.items():
        flag, group = f"--part-tp {part}={size}", size * (layout.ep if part == "experts" else 1)
        if part not in SPLIT_PARTS:
            raise InputError(f"{flag}: the parts are {', '.join(SPLIT_PARTS)}")
        if lacks.get(part):
            raise InputError(f"{flag}: {model.name} has no such part")
        if size < 1 or devices % group or (group % layout.tp and layout.tp % group):
            what = f"times --ep {layout.ep}, it" if group > size else "it"
            raise InputError(
                f"{flag}: {what} must divide the {devices} devices of a stage, and divide --tp {layout.tp} or be a "
                "multiple of it"
            )
        if part == "vision" and (layout.tp % size or _core.misfit(architecture.towers[0], _layout({"tp": size}))):
            raise InputError(f"{flag}: it must divide --tp {layout.tp} and the encoder's heads")
        setattr(layout.part_tp, part, size)


def _part_weights(part_quant: Mapping[str, str]) -> Iterator[tuple[str, Weights]]:
    for part, text in part_quant.items():
        if part not in (*PARTS, "head"):
            raise InputError(f"--part-quant {part}={text}: the parts are {', '.join(PARTS)}, head")
        if (name := arithmetic.scheme_named(text)) is None:
            raise InputError(f"--part-quant {part}={text}: unknown scheme; it takes {', '.join(SCHEMES)}")
        yield part, Weights(name, SCHEMES[name].bytes())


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
    sampling: str | None = None,
    dispatches: bool | None = None,
    part_tp: Mapping[str, int] | None = None,
    part_quant: Mapping[str, str] | None = None,
    redundant_experts: int = 0,
) -> _core.Deployment:
    """Without `dp`, there are as many data-parallel ranks as `ep` needs.

    Tokens are dispatched to their experts, or else gathered on every device; `dispatches` overrides the chip's choice.
    """
    for name, size in (("tp", tp), ("dp", dp), ("ep", ep), ("pp", pp), ("dcp", dcp), ("pcp", pcp)):
        if size is not None and not 1 <= size <= MAX_DEVICES:
            raise InputError(f"--{name} {size}: must be from 1 to {MAX_DEVICES:,}")
    tp, ep, pp, pcp = tp or 1, ep or 1, pp or 1, pcp or 1
    sizes = {"tp": tp, "dp": dp or max(1, ep // (tp * pcp)), "ep": ep, "pp": pp, "pcp": pcp}
    devices = tp * sizes["dp"] * pp * pcp
    if devices > MAX_DEVICES:
        raise InputError(f"{flags(sizes)}: that is more than {MAX_DEVICES:,} devices")
    if not 0 <= redundant_experts <= MAX_DEVICES * (ep > 1):
        raise InputError(f"--redundant-experts {redundant_experts}: needs --ep, and must be from 0 to {MAX_DEVICES:,}")
    others = {"dcp": dcp or 1, "drafts": drafts, "towers": towers, "redundant_experts": redundant_experts}
    layout = _layout(sizes | others)
    if reason := _core.misfit(model.architecture, layout):
        sound = [size for size in range(1, 65) if not _core.misfit(model.architecture, _layout({"tp": size}))]
        alike = "; ".join(flags(other) for other in layouts(model, devices)[:4])
        raise InputError(
            f"{model.name}: {reason}. --tp can be {', '.join(map(str, sound))}. "
            f"On {devices} device{'s' * (devices > 1)}, these divide: {alike}"
        )
    _split_parts(model, layout, part_tp or {})
    weights = {part: _weights(model, scheme(model, quant), part) for part in PARTS}
    for part, (held, mean_bytes) in (weights | dict(_part_weights(part_quant or {}))).items():
        setattr(layout, part, _core.Precision(SCHEMES[held].bits, mean_bytes, arithmetic.arithmetic(held, costs.chip)))
    layout.sampling = _core.Sampling.__members__[sampling or "filtered"]
    layout.most_dispatched_tokens = (
        _most_dispatched_tokens(model, ep, costs.chip) if dispatches is None else dispatches * sys.maxsize
    )
    layout.index_cache_bits = CACHE_BITS[cache_scheme(index_quant)]
    layout.cache_bits = CACHE_BITS[cache_scheme(kv_quant or model.kv_quant)]
    return _core.Deployment(model.architecture, layout, costs)
