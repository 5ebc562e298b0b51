"""Argument checks that raise the vendor's exception."""

from collections.abc import Collection
from typing import Any

import torch

from mindiesd.utils import ParametersInvalid


def check_type(kind: type, **arguments: object) -> None:
    for name, value in arguments.items():
        if not isinstance(value, kind) or (kind is int and isinstance(value, bool)):
            raise ParametersInvalid(f"{name} must be of type {kind.__name__}, but is of type {type(value).__name__}.")


def check_optional(kind: Any, **arguments: object) -> None:
    check_type(kind, **{name: value for name, value in arguments.items() if value is not None})


def check_dims(dims: Collection[int], **tensors: torch.Tensor) -> None:
    check_type(torch.Tensor, **tensors)
    for name, tensor in tensors.items():
        if tensor.dim() not in dims:
            wanted = " or ".join([str(count) for count in dims])
            raise ParametersInvalid(f"{name} must have {wanted} dimensions, but has shape {list(tensor.shape)}.")


def check_choice(choices: Collection[object], **arguments: object) -> None:
    for name, value in arguments.items():
        if value not in tuple(choices):
            raise ParametersInvalid(f"{name} must be one of {list(choices)}, but is {value!r}.")
