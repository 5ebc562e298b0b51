"""Options of the vendor's operator compiler. Values here are always computed in full precision."""

import types

from foothill._device import machine
from foothill._ops.npu.formats import config

__all__ = ["config", "conv", "is_jit_compile_false", "matmul", "set_compile_mode", "set_option"]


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

_options = {"jitCompile": "disable"}
_SWITCHES = {
    "ALLOW_CONV_HF32": (conv, "allow_hf32"),
    "ALLOW_MATMUL_HF32": (matmul, "allow_hf32"),
    "ALLOW_INTERNAL_FORMAT": (config, "allow_internal_format"),
}


def set_option(option: dict[str, object]) -> None:
    if not isinstance(option, dict):
        raise TypeError(f"npu option must be a dict, but got {type(option).__name__}")
    for name, value in option.items():
        _options[name] = str(value)
        if name in _SWITCHES:
            setattr(*_SWITCHES[name], value == "enable")


def set_compile_mode(jit_compile: bool = False) -> None:
    set_option({"jitCompile": "enable" if jit_compile else "disable"})


def is_jit_compile_false() -> bool:
    return _options["jitCompile"] == "disable"
