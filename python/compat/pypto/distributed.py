from typing import Any

from pypto._unsupported import refusal


def __getattr__(name: str) -> Any:
    if name.startswith("_"):
        raise AttributeError(name)
    return refusal(f"distributed.{name}", "a kernel runs on one card")
