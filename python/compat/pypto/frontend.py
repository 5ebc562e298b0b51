"""The jit decorator, and its caches."""

import contextlib
import copy
import dataclasses
import functools
import inspect
import os
import types
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from foothill._hooks.dynamo import computed_once, is_abstract
from foothill._install.owners import here, innermost_frame
from foothill._tile import builder, launcher, overrides, walker
from foothill._tile.compiled import Runtime
from foothill._tile.errors import Place, mistake
from foothill._tile.scalars import Scalar
from pypto import _launch, _options, _tiles
from pypto._constants import Parts, put_together, take_apart
from pypto._launch import SAME_CLUSTER, Executable
from pypto._signature import Type, tensor_parameters, type_of
from pypto._tensor import Tensor

__all__ = ["dynamic", "function", "jit"]

_MOST_CACHED = 4096
_REAL_TENSORS = (torch.Tensor, torch.nn.Parameter)

# Beside each is what its key mentions by address, so that no other object comes to have that.
_executables: dict[object, tuple[Executable, object]] = {}


def _remember(cache: dict[Any, Any], key: object, value: object) -> None:
    if len(cache) >= _MOST_CACHED:
        del cache[next(iter(cache))]
    cache[key] = value


def _text(value: object) -> str:
    """How a captured variable counts in a key."""
    if isinstance(value, torch.Tensor):
        return f"{value.dtype}{value.shape}"
    return f"{value!r}{id(value)}" if isinstance(value, Tensor) else repr(value)


def _kept(constant: object) -> object:
    """As it is now, if it is of a kind that programs change between calls."""
    if isinstance(constant, (list, dict, types.SimpleNamespace)) or dataclasses.is_dataclass(constant):
        with contextlib.suppress(TypeError):  # it holds a module, a file or the like
            return copy.deepcopy(constant)
    return constant


