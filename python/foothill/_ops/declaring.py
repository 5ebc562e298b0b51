"""Operators that a program defines for itself."""

import re
import sys
from collections.abc import Sequence

from foothill import _core
from foothill._io.errors import InputError


def declare_operator(name: str, *, like: str | None = None, writes: Sequence[str] = ()) -> None:
    """Says that a custom operator has a kernel on the device, so that its function for the CPU is no fallback.

    It is priced like the built-in operator `like`, or else by the products and attention that its function runs.
    `writes` names the arguments that it writes though its schema does not say so.
    """
    if not re.fullmatch(r"\w+::\w+", name) or _core.find_row(name) is not None:
        raise InputError(f"{name!r}: name an operator of your own, such as 'mine::ffn'")
    if like is not None and _core.find_row(like) is None:
        raise InputError(f"like={like!r}: name a built-in operator, such as 'npu::npu_rms_norm'")
    if isinstance(writes, str):
        raise InputError(f"writes must be a list, such as [{writes!r}]")
    if "torch_npu" not in sys.modules:
        raise InputError("import torch_npu before an operator is declared")
    from foothill._device import machine

    machine.declare_row(name, like, " ".join(writes))
