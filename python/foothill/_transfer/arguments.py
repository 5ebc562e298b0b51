"""How the vendor's transfer_to_npu rewrites a call's arguments."""

import functools
import os
from collections.abc import Callable
from typing import Any

import torch

from foothill._device import pitfalls

Function = Callable[..., Any]

_DEVICE_KEYWORDS = ("device", "device_type", "map_location", "device_id")


def to_npu(value: Any, numbers: bool = False) -> Any:
    if isinstance(value, str):
        return value.replace("cuda", "npu")
    if isinstance(value, torch.device):
        return torch.device("npu", value.index) if value.type == "cuda" else value
    if isinstance(value, dict):
        text = lambda item: to_npu(item) if isinstance(item, str) else item  # noqa: E731
        return {text(key): text(item) for key, item in value.items()}
    return f"npu:{value}" if numbers and type(value) is int else value


def to_hccl(value: Any) -> Any:
    return to_npu(value.replace("nccl", "hccl")) if type(value) is str else value


def names_cuda(value: object) -> bool:
    kind = value.type if isinstance(value, torch.device) else value
    return isinstance(kind, str) and kind.partition(":")[0] == "cuda"


def on_npu(function: Function) -> Function:
    numbers = function.__name__ in ("to", "to_empty")

    @functools.wraps(function)
    def redirected(*args: Any, **kwargs: Any) -> Any:
        for name in _DEVICE_KEYWORDS:
            if name in kwargs:
                kwargs[name] = to_npu(kwargs[name], numbers=True)
        if isinstance(kwargs.get("device_ids"), list | tuple):
            kwargs["device_ids"] = list(map(to_npu, kwargs["device_ids"]))
        return function(*[to_npu(value, numbers) for value in args], **kwargs)

    return redirected


def on_hccl(function: Function) -> Function:
    @functools.wraps(function)
    def redirected(*args: Any, **kwargs: Any) -> Any:
        if "backend" in kwargs:
            kwargs["backend"] = to_hccl(kwargs["backend"])
        return function(*map(to_hccl, args), **kwargs)

    return redirected


class _Verbatim(str):
    """A string that the rewriting passes by."""

    def replace(self, *_: Any, **__: Any) -> str:
        return self


def minding_path(function: Function, position: int, rewrite: Callable[[str], str] = to_npu) -> Function:
    """For a redirected function with a path or a URL at this position, which is rewritten like a device."""

    @functools.wraps(function)
    def minding(*args: Any, **kwargs: Any) -> Any:
        given = args[position] if len(args) > position else None
        if not isinstance(given, str) or (opened := rewrite(given)) == given:
            return function(*args, **kwargs)
        detail = f"{opened} is opened in place of {given}"
        needed = os.path.dirname(opened.removeprefix("file://")) if opened.startswith("file://") else opened
        if "://" in needed or os.path.exists(needed):
            pitfalls.note("path-renamed", function.__name__, detail)
        else:
            pitfalls.refuse("path-not-found", function.__name__, FileNotFoundError, detail)
        path = _Verbatim(given) if pitfalls.KEEPS_GOING else given
        return function(*args[:position], path, *args[position + 1 :], **kwargs)

    return minding
