"""Keeps a launch whole under torch.compile."""

import ctypes
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
import triton
from torch.utils import _pytree
from triton.runtime import Autotuner

from foothill._hooks.dynamo import computed_once, is_abstract, traced_whole
from foothill._triton import errors, launcher
from foothill._triton.expressions import jitted_in

_IN_GRAPHS = (torch.Tensor, int, float, str, torch.SymInt, torch.SymFloat, type(None))
_HELD = "foothill's object"

_objects: dict[int, Any] = {}


@computed_once
def _held(identity: int) -> tuple[str, int]:
    """A graph takes no Python object. The caller's frame keeps this one alive until here."""
    _objects[identity] = ctypes.cast(identity, ctypes.py_object).value
    return _HELD, identity


def _for_graph(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return tuple([_for_graph(each) for each in value])
    return value if isinstance(value, _IN_GRAPHS) else _held(id(value))


def _from_graph(value: Any) -> Any:
    if not isinstance(value, tuple | list):
        return value
    return (
        _objects[value[1]]
        if value and isinstance(value[0], str) and value[0] == _HELD
        else tuple(map(_from_graph, value))
    )


def _choices(kernel: Any, values: dict[str, Any]) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    """For each config: what it sets, and all that the jit function would get."""
    if isinstance(kernel, triton.JITFunction):
        yield {}, {**{each.name: each.default for each in kernel.params if each.name not in values}, **values}
    elif isinstance(kernel, Autotuner):
        for config in kernel.configs:
            for inner, given in _choices(kernel.fn, {**values, **config.kwargs}):
                yield {**config.kwargs, **inner}, given
    else:
        given = dict(values)
        for name, heuristic in getattr(kernel, "values", {}).items():
            given[name] = heuristic(given)
        yield from _choices(kernel.fn, given)


def trace(kernel: Any, grid: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
    """Dynamo runs this. A grid that is a function is worked out here, for each config."""
    values = {**dict(zip(kernel.arg_names, args)), **kwargs}  # noqa: B905
    grids = [tuple(grid(given)) for _, given in _choices(kernel, values)] if callable(grid) else [tuple(grid)]
    _launch(_held(id(kernel)), tuple(grids), tuple(values), _for_graph(list(values.values())))


def _launch_now(kernel: Any, grids: Sequence[Any], values: dict[str, Any]) -> None:
    def grid_for(meta: dict[str, Any]) -> Any:
        chosen = (
            all(meta.get(name, value) == value for name, value in config.items())
            for config, _ in _choices(kernel, values)
        )
        return next(grid for grid, is_chosen in zip(grids, chosen, strict=True) if is_chosen)

    kernel.run(grid=grids[0] if len(grids) == 1 else grid_for, warmup=False, **values)


def _written_by(kernel: Any, values: dict[str, Any]) -> set[int]:
    """The identities of those tensors. A symbolic size is given some value, on which that does not depend."""
    own = launcher.launcher_of(jitted_in(kernel))
    constants = {each.name for each in jitted_in(kernel).params if each.is_constexpr}

    def settled(name: str, value: Any) -> Any:
        if isinstance(value, torch.SymInt):
            return int(value) if name in constants else 2
        return (float(value) if name in constants else 2.0) if isinstance(value, torch.SymFloat) else value

    written: set[int] = set()
    for _, given in _choices(kernel, values):
        passed: list[Any] = []
        try:
            compiled = own.prepare(
                *own.bind((), {name: settled(name, value) for name, value in given.items()}), passed
            ).compiled
        except errors.Mistake:
            continue  # if it is chosen, its launch raises this
        core = compiled.built.kernel
        written |= {id(each) for number, each in enumerate(passed) if core.writes_anywhere or core.writes(number)}
    return written


@traced_whole
def _launch(kernel: Any, grids: Sequence[Any], names: Sequence[str], given: Sequence[Any]) -> None:
    kernel, values = _from_graph(kernel), dict(zip(names, map(_from_graph, given), strict=True))
    leaves, tree = _pytree.tree_flatten((grids, values))
    if not any(map(is_abstract, leaves)):
        return _launch_now(kernel, grids, values)
    written = _written_by(kernel, values)

    def list_of(leaf: Any) -> int:
        if isinstance(leaf, torch.Tensor):
            return 0 if id(leaf) in written else 1
        return 2 if isinstance(leaf, torch.SymInt) else 3

    places = list(map(list_of, leaves))
    fixed = [
        float(leaf) if isinstance(leaf, torch.SymFloat) else leaf
        for leaf, at in zip(leaves, places, strict=True)
        if at == 3
    ]

    def call(*lists: Sequence[Any]) -> None:
        sources = [*map(iter, lists), iter(fixed)]
        _launch_now(kernel, *_pytree.tree_unflatten([next(sources[at]) for at in places], tree))

    _calls.append(call)
    lists = [[leaf for leaf, at in zip(leaves, places, strict=True) if at == which] for which in range(3)]
    torch.ops.foothill_triton.call(len(_calls) - 1, *lists)


_calls: list[Callable[..., None]] = []
_library = torch.library.Library("foothill_triton", "DEF")
_library.define("call(int number, Tensor(a!)[] written, Tensor[] read, SymInt[] integers) -> ()")
_library.impl("call", lambda *arguments: None, "Meta")
_library.impl("call", torch.library.fallthrough_kernel, "Autograd")
for _key in ("CPU", "PrivateUse1"):
    _library.impl("call", lambda number, *lists: _calls[number](*lists), _key)
