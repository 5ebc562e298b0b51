"""Options of the vendor's operator compiler."""

import enum
import os

from foothill._device import backend, machine
from foothill._ops.npu.formats import config
from torch_npu import _C

__all__ = [
    "CubeMathType",
    "are_compatible_impl_enabled",
    "config",
    "conv",
    "get_mm_bmm_format_nd",
    "is_jit_compile_false",
    "matmul",
    "set_compile_mode",
    "set_mm_bmm_format_nd",
    "set_option",
    "use_compatible_impl",
]


class CubeMathType(enum.IntEnum):
    KEEP_DTYPE = 0
    ALLOW_FP32_DOWN_PRECISION = 1
    USE_FP16 = 2
    USE_HF32 = 3
    FORCE_GRP_ACC_FOR_FP32 = 4
    USE_FP32_ADD = 4


def _checked(allowed: object) -> bool:
    if not isinstance(allowed, bool):
        raise TypeError(f"allow_hf32 must be a bool, but got {type(allowed).__name__}")
    return allowed


class _Convolution:
    @property
    def allow_hf32(self) -> bool:
        return bool(backend.switches.hf32_convolution)

    @allow_hf32.setter
    def allow_hf32(self, allowed: bool) -> None:
        backend.switches.hf32_convolution = _checked(allowed)
        machine.waive("hf32-convolution", not allowed)


class _Matmul:
    """A cube_math_type overrides allow_hf32."""

    _is_allowed = False
    _math_type: CubeMathType | None = None

    def _choose(self, is_allowed: bool, math_type: CubeMathType | None) -> None:
        self._is_allowed, self._math_type = is_allowed, math_type
        is_reduced = math_type in (CubeMathType.ALLOW_FP32_DOWN_PRECISION, CubeMathType.USE_HF32)
        backend.switches.hf32_matmul = is_allowed if math_type is None else is_reduced

    @property
    def allow_hf32(self) -> bool:
        return self._is_allowed

    @allow_hf32.setter
    def allow_hf32(self, allowed: bool) -> None:
        self._choose(_checked(allowed), self._math_type)

    @property
    def cube_math_type(self) -> CubeMathType | None:
        return self._math_type

    @cube_math_type.setter
    def cube_math_type(self, math_type: object) -> None:
        if not isinstance(math_type, CubeMathType):
            raise TypeError(f"cube_math_type must be a CubeMathType, but got {type(math_type).__name__}")
        if math_type is CubeMathType.USE_FP16:
            raise NotImplementedError("foothill does not support CubeMathType.USE_FP16")
        self._choose(self._is_allowed, math_type)


conv, matmul = _Convolution(), _Matmul()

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


def use_compatible_impl(is_enable: bool) -> None:
    backend.switches.is_compatible = bool(is_enable)


def are_compatible_impl_enabled() -> bool:
    return bool(backend.switches.is_compatible)


use_compatible_impl(os.environ.get("TORCH_NPU_USE_COMPATIBLE_IMPL") == "1")


def set_compile_mode(jit_compile: bool = False) -> None:
    set_option({"jitCompile": "enable" if jit_compile else "disable"})


def is_jit_compile_false() -> bool:
    return _C._npu_getOption("jitCompile") == b"disable"


def set_mm_bmm_format_nd(is_nd: bool = True) -> None:
    set_option({"MM_BMM_ND_ENABLE": "enable" if is_nd else "disable"})


def get_mm_bmm_format_nd() -> bool:
    return _C._npu_getOption("MM_BMM_ND_ENABLE") != b"disable"
