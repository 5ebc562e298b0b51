"""The groups of options: their keys, defaults and ranges, and what is set now."""

import contextlib
import dataclasses
import difflib
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from foothill._install.owners import here
from foothill._tile import builder, merges, overrides
from foothill._tile.errors import Place, mistake, warn

Groups = Mapping[str, Mapping[str, Any]]

_LARGEST = 2**31 - 1


@dataclasses.dataclass(frozen=True)
class _Key:
    default: Any
    allowed: range | tuple[str, ...] | None = None
    also: tuple[type, ...] = ()  # besides the default's


def _between(default: int, low: int, high: int = _LARGEST) -> _Key:
    return _Key(default, range(low, high + 1))


_KEYS: dict[str, dict[str, _Key]] = {
    "runtime": {
        "run_mode": _between(0, 0, 1),
        "device_sched_mode": _between(0, 0, 3),
        "launch_sched_aicpu_num": _between(7, 1, 7),
        "launch_sched_same_cluster": _between(1, 0, 1),
        "launch_early_mode": _between(0, 0, 2),
        "stitch_function_max_num": _between(128, 1, 1024),
        "max_workspace_kb": _between(0, 0),
        "device_sched_parallelism": _between(1, 1, 8),
        "valid_shape_optimize": _between(0, 0, 1),
        "ready_on_host_tensors": _Key([]),
        # These, and the last of the next group, are those of the vendor's older releases.
        "stitch_cfgcache_size": _between(0, 0, 100_000_000),
        "stitch_function_inner_memory": _between(10, 1),
        "stitch_function_num_initial": _between(128, 1, 1024),
        "stitch_function_num_step": _between(0, 0, 1024),
        "stitch_function_outcast_memory": _between(50, 1),
        "stitch_function_size": _between(20_000, 1, 65_535),
        "triple_stream_sched": _Key(False),
    },
    "pass": {
        "vec_nbuffer_setting": _Key({}),
        "cube_l1_reuse_setting": _Key({}),
        "cube_nbuffer_setting": _Key({-1: 1}),
        "sg_set_scope": _Key(-1, range(-1, _LARGEST + 1), (tuple, list)),
        "sg_set_ooo_scope": _between(-1, -1, 100_000),
        "ooo_sched_mode": _Key("", ("", "GAPMIN", "HLF")),
        "auto_mix_partition": _between(0, 0, 1),
        "sg_set_tunevf_mode": _between(0, 0, 2),
        "enable_slice": _Key(False),
        "copyout_resolve_coalescing": _between(0, 0, 1_000_000),
        "mg_copyin_upper_bound": _between(100 << 20, 0),
        "mg_vec_parallel_lb": _between(48, 1, 48),
        "pg_lower_bound": _between(512, 0),
        "pg_parallel_lower_bound": _between(20, 0),
        "pg_skip_partition": _Key(False),
        "pg_upper_bound": _between(10_000, 0),
    },
    "host": {
        "compile_stage": _between(0, 0, 5),
        "compile_monitor_enable": _between(1, 0, 2),
        "compile_timeout": _between(600, 0),
        "compile_timeout_stage": _between(0, -1),
        "compile_monitor_print_interval": _between(60, 0),
    },
    "codegen": {
        "support_dynamic_aligned": _Key(False),
        "soc_version": _Key(""),
        "enable_pmu_trace": _Key(False),
        "vf_options": _Key(""),
    },
    "verify": {
        "enable_pass_verify": _Key(False),
        "pass_verify_save_tensor": _Key(False),
        "pass_verify_save_tensor_dir": _Key(""),
        "pass_verify_pass_filter": _Key([]),
        "pass_verify_error_tol": _Key([1e-3, 1e-3]),
    },
    "debug": {
        "compile_debug_mode": _between(0, 0, 2),
        "runtime_debug_mode": _between(0, 0, 4),
        "dump_pass_graph": _Key([]),
    },
    "operation": {"combine_axis": _Key(False), "force_combine_axis": _Key(False)},
}


class _State(threading.local):
    def __init__(self) -> None:
        self.groups: Groups = {}
        self.stamp = ""  # the same as text, for the keys of caches


state = _State()


def warn_of_unknown(where: str, key: object, known: Iterable[str]) -> None:
    nearest = difflib.get_close_matches(str(key), list(known), 1, 0)
    warn("tile-ignored-option", f"{where} has no key {key!r}, so it is ignored; did you mean {nearest[0]!r}?")


