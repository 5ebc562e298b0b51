"""What changes no value: hints, assertions and printing."""

from typing import Any

import triton.language as tl

from foothill._triton.language.builder import current
from foothill._triton.language.table import builtin
from foothill._triton.language.tensors import Operand, Tensor, ids, invert, tensor


class StaticAssertionError(AssertionError):
    pass


@builtin("max_contiguous", "max_constancy")
def multiple_of(input: Operand, values: Any) -> Operand:
    return input


@builtin("debug_barrier", "compile_hint", "multibuffer")
def assume(*operands: Any, **named: Any) -> None:
    """A program is one thread here."""


@builtin()
def static_assert(cond: Any, msg: str = "") -> None:
    if not cond:
        raise StaticAssertionError(msg or "a static assertion fails")


@builtin()
def static_print(*values: Any, **options: Any) -> None:
    print(*values, **options)


@builtin()
def device_assert(cond: Operand, msg: str = "", mask: Operand | None = None) -> None:
    """As on the device, it holds only with debug=True or TRITON_DEBUG=1."""
    if current().is_debugged:
        holds = tensor(cond, tl.int1)
        current().emit("check", ids(holds if mask is None else holds | invert(tensor(mask, tl.int1))), text=str(msg))


@builtin()
def device_print(prefix: str, *args: Operand, hex: bool = False) -> None:
    if isinstance(prefix, Tensor):
        raise TypeError("device_print takes a string first")
    current().emit("print", ids(*map(tensor, args)), text=str(prefix))