class JitKernel:
    """Compiles at the first call, and again for other constants, types or static sizes."""

    def __init__(
        self, function: Callable[..., Any], groups: Mapping[str, Any], options_place: Place, caches: bool
    ) -> None:
        plain = inspect.unwrap(function)
        if not isinstance(plain, types.FunctionType):
            raise mistake(TypeError, f"jit takes a function, but got {type(function).__name__}")
        functools.update_wrapper(self, function, updated=())
        self._function, self._plain, self._groups = function, plain, dict(groups)
        if self._groups.get("runtime_options") is None:
            self._groups["runtime_options"] = {}
        self._runtime_options = self._groups["runtime_options"]  # programs change it afterwards
        if isinstance(self._runtime_options, Mapping) and self._runtime_options.get("run_mode") is not None:
            _options.check("runtime", "run_mode", self._runtime_options["run_mode"])
        self._place = plain.__code__.co_filename, plain.__code__.co_firstlineno
        self._options_place, self._caches = options_place, caches
        self._tensors = tensor_parameters(function, innermost_frame().f_locals, self._place)
        self._count = len(self._tensors)
        self._launched: dict[object, Executable] = {}  # a short cut, by whole shapes
        self._latest: Executable | None = None
        self._numbers: dict[str, int] = {}
        self._handle = str(id(self))  # a plain value, for _traced_number
        _kernels[self._handle] = self

    def __call__(self, *args: Any, **kwargs: Any) -> None:
        tensors, constants = args[: self._count], args[self._count :]
        if torch.compiler.is_dynamo_compiling():
            if (parts := take_apart((constants, kwargs))) is None:
                return _call_outside_graph(self, args, kwargs)
            return _call_as_operator(_traced_number(self._handle, parts), tensors)
        described = [(each.dtype, each.shape, launcher.is_nz(each)) for each in tensors if type(each) in _REAL_TENSORS]
        if len(described) != self._count:
            if builder.active():  # one kernel calls another
                return walker.callee(self._function)(*args, **kwargs)  # type: ignore[no-any-return]
            if len(tensors) == self._count and any(map(is_abstract, tensors)):
                return _call_as_operator(self._number(constants, kwargs), tensors)
            return self._run(self._prepare(args, kwargs), args, kwargs)
        key = (self._circumstances(constants, kwargs), *described)
        if (executable := self._launched.get(key)) is None or not self._caches:
            _remember(self._launched, key, executable := self._prepare(args, kwargs))
        self._latest = executable
        self._run(executable, args, kwargs)

    def _run(self, executable: Executable, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        tensors = args[: self._count]
        if overrides.tuner is None:
            return executable.run(tensors)
        with overrides.tuner.launching(self._place, executable.compiled, tensors, lambda: self._retracer(args, kwargs)):
            executable.run(tensors)

    def _circumstances(self, constants: Sequence[Any], keywords: Mapping[str, Any]) -> tuple[object, ...]:
        """All but the tensors that may change from one call to the next, and decides what is compiled."""
        return (
            tuple(map(str, constants)),
            (*keywords, *map(str, keywords.values())),
            str(self._runtime_options),
            _options.state.stamp,
            os.environ.get(SAME_CLUSTER),
            self._plain.__closure__ and tuple(map(_text, walker.captured(self._plain).values())),
        )

    def _number(self, constants: Sequence[Any], keywords: Mapping[str, Any]) -> int:
        """What stands for the kernel with these constants in a graph."""
        key = repr([*keywords, *map(str, (*constants, *keywords.values()))])
        if key not in self._numbers:
            self._numbers[key] = launcher.number_call(lambda *tensors: self(*tensors, *constants, **keywords))
        return self._numbers[key]

    def _bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[dict[str, Any], tuple[Type, ...]]:
        """A call's constants, and the types of its tensors."""
        if len(args) < self._count:
            wanted = f"{self._count} tensors by position ({', '.join(self._tensors)})"
            raise mistake(TypeError, f"{self._plain.__name__} takes {wanted}, but got {len(args)}")
        try:
            bound = inspect.signature(self._function).bind(*args, **kwargs)
        except TypeError as error:
            raise mistake(TypeError, f"{self._plain.__name__}: {error}") from None
        bound.apply_defaults()
        constants = {name: value for name, value in bound.arguments.items() if name not in self._tensors}
        for name, value in constants.items():
            if isinstance(value, torch.Tensor):
                raise mistake(TypeError, f"`{name}` is given a torch tensor, but is not annotated with pypto.Tensor")
            if isinstance(value, Tensor):
                problem = f"`{name}` is given a pypto tensor; annotate it with pypto.Tensor, and pass the torch tensor"
                raise mistake(TypeError, problem)
        return constants, tuple(type_of(name, each, bound.arguments[name]) for name, each in self._tensors.items())

    def _prepare(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Executable:
        constants, found = self._bind(args, kwargs)
        # Each run of a factory makes another function, and they share their code.
        nested = self._function is self._plain and "<locals>" in self._plain.__qualname__
        identity = (self._plain.__code__, self._place, id(self._plain.__globals__)) if nested else self._function
        names = repr([annotation.declared for annotation in self._tensors.values()])
        key = (identity, repr(self._groups), names, self._circumstances((), constants), found)
        if key not in _executables or not self._caches:
            held = self._function, constants, walker.captured(self._plain)
            with _options.applied(self._groups):
                executable = Executable(self._record(constants, found), self._plain.__name__, list(self._tensors))
            _remember(_executables, key, (executable, held))
        self._latest = _executables[key][0]
        return self._latest

    def _record(
        self, constants: Mapping[str, Any], found: Sequence[Type], kind: type[builder.Builder] = builder.Builder
    ) -> builder.Builder:
        parameters = {name: Tensor(name=name) for name in self._tensors}
        for parameter, (item, static, nz) in zip(parameters.values(), found, strict=True):
            parameter.item, parameter.static, parameter.nz, parameter.declared = item, list(static), nz, None
        bound = inspect.signature(self._function).bind_partial()
        bound.arguments.update(parameters | dict(constants))
        recorded = kind(self._plain.__name__, self._place, Tensor, traced=False)
        with recorded.building():
            recorded.add_parameters(list(parameters.values()))
            for parameter, annotation in zip(parameters.values(), self._tensors.values(), strict=True):
                recorded.name_sizes(annotation.declared or (), parameter)
            walker.run_kernel(self._function, bound)
        return recorded

    def _retracer(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> overrides.Retrace:
        constants, found = self._bind(args, kwargs)
        constants = {name: _kept(value) for name, value in constants.items()}
        with _options.applied(self._groups):
            groups, setting = copy.deepcopy(_options.state.groups), builder.scope().setting

        def retrace(kind: type[builder.Builder]) -> tuple[builder.Builder, Runtime]:
            with _options.applied({}):
                _options.reset_options()
                _options.change({f"{group}_options": values for group, values in groups.items()})
                # The decorator can set each of these, and wins over whatever was set before the call.
                for name, group in overrides.OPTIONS.items():
                    _options.change({f"{group}_options": {name: _options.get(group)[name]}}, self._options_place)
                _tiles.set_again(setting)
                return self._record(constants, found, kind), _launch.runtime_now()

        return retrace

    def _last(self) -> Executable:
        if self._latest is None:
            raise mistake(RuntimeError, f"{self._plain.__name__} has not been called yet")
        return self._latest

    def ir(self) -> str:
        """foothill's own: the compiled program of the latest call."""
        return self._last().compiled.kernel.text()

    def schedule(self, tasks: int = 0) -> dict[str, Any]:
        """foothill's own: the summary of the latest launch's predicted schedule, and its first so many tasks."""
        return self._last().compiled.latest(tasks)


_kernels: weakref.WeakValueDictionary[str, JitKernel] = weakref.WeakValueDictionary()


def _call_as_operator(number: int, tensors: Sequence[Any]) -> None:
    torch.ops.foothill_tile.call(number, list(tensors))


@torch._disable_dynamo
def _call_outside_graph(kernel: JitKernel, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
    kernel(*args, **kwargs)


@computed_once
def _traced_number(handle: str, arguments: Parts) -> int:
    return _kernels[handle]._number(*put_together(arguments))


def jit(
    function: Callable[..., Any] | None = None,
    /,
    *,
    new_ir: bool = True,
    create_new_logical_tensor: bool = False,
    infer_controlflow_shape: object = None,
    use_cache: bool = True,
    **groups: Any,
) -> Any:
    """The first three keywords choose among the vendor's lowerings, which give the same values."""
    place = here()

    def decorate(function: Callable[..., Any]) -> JitKernel:
        return JitKernel(function, groups, place, use_cache)

    return decorate if function is None else decorate(function)


def function(helper: Callable[..., Any] | None = None, /, **_: object) -> Any:
    """An older marker: every helper is inlined."""
    return helper or function


def dynamic(name: str) -> Scalar:
    return Scalar(name)
