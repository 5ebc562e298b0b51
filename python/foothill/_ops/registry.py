"""Defines an operator from its schema and a function."""

import functools
import inspect
import threading
import typing
from collections.abc import Callable, Collection, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor

from foothill import _core
from foothill._device import backend, machine
from foothill._ops import dtypes, gradients, no_gradient

Function = TypeVar("Function", bound=Callable[..., Any])
Gradients = dict[str, Tensor | None]

_thread = threading.local()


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
    return getattr(_thread, "is_on_meta", False) or torch._C._meta_in_tls_dispatch_include()


def _on_meta(kernel: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """A capture asks for shapes inside a launch, and they are no occasion for a finding."""
    _thread.is_on_meta, before = True, getattr(_thread, "is_on_meta", False)
    try:
        return kernel(*args, **kwargs)
    finally:
        _thread.is_on_meta = before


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


def _with_input_as_self(call: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """The vendor declares `self`, and registers it as `input`."""
    if "input" in kwargs:
        kwargs["self"] = kwargs.pop("input")
    return call(*args, **kwargs)


class Namespace:
    """Operators under torch.ops.NAME."""

    def __init__(self, name: str, has_rows: bool = True) -> None:
        self._name, self._has_rows = name, has_rows
        self._library = torch.library.Library(name, "FRAGMENT")
        self.ops: Any = getattr(torch.ops, name)
        self.operators: dict[str, Any] = {}
        # By function, for one that calls another.
        self.taken: dict[object, set[str]] = {}
        self.defaults: dict[object, dict[str, Any]] = {}
        self.described: dict[str, tuple[str, list[str]]] = {}  # for the manual, with the arguments that are not built

    def operator(
        self, schema: str, composite: bool = False, takes: Collection[str] | None = None
    ) -> Callable[[Function], Function]:
        """The function is given its parameters, or else those of `takes`, by name.

        An argument that it does not take may only have its default.
        """
        full_name = schema.partition("(")[0]
        base = full_name.partition(".")[0]
        if self._has_rows and _core.find_row(f"{self._name}::{base}") is None:
            raise ImportError(f"the operator {self._name}::{base} has no row in src/ops/")
        arguments = torch._C.parse_schema(schema).arguments
        names = [argument.name for argument in arguments]
        defaults = {argument.name: argument.default_value for argument in arguments if argument.has_default_value()}

        def define(function: Function) -> Function:
            taken = set(inspect.signature(function).parameters if takes is None else takes)
            if strangers := taken.difference(names):
                raise ImportError(f"the schema of {self._name}::{base} has no argument {min(strangers)}")
            self.taken[function] = taken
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
            self._library.impl(full_name, kernel, "CompositeImplicitAutograd" if composite else "CPU")
            if not composite:
                self._library.impl(full_name, functools.partial(_on_meta, kernel), "Meta")
            if base == full_name or base not in self.described:
                self.described[base] = inspect.getdoc(function) or "", others
            self.operators[base] = getattr(self.ops, base)
            return function

        return define

    def gradient_of(
        self, function: Callable[..., Any], outputs: Sequence[int] = (0,)
    ) -> Callable[[Function], Function]:
        """Registers backward(call, *gradients of `outputs`), which gives gradients by argument name.

        `call` has the arguments as attributes, and the results as `call.results`.
        """
        op = getattr(self.ops, function.__name__).default

        def register(backward: Function) -> Function:
            self.add_gradient(op, backward, outputs)
            return backward

        return register

    def add_gradient(self, op: Any, backward: Callable[..., Any], outputs: Sequence[int]) -> None:
        self._library.impl(op, gradients.kernel_for(op, backward, outputs), "Autograd", with_keyset=True)

    def finish(self) -> None:
        """Once all the operators and their gradients are defined."""
        for packet in self.operators.values():
            overloads = [getattr(packet, name) for name in packet.overloads()]
            for op in overloads:
                if op._schema.returns and not no_gradient.has_gradient(op):
                    self._library.impl(op, no_gradient.kernel_for(op), "AutogradPrivateUse1", with_keyset=True)
            if any(argument.name == "self" for argument in overloads[0]._schema.arguments):
                for entry in (packet, *overloads):
                    entry._op = functools.partial(_with_input_as_self, entry._op)
