"""Names that programs may use, for what foothill does not do."""

from collections.abc import Callable
from typing import Any, NoReturn

from foothill._tile.errors import mistake, warn
from pypto import _options

__all__ = ["pass_verify_print", "pass_verify_save", "quant_mx", "scaled_mm", "set_verify_golden_data"]


def refusal(name: str, reason: str) -> Callable[..., NoReturn]:
    def refuse(*args: object, **kwargs: object) -> NoReturn:
        raise mistake(NotImplementedError, f"foothill does not support pypto.{name}: {reason}")

    return refuse


def _verification(name: str) -> Callable[..., None]:
    def call(*args: Any, **kwargs: Any) -> None:
        if _options.get("verify")["enable_pass_verify"]:  # without which it does nothing on the device either
            warn(f"pypto.{name} is skipped: foothill has none of the vendor's passes to verify")

    return call


quant_mx = refusal("quant_mx", "it needs a 950 chip")
scaled_mm = refusal("scaled_mm", "it needs a 950 chip")
pass_verify_print = _verification("pass_verify_print")
pass_verify_save = _verification("pass_verify_save")
set_verify_golden_data = _verification("set_verify_golden_data")
