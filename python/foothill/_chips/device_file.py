"""Device files: a built-in chip with some figures changed."""

from pathlib import Path
from typing import Annotated, Any, Literal

import pydantic
from pydantic import Field

from foothill import _core
from foothill._io import reading
from foothill._io.errors import InputError

FORMAT = 1

# Only the flat roofline has these, so a file that gives one asks for it.
_FLAT_FIGURES = [field.name for field in _core.chip_fields() if field.is_flat]


def _type_of(field: _core.ChipField) -> Any:
    kind = type(getattr(_core.Chip(), field.name))
    return bool if kind is bool else Annotated[kind, Field(ge=kind(field.lowest), le=kind(field.highest))]


_TYPES: dict[str, Any] = {
    "base": str,
    "name": Annotated[str, Field(min_length=1, max_length=100)],
    "series": Literal[tuple(_core.series())],
    **{field.name: _type_of(field) for field in _core.chip_fields()},
}
_FIELDS: dict[str, Any] = {name: (kind | None, None) for name, kind in _TYPES.items()}
_ChipFile = pydantic.create_model("_ChipFile", __config__={"extra": "forbid"}, **_FIELDS)


def read_changes(path: str) -> dict[str, Any]:
    data = reading.read_toml(Path(path))
    version = data.pop("format", None)
    if version not in (FORMAT, str(FORMAT)):
        found = "there is no format key" if version is None else f"format {version!r} is not known to this foothill"
        raise InputError(f"{path}: {found}; a device file starts with `format = {FORMAT}`")
    return dict(reading.validate(_ChipFile, data, path).model_dump(exclude_none=True))


def apply(changes: dict[str, Any], chip: _core.Chip) -> _core.Chip:
    # Peaks follow the cores and the clock, unless the file gives them.
    speed = changes.get("clock_hz", chip.clock_hz) / chip.clock_hz
    cube = speed * changes.get("cube_cores", chip.cube_cores) / chip.cube_cores
    chip.cube_fp16_flops *= cube
    chip.cube_bf16_flops *= cube
    chip.cube_fp32_flops *= cube
    chip.vector_fp16_ops *= speed * changes.get("vector_cores", chip.vector_cores) / chip.vector_cores
    chip.flat = not changes.keys().isdisjoint(_FLAT_FIGURES)
    for field, value in changes.items():
        setattr(chip, field, value)
    return chip