def _count(value: Any) -> Any:
    return value[0] if isinstance(value, (tuple, list)) and value else value


def _check_merges(name: str, given: Mapping[Any, Any]) -> None:
    for group, value in given.items():
        lowest = -2 if name == "vec_nbuffer_setting" else -1
        if not isinstance(group, str) and (not isinstance(group, int) or not lowest <= group <= _LARGEST):
            raise mistake(ValueError, f"a key of {name} is an int from {lowest} up or a label, but not {group!r}")
        sided = name == "cube_l1_reuse_setting" and isinstance(value, (tuple, list))
        if sided and tuple(value[1:]) not in [(side,) for side in merges.SIDES]:
            raise mistake(ValueError, f"{name}[{group!r}] is a count, or one with 'auto', 'left' or 'right'")
        least = 0 if group == -2 or name == "cube_l1_reuse_setting" else 1
        if not isinstance(count := _count(value) if sided else value, int) or not least <= count <= _LARGEST:
            raise mistake(ValueError, f"{name}[{group!r}] must be in the range [{least}, {_LARGEST}], but is {value!r}")
    if any(isinstance(group, int) for group in given) and any(merges.NUMBERED.fullmatch(str(key)) for key in given):
        raise mistake(ValueError, f"{name} cannot mix int keys with 'DEFAULT' or 'func8_0' ones")


def check(group: str, name: str, value: Any) -> None:
    key = _KEYS[group][name]
    kind = type(key.default)
    if not issubclass(type(value), (kind, *key.also, *((tuple,) if kind is list else ()))):
        raise mistake(TypeError, f"the option {name} must be of type {kind.__name__}, but is {type(value).__name__}")
    if isinstance(value, dict):
        _check_merges(name, value)
    elif type(value) in key.also:
        if [type(part) for part in value] != [int, bool, bool]:
            raise mistake(TypeError, f"the option {name} is an int or (int, bool, bool), but is {value!r}")
    elif isinstance(key.allowed, range) and int(value) not in key.allowed:
        bounds = f"[{key.allowed[0]}, {key.allowed[-1]}]"
        raise mistake(ValueError, f"the option {name} must be in the range {bounds}, but is {value}")
    elif isinstance(key.allowed, tuple) and value not in key.allowed:
        raise mistake(ValueError, f"the option {name} must be one of {key.allowed}, but is {value!r}")


def _install(groups: Groups) -> None:
    state.groups, state.stamp = groups, repr(groups) if groups else ""
    scope = builder.scope()
    passes = get("pass")
    merging = tuple(merges.entries(passes[option]) for option in merges.OPTIONS)
    scope.setting = scope.setting._replace(merging=merging, scope=int(_count(passes["sg_set_scope"])))


def get(group: str) -> dict[str, Any]:
    return {name: key.default for name, key in _KEYS[group].items()} | dict(state.groups.get(group, {}))


def change(given: Mapping[str, Any], place: Place | None = None) -> None:
    """The keywords are those of jit, such as `runtime_options`."""
    groups = dict(state.groups)
    for keyword, values in given.items():
        group = keyword.removesuffix("_options")
        if group not in _KEYS or group == keyword:
            warn_of_unknown("the set of option groups", keyword, [f"{known}_options" for known in _KEYS])
            continue
        if not isinstance(values, (Mapping, type(None))):
            raise mistake(TypeError, f"{keyword} must be a dict, but is {type(values).__name__}")
        for name, value in (values or {}).items():
            if name not in _KEYS[group]:
                warn_of_unknown(keyword, name, _KEYS[group])
            elif value is not None:
                check(group, name, value)
                groups[group] = {**groups.get(group, {}), name: overrides.chosen(name, value, place)}
    _install(groups)


def reset_options() -> None:
    _install({})


@contextlib.contextmanager
def applied(given: Mapping[str, Any], place: Place | None = None) -> Iterator[None]:
    """All that is set inside, tiles too, ends with it."""
    before, scope = state.groups, builder.scope()
    setting = scope.setting
    try:
        change(given, place)
        yield
    finally:
        _install(before)
        scope.setting = setting


def setter(group: str) -> Callable[..., None]:
    return lambda **values: change({f"{group}_options": values}, here())


def getter(group: str) -> Callable[[], dict[str, Any]]:
    return lambda: get(group)
