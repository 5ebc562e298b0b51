"""Switches for the dumps and printouts of the vendor's compiler. They keep what they are set to, and have no effect."""

import enum
import types
from typing import Any

from foothill._tile.errors import mistake

__all__ = [
    "PassConfigKey",
    "get_global_config",
    "get_pass_config",
    "get_pass_configs",
    "get_pass_default_config",
    "set_global_config",
    "set_pass_config",
    "set_pass_default_config",
    "set_print_options",
]

_PASS_FLAGS = "printGraph", "dumpPassTimeCost", "preCheck", "postCheck", "disablePass", "healthCheck"

_switches: dict[object, Any] = {}


class PassConfigKey(enum.Enum):
    KEY_DUMP_GRAPH = "dump_graph"


def _flag(key: PassConfigKey, value: bool) -> bool:
    if not isinstance(key, PassConfigKey) or not isinstance(value, bool):
        raise mistake(TypeError, f"expected a pypto.PassConfigKey and a bool, but got {key!r} and {value!r}")
    return value


def set_pass_default_config(key: PassConfigKey, value: bool) -> None:
    _switches[key] = _flag(key, value)


def get_pass_default_config(key: PassConfigKey, default_value: bool) -> bool:
    return bool(_switches.get(key, _flag(key, default_value)))


def set_pass_config(strategy: str, identifier: str, key: PassConfigKey, value: bool) -> None:
    _switches[strategy, identifier, key] = _flag(key, value)


def get_pass_config(strategy: str, identifier: str, key: PassConfigKey, default_value: bool) -> bool:
    return bool(_switches.get((strategy, identifier, key), get_pass_default_config(key, default_value)))


def get_pass_configs(strategy: str, identifier: str) -> types.SimpleNamespace:
    dumps = get_pass_config(strategy, identifier, PassConfigKey.KEY_DUMP_GRAPH, False)
    return types.SimpleNamespace(dumpGraph=dumps, **dict.fromkeys(_PASS_FLAGS, False))


def set_global_config(key: str, value: object) -> None:
    _switches[key] = value


def get_global_config(key: str) -> Any:
    if key not in _switches:
        raise mistake(KeyError, f"[get_global_config] {key!r} was not set, and foothill has no defaults for these")
    return _switches[key]


def set_print_options(*, edgeitems: int = 3, precision: int = 4, threshold: int = 10, linewidth: int = 10) -> None:
    given = {"edgeitems": edgeitems, "precision": precision, "threshold": threshold, "linewidth": linewidth}
    _switches.update({f"tensor_print.{name}": value for name, value in given.items()})
