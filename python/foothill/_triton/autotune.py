"""Autotuning by predicted time. Its trials launch nothing and change nothing."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import triton
from triton.compiler.errors import CompilationError

from foothill._install.owners import here
from foothill._triton import errors, launcher
from foothill._triton.overflow import Fit

# A config that may overflow is chosen only if all may.
_DOUBT = {Fit.SURE: 1, Fit.UNDOUBLED: 1e3, Fit.DOUBTFUL: 1e6}


class _Invented(triton.Config):
    pass


def _vet_updates(tuner: Any, rehearsal: launcher.Rehearsal, values: dict[str, Any]) -> None:
    if tuner.user_defined_pre_hook:
        return
    kept = [values[name] for name in (*tuner.restore_value, *tuner.reset_to_zero) if values.get(name) is not None]
    storages = {each.untyped_storage().data_ptr() for each in kept}
    for name, tensor in rehearsal.updated.items():
        if tensor.untyped_storage().data_ptr() not in storages:
            problem = f"{tuner.base_fn.__name__} updates `{name}` in place, and on an NPU autotune runs it many times"
            errors.warn("triton-autotune-in-place", here(), problem)


def bench(tuner: Any, /, *args: Any, config: Any, **meta: Any) -> list[float]:
    """Predicted milliseconds, for each of three quantiles."""
    if conflicts := meta.keys() & config.kwargs.keys():
        raise ValueError(f"Conflicting meta-parameters: {', '.join(conflicts)}. The config sets them.")
    keywords = {**meta, **config.all_kwargs()}
    values = {**(tuner.nargs or {}), **keywords}
    if config.pre_hook:
        config.pre_hook(values)
    try:
        with launcher.rehearsing(isinstance(config, _Invented)) as rehearsal:
            tuner.fn.run(*args, **keywords)
    except CompilationError:
        if not rehearsal.is_refused:
            raise
    if rehearsal.is_refused:
        return [math.inf] * 3
    if not config.pre_hook:
        _vet_updates(tuner, rehearsal, values)
    return [1e3 * rehearsal.seconds * _DOUBT[rehearsal.fit]] * 3


def invent_configs(tuner: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
    """Given no configs, the vendor's autotuner finds the block sizes that a launch leaves open."""
    given, inner = {*tuner.arg_names[: len(args)], *kwargs}, tuner.fn
    while not isinstance(inner, triton.JITFunction):
        given, inner = given | getattr(inner, "values", {}).keys(), inner.fn
    left_open = [
        each.name for each in inner.params if each.is_constexpr and not each.has_default and each.name not in given
    ]
    return [_Invented(dict.fromkeys(left_open, 1 << bits)) for bits in range(16)] if left_open else []


def skip_disk_cache(tuner: Any, key: object, configs: object, tune: Callable[[], None]) -> bool:
    """A choice from predicted times must not be kept where a real device would find it."""
    tune()
    return False
