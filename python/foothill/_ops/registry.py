"""Defines an operator from its schema and a function."""

import functools
import inspect
import types
import typing
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor

from foothill import _core
from foothill._device import backend, machine
from foothill._ops import dtypes

Function = TypeVar("Function", bound=Callable[..., Any])
Gradients = dict[str, Tensor | None]


def is_known(value: object) -> bool:
    """False for a tensor that a run without values has skipped, or has made from one that it skipped."""
    return not isinstance(value, Tensor) or not has_values(value) or backend.is_known(value)


def require(condition: object, message: str, *values: object) -> None:
    """The message is formatted only on failure, since printing a symbolic size would fix it."""
    if not condition and is_known(condition):
        raise RuntimeError(
            message.format(*(list(value) if isinstance(value, torch.Size) else value for value in values))
        )


def unbuilt(**used: object) -> None:
    """Each keyword says whether the argument of that name asks for a mode that is not built."""
    for name, is_used in used.items():
        if is_used:
            raise NotImplementedError(f"foothill does not support this use of the argument {name}")


def dtype_of(number: int | None, default: torch.dtype, allowed: Sequence[torch.dtype] | None, name: str) -> torch.dtype:
    dtype = default if number is None else dtypes.torch_dtype(number)
    unbuilt(**{name: dtype is None or (allowed is not None and dtype not in allowed)})
    return typing.cast(torch.dtype, dtype)


def has_values(tensor: Tensor) -> bool:
    return tensor.device.type == "cpu" and type(tensor) in (Tensor, torch.nn.Parameter) and not _only_shapes()


def _only_shapes() -> bool:
    return torch._C._meta_in_tls_dispatch_include()


def in_launch() -> bool:
    """Whether the call is on the device, where findings apply."""
    return backend.in_launch() and not _only_shapes()


def trap(rule: str, op: str, holds: Callable[[], object] = lambda: True, detail: str = "") -> None:
    """Reports a portability finding on one of torch_npu's operators."""
    if in_launch() and (verdict := holds()) and is_known(verdict):
        backend.note_rule(rule, op if "::" in op else f"npu::{op}", detail)


def series() -> str:
    return machine.settings.chip.series


def follows_device() -> bool:
    """False under --arithmetic cpu."""
    return machine.settings.follows_device


def needs_small_floats(op: str, what: str) -> None:
    """For a mode with FP8, FP4 or an MX format."""
    trap("small-floats", op, lambda: series() != "A5", what)


def _differs(value: object, default: object) -> bool:
    return value is not None if default is None else value != default


class Namespace:
    """Operators under torch.ops.NAME."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._library = torch.library.Library(name, "FRAGMENT")
        self.ops: Any = getattr(torch.ops, name)
        self.operators: dict[str, Any] = {}
        self.defaults: dict[object, dict[str, Any]] = {}  # by function, for one that calls another

    def operator(self, schema: str, composite: bool = False) -> Callable[[Function], Function]:
        """The function is given its parameters by name. An argument that it does not take may only have its default."""
        full_name = schema.partition("(")[0]
        base = full_name.partition(".")[0]
        if _core.find_row(f"{self._name}::{base}") is None:
            raise ImportError(f"the operator {self._name}::{base} has no row in src/ops/")
        arguments = torch._C.parse_schema(schema).arguments
        names = [argument.name for argument in arguments]
        defaults = {argument.name: argument.default_value for argument in arguments if argument.has_default_value()}

        def define(function: Function) -> Function:
            taken = inspect.signature(function).parameters
            if strangers := taken.keys() - names:
                raise ImportError(f"the schema of {self._name}::{base} has no argument {min(strangers)}")
            self.defaults[function] = {name: value for name, value in defaults.items() if name in taken}
            others = [name for name in names if name not in taken]

            @functools.wraps(function)
            def kernel(*args: Any, **kwargs: Any) -> Any:
                given = defaults | dict(zip(names, args, strict=False)) | kwargs
                try:
                    unbuilt(**{name: _differs(given.pop(name), defaults[name]) for name in others})
                    return function(**given)
                except (RuntimeError, IndexError) as error:
                    if not str(error).startswith("["):  # a refusal names its operator
                        error.args = (f"[{base}] {error}",)
                    raise

            self._library.define(schema)
            for key in ("CompositeImplicitAutograd",) if composite else ("CPU", "Meta"):
                self._library.impl(full_name, kernel, key)
            self.operators[base] = getattr(self.ops, base)
            return function

        return define

    def gradient_of(
        self, function: Callable[..., Any], outputs: Sequence[int] = (0,)
    ) -> Callable[[Function], Function]:
        """Registers backward(call, *gradients of `outputs`), which gives gradients by argument name.

        `call` has the arguments as attributes, and the results as `call.results`.
        """
        arguments = getattr(self.ops, function.__name__).default._schema.arguments
        names = [argument.name for argument in arguments]

        def register(backward: Function) -> Function:
            def save(
                ctx: Any, inputs: Sequence[Any], output: Any, keyword_only_inputs: dict[str, Any] | None = None
            ) -> None:
                results = output if isinstance(output, tuple) else (output,)
                values = [*inputs, *results]
                ctx.save_for_backward(*(value if isinstance(value, Tensor) else None for value in values))
                ctx.others = [None if isinstance(value, Tensor) else value for value in values]
                ctx.given, ctx.keywords = len(inputs), keyword_only_inputs or {}
                ctx.mark_non_differentiable(
                    *(
                        value
                        for index, value in enumerate(results)
                        if isinstance(value, Tensor) and index not in outputs
                    )
                )

            def run(ctx: Any, *upstream: Tensor) -> tuple[Tensor | None, ...]:
                values = [
                    other if saved is None else saved
                    for saved, other in zip(ctx.saved_tensors, ctx.others, strict=True)
                ]
                call = types.SimpleNamespace(**dict(zip(names, values[: ctx.given], strict=False)), **ctx.keywords)
                call.results = values[ctx.given :]
                found = backward(call, *(upstream[index] for index in outputs))
                return tuple(
                    found.get(name) if wanted else None
                    for name, wanted in zip(names, ctx.needs_input_grad, strict=False)
                )

            def save_positional(ctx: Any, inputs: Sequence[Any], output: Any) -> None:
                save(ctx, inputs, output)

            has_keywords = any(argument.kwarg_only for argument in arguments)
            torch.library.register_autograd(
                f"{self._name}::{function.__name__}",
                run,
                setup_context=save if has_keywords else save_positional,
                lib=self._library,
            )
            return backward

        return register
