"""Names that programs may use, for what foothill does not do."""

import difflib
from collections.abc import Callable, Iterable
from typing import Any, NoReturn

from foothill._tile.errors import mistake, remark
from pypto import _options

__all__ = ["pass_verify_print", "pass_verify_save", "quant_mx", "scaled_mm", "set_verify_golden_data"]


# What those who come from torch reach for.
_INSTEAD = {
    "T": "pypto.transpose(x, 0, 1)",
    "bfloat16": "pypto.cast(x, pypto.DT_BF16)",
    "cat": "pypto.concat",
    "clamp": "pypto.clip",
    "contiguous": "nothing: every tensor of a kernel is contiguous",
    "expand": "pypto.expand_clone",
    "float": "pypto.cast(x, pypto.DT_FP32)",
    "gelu": "x * 0.5 * (1.0 + pypto.erf(x * 0.70710678))",
    "half": "pypto.cast(x, pypto.DT_FP16)",
    "int": "pypto.cast(x, pypto.DT_INT32)",
    "masked_fill": "pypto.where",
    "max": "pypto.amax(x, dim), or pypto.maximum(x, y)",
    "mean": "pypto.sum(x, dim) / x.shape[dim]",
    "min": "pypto.amin(x, dim), or pypto.minimum(x, y)",
    "ndim": "x.dim",
    "silu": "x * pypto.sigmoid(x)",
    "size": "x.shape",
    "squeeze": "pypto.reshape",
    "to": "pypto.cast(x, dtype)",
    "type": "pypto.cast(x, dtype)",
}


def instead_of(name: str, known: Iterable[str]) -> str:
    """The end of a message about a name that does not exist."""
    if name in _INSTEAD:
        return f"; write {_INSTEAD[name]}"
    return "".join(f"; did you mean {near!r}?" for near in difflib.get_close_matches(name, list(known), 1, 0.75))


def refusal(name: str, reason: str) -> Callable[..., NoReturn]:
    def refuse(*args: object, **kwargs: object) -> NoReturn:
        raise mistake(NotImplementedError, f"foothill does not support pypto.{name}: {reason}")

    return refuse


def _verification(name: str) -> Callable[..., None]:
    def call(*args: Any, **kwargs: Any) -> None:
        if _options.get("verify")["enable_pass_verify"]:  # without which it does nothing on the device either
            remark(f"pypto.{name} is skipped: foothill has none of the vendor's passes to verify")

    return call


quant_mx = refusal("quant_mx", "it needs a 950 chip")
scaled_mm = refusal("scaled_mm", "it needs a 950 chip")
pass_verify_print = _verification("pass_verify_print")
pass_verify_save = _verification("pass_verify_save")
set_verify_golden_data = _verification("set_verify_golden_data")
