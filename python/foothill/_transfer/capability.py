"""Under --keep-going, a CUDA program gets an A100's figures where the NPU has None, and using one is the refusal."""

import dis
import functools
import itertools
from types import FrameType
from typing import Any

import torch

from foothill._device import pitfalls
from foothill._install import owners
from foothill._transfer.arguments import Function
from foothill._transfer.patches import Patches

_CAPABILITY = (8, 0)
_PROPERTIES = {
    "major": 8,
    "minor": 0,
    "warp_size": 32,
    "max_threads_per_multi_processor": 2048,
    "regs_per_multiprocessor": 65536,
}
_LOOKAHEAD = 5  # instructions, which is enough for `found = call()` and `if found is None`


def _is_tested_for_none(frame: FrameType) -> bool:
    later = (each for each in dis.get_instructions(frame.f_code) if each.offset > frame.f_lasti)
    return any("NONE" in each.opname or each.opname == "IS_OP" for each in itertools.islice(later, _LOOKAHEAD))


def _in_place_of_none(value: Any, call: str, remedy: str = "") -> Any:
    """Like the value, but false, and refused in all that None cannot do."""
    caller = owners.calling_frame()
    if "/torch/_dynamo/" in caller.f_code.co_filename:  # it is tracing the call, and takes only plain values
        pitfalls.refuse("capability-needed", call, TypeError, remedy=remedy)
        return value
    if _is_tested_for_none(caller):
        return None

    def refused(name: str) -> Function:
        def method(_self: Any, *arguments: Any) -> Any:
            pitfalls.refuse("capability-needed", call, TypeError, remedy=remedy)
            return getattr(value, name)(*arguments)

        return method

    verbs = "lt le gt ge getitem iter len add radd sub rsub mul rmul floordiv rfloordiv truediv rtruediv mod rmod int"
    methods = {name: refused(name) for name in map("__{}__".format, verbs.split()) if hasattr(value, name)}
    return type(type(value).__name__, (type(value),), methods | {"__bool__": lambda _: False})(value)


class _Properties:
    def __init__(self, of_the_npu: Any) -> None:
        self._own = of_the_npu

    def __getattr__(self, name: str) -> Any:
        found = getattr(super().__getattribute__("_own"), name)
        if found is None and name in _PROPERTIES:
            return _in_place_of_none(_PROPERTIES[name], f"get_device_properties().{name}", self._own._remedy(name))
        return found

    def __repr__(self) -> str:
        return repr(self._own)


def _giving(change: Function, query: Function) -> Function:
    return functools.wraps(query)(lambda *args, **kwargs: change(query(*args, **kwargs)))


def install(patches: Patches) -> None:
    def capability(found: object) -> object:
        return found or _in_place_of_none(_CAPABILITY, "get_device_capability")

    if pitfalls.KEEPS_GOING:
        patches.wrap(torch.cuda, "get_device_capability", functools.partial(_giving, capability))
        patches.wrap(torch.cuda, "get_device_properties", functools.partial(_giving, _Properties))
