"""Finds a chip's specification by name."""

import os
import re
from collections.abc import Mapping

from foothill import _core
from foothill._chips.servers import SERVERS
from foothill._io.errors import InputError

VARIABLE = "FOOTHILL_DEVICE"
DEFAULT = "Ascend910B3"

FIELDS = ("name", "series", *(field.name for field in _core.chip_fields()))

_ALIASES = {"910b": "910b3", "a2": "910b3", "910c": "9109391", "a3": "9109391"}
_ALIASES |= dict.fromkeys(("950", "950pr", "a5"), "950pr9579")
_ALIASES |= dict.fromkeys(("310p", "300iduo", "atlas300iduo"), "310p3")


def _key(name: str) -> str:
    key = re.sub(r"[\s_-]", "", name.lower()).removeprefix("huawei").removeprefix("ascend")
    return _ALIASES.get(key, key)


def built_in(name: str) -> _core.Chip | None:
    if server := SERVERS.get(name.upper()):
        chip = resolve(server[0])
        for field, value in server[1].items():
            setattr(chip, field, value)
        return chip
    return next((chip for chip in _core.chips() if _key(chip.name) in (_key(name), "910" + _key(name))), None)


def label(chip: _core.Chip) -> str:
    """Its name, or the vendor's for it in a server that changes some of its figures."""
    for name, (base, changes) in SERVERS.items():
        plain = resolve(base) if changes else None
        if plain and plain.name == chip.name:
            own, usual = ({field: getattr(each, field) for field in changes} for each in (chip, plain))
            if own == changes != usual:
                return name
    return chip.name


def known_names() -> str:
    return ", ".join(chip.name.removeprefix("Ascend") for chip in _core.chips())


def is_file(device: str) -> bool:
    return built_in(device) is None and (device.lower().endswith(".toml") or os.path.exists(device))


def chosen(device: str | None = None) -> str:
    return device if device is not None else os.environ.get(VARIABLE) or DEFAULT


def is_given(device: str | None) -> bool:
    return device is not None or bool(os.environ.get(VARIABLE))


def environment(device: str | None = None) -> dict[str, str]:
    """What gives other processes the same chip, whatever their working folder."""
    device = chosen(device)
    return {VARIABLE: os.path.abspath(device) if is_file(device) else device}


def _from_file(path: str) -> _core.Chip:
    from foothill._chips import device_file  # pydantic is slow to import

    changes = device_file.read_changes(path)
    base = changes.pop("base", DEFAULT)
    chip = built_in(base)
    if chip is None:
        raise InputError(f"{path}: base: unknown device {base!r}; use one of {known_names()}")
    return device_file.apply(changes, chip)


def resolve(device: str | None = None) -> _core.Chip:
    """`device` is a built-in name in any usual spelling, or a TOML file. None asks the environment."""
    device = chosen(device)
    if is_file(device):
        return _from_file(device)
    chip = built_in(device)
    if chip is None:
        names = ", ".join(SERVERS) if device.upper().startswith("ATLAS_") else known_names()
        raise InputError(f"unknown device {device!r}; use a TOML file or one of {names}")
    return chip


def check_runs_programs(chip: _core.Chip) -> None:
    if chip.series == "310P":
        raise InputError(
            f"foothill cannot run programs as a 310P ({chip.name}): it does not know which operators and dtypes that "
            "chip has. `estimate`, `simulate` and `tune` take it"
        )


def describe(chip: _core.Chip) -> dict[str, str | int | float]:
    return {field: getattr(chip, field) for field in FIELDS}


def from_description(figures: Mapping[str, object]) -> _core.Chip:
    """The reverse of describe(). Figures that were not stored are the named chip's, or the default's."""
    chip = built_in(str(figures["name"])) or built_in(DEFAULT)
    assert chip is not None
    for field in figures.keys() & set(FIELDS):
        setattr(chip, field, figures[field])
    if not all((1e-6 if field.lowest else 0) <= getattr(chip, field.name) < 1e40 for field in _core.chip_fields()):
        raise ValueError("a figure of the device is out of range")
    return chip
