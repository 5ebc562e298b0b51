"""The vendor's schemas take a dtype as an integer: PyTorch's own number, or 256 and that of CANN."""

import torch

# As torch_npu exports them. PyTorch lacks int4, hifloat8 and float4_e1m2fn_x2.
NUMBERS = {
    "float32": 256,
    "float16": 257,
    "int8": 258,
    "int32": 259,
    "uint8": 260,
    "int16": 262,
    "uint16": 263,
    "uint32": 264,
    "int64": 265,
    "uint64": 266,
    "float64": 267,
    "bool": 268,
    "complex64": 272,
    "complex128": 273,
    "bfloat16": 283,
    "int4": 285,
    "complex32": 289,
    "hifloat8": 290,
    "float8_e5m2": 291,
    "float8_e4m3fn": 292,
    "float8_e8m0fnu": 293,
    "float4_e2m1fn_x2": 296,
    "float4_e1m2fn_x2": 297,
}
_FIRST = (
    "uint8 int8 int16 int32 int64 float16 float32 float64 complex32 complex64 complex128 bool "
    "qint8 quint8 qint32 bfloat16 quint4x2"
)
_LATER = {23: "float8_e5m2", 24: "float8_e4m3fn", 27: "uint16", 28: "uint32", 29: "uint64", 40: "int4"}
_LATER |= {44: "float8_e8m0fnu", 45: "float4_e2m1fn_x2"}

NAMES = dict(enumerate(_FIRST.split())) | _LATER | {number: name for name, number in NUMBERS.items()}


def torch_dtype(number: int) -> torch.dtype | None:
    dtype: torch.dtype | None = getattr(torch, NAMES.get(number, ""), None)
    return dtype
