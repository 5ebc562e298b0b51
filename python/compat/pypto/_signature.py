"""A kernel's parameters: which are tensors, and whether the arguments fit their annotations."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import torch

from foothill._tile import launcher
from foothill._tile.builder import DYNAMIC
from foothill._tile.errors import Place, SignatureError, mistake
from foothill._tile.scalars import is_symbolic
from pypto._launch import carries, dtype_of
from pypto._tensor import Tensor
from pypto._types import StatusType, TileOpFormat

Type = tuple[str, tuple[int, ...], bool]  # its item, its static shape, and whether it is in NZ format


def tensor_parameters(function: Callable[..., Any], around: Mapping[str, Any], place: Place) -> dict[str, Tensor]:
    """Their annotations, by name. Those that are text are looked up in the names `around` the function."""
    found: dict[str, Tensor] = {}
    constant = None
    for name, parameter in inspect.signature(function).parameters.items():
        annotation = parameter.annotation
        if isinstance(annotation, str):
            try:
                annotation = eval(annotation, {**inspect.unwrap(function).__globals__, **around})
            except NameError as error:
                if "tensor" in annotation.lower():
                    raise mistake(NameError, f"in the annotation of `{name}`, {error}", place, SignatureError) from None
        if annotation is not Tensor and not isinstance(annotation, Tensor):
            constant = constant or name
        elif constant:
            problem = f"the tensor `{name}` follows `{constant}`, which is not annotated as one; tensors come first"
            raise mistake(ValueError, problem, place, SignatureError)
        else:
            found[name] = annotation if isinstance(annotation, Tensor) else Tensor()
    return found


def _is_dynamic(axis: Any) -> bool:
    return axis is StatusType.DYNAMIC or is_symbolic(axis) or (isinstance(axis, int) and axis == DYNAMIC)


def type_of(name: str, annotation: Tensor, argument: object) -> Type:
    """What a kernel is compiled for."""
    if not isinstance(argument, torch.Tensor) or type(argument).__name__ == "DTensor":
        raise mistake(TypeError, f"`{name}` must be a plain torch tensor, but is a {type(argument).__name__}")
    given = dtype_of(argument, name)
    dtype = annotation.given_dtype or given
    if not carries(given, dtype):
        problem = f"`{name}` is annotated as {dtype.name}, but the argument is {argument.dtype}"
        raise mistake(TypeError, f"{problem}; convert it with .to(...) before the call")
    shape = list(argument.shape) or [1]
    axes = [axis for axis in annotation.declared or () if axis is not ...]
    fixed = [not isinstance(axis, StatusType) and not _is_dynamic(axis) for axis in axes]
    exact = bool(axes) and all(fixed) and len(axes) == len(annotation.declared or ())
    if (
        len(shape) < len(axes)
        or (exact and len(shape) != len(axes))
        or any(is_fixed and int(axis) != size for is_fixed, axis, size in zip(fixed, axes, shape, strict=False))
    ):
        wanted = ", ".join(
            "..." if axis is ... else getattr(axis, "name", str(axis)) for axis in annotation.declared or ()
        )
        raise mistake(ValueError, f"`{name}` is annotated with the shape [{wanted}], but the argument's is {shape}")
    static = tuple(DYNAMIC if at < len(axes) and _is_dynamic(axes[at]) else size for at, size in enumerate(shape))
    if 0 in static:
        raise mistake(ValueError, f"`{name}` is empty, with the shape {shape}; only a DYNAMIC axis may have size 0")
    nz = annotation.nz if argument.is_cpu else launcher.is_nz(argument)
    if annotation.given_format is not None and nz != annotation.nz:
        remedy = f"torch_npu.npu_format_cast({name}, {29 if annotation.nz else 2})"
        problem = f"`{name}` is annotated as {annotation.format.name}, but the argument is {TileOpFormat(int(nz)).name}"
        raise mistake(ValueError, f"{problem}; use {remedy}, with torch.npu.config.allow_internal_format on")
    return dtype.name, static, nz
