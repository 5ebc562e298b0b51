"""Options of the vendor's operator compiler. Values here are always computed in full precision."""

import types

from foothill._device import machine
from foothill._ops.npu.formats import config
from torch_npu import _C

__all__ = [
    "config",
    "conv",
    "get_mm_bmm_format_nd",
    "is_jit_compile_false",
    "matmul",
    "set_compile_mode",
    "set_mm_bmm_format_nd",
    "set_option",
]


class _Convolution:
    _allow_hf32 = True

    @property
    def allow_hf32(self) -> bool:
        return self._allow_hf32

    @allow_hf32.setter
    def allow_hf32(self, allowed: bool) -> None:
        self._allow_hf32 = bool(allowed)
        machine.waive("hf32-convolution", not allowed)


conv = _Convolution()
matmul = types.SimpleNamespace(allow_hf32=False)

_CHOICES = {
    "ACL_AICORE_NUM": [str(count) for count in range(1, 33)],
    "ACL_OP_COMPILER_CACHE_MODE": ["disable", "enable", "force"],
    "ACL_OP_DEBUG_LEVEL": [str(level) for level in range(5)],
    "ACL_OP_SELECT_IMPL_MODE": ["high_performance", "high_precision"],
    "ACL_PRECISION_MODE": ["allow_fp32_to_fp16", "must_keep_origin_dtype"],
}
_C._switches |= {
    "ALLOW_CONV_HF32": (conv, "allow_hf32"),
    "ALLOW_MATMUL_HF32": (matmul, "allow_hf32"),
    "ALLOW_INTERNAL_FORMAT": (config, "allow_internal_format"),
}


def set_option(option: dict[str, object]) -> None:
    if not isinstance(option, dict):
        raise TypeError(f"npu option must be a dict, but got {type(option).__name__}")
    for name, value in option.items():
        if name in _CHOICES and str(value) not in _CHOICES[name]:
            raise ValueError(f"value of {name} should be in {_CHOICES[name]} but got {value}")
    _C._npu_setOption({name: str(value) for name, value in option.items()})


def set_compile_mode(jit_compile: bool = False) -> None:
    set_option({"jitCompile": "enable" if jit_compile else "disable"})


def is_jit_compile_false() -> bool:
    return _C._npu_getOption("jitCompile") == b"disable"


def set_mm_bmm_format_nd(is_nd: bool = True) -> None:
    set_option({"MM_BMM_ND_ENABLE": "enable" if is_nd else "disable"})


def get_mm_bmm_format_nd() -> bool:
    return _C._npu_getOption("MM_BMM_ND_ENABLE") != b"disable"
