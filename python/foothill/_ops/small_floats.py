"""The 950's 8-bit and 4-bit floats. PyTorch lacks some, so a *kind* is a dtype's name, and those are held in bytes."""

import functools
import itertools
import math
from collections.abc import Collection

import torch
from torch import Tensor

from foothill._ops.dtypes import NAMES
from foothill._ops.registry import has_values, is_known, needs_small_floats, require

E4M3, E5M2, HIFLOAT8 = "float8_e4m3fn", "float8_e5m2", "hifloat8"
E2M1, E1M2 = "float4_e2m1fn_x2", "float4_e1m2fn_x2"
FLOAT8, FLOAT4 = (E4M3, E5M2, HIFLOAT8), (E2M1, E1M2)
SMALL_FLOATS = (*FLOAT8, *FLOAT4, "float8_e8m0fnu")
LARGEST = {"int8": 127, "int4": 7, E4M3: 448, E5M2: 57344, HIFLOAT8: 32768, E2M1: 6, E1M2: 1.75}

_SYNONYMS = {"qint8": "int8", "quint8": "uint8", "qint32": "int32", "quint4x2": "int4"}
_HIFLOAT8_INFINITY, _HIFLOAT8_NAN = 0x6F, 0x80


def kind_of(op: str, number: int | None, default: torch.dtype, allowed: Collection[str] | None = None) -> str:
    """What an operator's integer dtype stands for. A2 and A3 refuse the small floats."""
    name = str(default).removeprefix("torch.") if number is None else NAMES.get(number, f"number {number}")
    kind = _SYNONYMS.get(name, name)
    require(allowed is None or kind in allowed, "the dtype must be one of {}, but is {}", allowed, kind)
    if kind in SMALL_FLOATS:
        needs_small_floats(op, kind)
    return kind


def _hifloat8(code: int) -> float:
    """A prefix says how many bits the exponent has. That is a sign, and a magnitude without its leading 1."""
    if code < 8:
        return 2.0 ** (code - 23) if code else 0.0
    width = code // 32 + 1 if code >= 32 else code // 16
    digits = min(3, 5 - width)
    field, lead = code >> digits & (1 << width) - 1, 1 << width >> 1
    exponent = -field if field & lead else field | lead
    return math.ldexp(1 + code % 2**digits / 2**digits, exponent)


# By code. The next higher bit is the sign.
_MAGNITUDES = {
    E2M1: [0, 0.5, 1, 1.5, 2, 3, 4, 6],
    E1M2: [code / 4 for code in range(8)],
    HIFLOAT8: [_hifloat8(code) for code in range(128)],
}


def pack_nibbles(codes: Tensor) -> Tensor:
    """Two to a byte along the last dimension, the first in the low half."""
    require(codes.dim() and codes.shape[-1] % 2 == 0, "4-bit rows must be even, but the shape is {}", codes.shape)
    codes = codes.contiguous().view(torch.uint8)
    return codes[..., ::2] & 0xF | codes[..., 1::2] << 4


def _codes(values: Tensor, kind: str, round_mode: str) -> Tensor:
    sizes = sorted(_MAGNITUDES[kind])
    middles = [(low + high) / 2 for low, high in itertools.pairwise(sizes)]
    rank = functools.partial(torch.bucketize, values.abs().nan_to_num(0).contiguous(), out_int32=True)
    if round_mode == "floor":
        steps = values.new_tensor(sizes)
        ranks = torch.where(values < 0, rank(steps[:-1]), rank(steps[1:], right=True))
    else:
        ranks = rank(values.new_tensor(middles), right=True)
        if round_mode == "rint" and kind != HIFLOAT8:  # whose ties always go away from zero
            ranks = torch.where(ranks % 2 == 0, ranks, rank(values.new_tensor(middles)))
    codes = values.new_tensor([_MAGNITUDES[kind].index(size) for size in sizes], dtype=torch.uint8)[ranks]
    signs = (values.signbit() & ~values.isnan()).to(torch.uint8) * len(sizes)
    if kind != HIFLOAT8:
        return codes | signs
    return torch.where(codes == 0, 0, codes | signs).masked_fill(values.isnan(), _HIFLOAT8_NAN)


def encode(values: Tensor, kind: str, round_mode: str = "rint", saturating: bool = True) -> Tensor:
    """From fp32. The 4-bit kinds have no infinity, and so always saturate."""
    modes = ("rint", "round", "floor") if kind in FLOAT4 else ("rint", "round") if kind == HIFLOAT8 else ("rint",)
    require(round_mode in modes, "round_mode must be one of {} for {}, but is {!r}", modes, kind, round_mode)
    if saturating:
        values = values.clamp(-LARGEST[kind], LARGEST[kind])
    if kind not in _MAGNITUDES:
        return values.to(getattr(torch, kind), memory_format=torch.contiguous_format)
    is_real = has_values(values) and is_known(values)
    codes = _codes(values, kind, round_mode) if is_real else values.new_zeros(values.shape, dtype=torch.uint8)
    return pack_nibbles(codes) if kind in FLOAT4 else codes.contiguous()


def decode(stored: Tensor, kind: str, dim: int = -1) -> Tensor:
    """To fp32. The 4-bit kinds, int4 among them, are packed along `dim`."""
    if kind not in (*_MAGNITUDES, "int4"):
        dtype = getattr(torch, kind)
        require(dtype.itemsize == stored.element_size(), "a tensor of {} cannot hold {}", stored.dtype, kind)
        return stored.view(dtype).to(torch.float32, copy=True)
    if kind == "int4":
        table = [*range(8), *(code - 8.0 for code in range(8))]
    else:
        table = [*map(float, _MAGNITUDES[kind]), *(-float(size) for size in _MAGNITUDES[kind])]
    if kind == HIFLOAT8:
        table[_HIFLOAT8_INFINITY], table[_HIFLOAT8_INFINITY + 128], table[_HIFLOAT8_NAN] = math.inf, -math.inf, math.nan
    codes = stored.transpose(dim, -1).contiguous().view(torch.uint8)
    if kind != HIFLOAT8:
        codes = torch.stack([codes & 0xF, codes >> 4], -1).flatten(-2)
    values = codes.new_tensor(table, dtype=torch.float32)[codes.int()] if has_values(codes) else codes.float()
    return values.transpose(dim, -1)
