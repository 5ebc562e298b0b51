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
_FLAT_FIGURES = ("compute_efficiency", "memory_efficiency", "cube_startup_seconds", "vector_startup_seconds")

_Count = Annotated[int, Field(gt=0, le=1 << 20)]
_Bytes = Annotated[int, Field(gt=0, le=1 << 42)]
_Rate = Annotated[float, Field(ge=1e6, le=1e30)]
_Share = Annotated[float, Field(ge=0.001, le=1)]
_Seconds = Annotated[float, Field(ge=0, le=1)]


class _ChipFile(pydantic.BaseModel, extra="forbid"):
    base: str | None = None
    name: Annotated[str, Field(min_length=1, max_length=100)] | None = None
    series: Literal["A2", "A3"] | None = None
    soc_version: _Count | None = None
    cube_cores: _Count | None = None
    vector_cores: _Count | None = None
    clock_hz: _Rate | None = None
    l2_bytes: _Bytes | None = None
    memory_bytes: _Bytes | None = None
    memory_bytes_per_second: _Rate | None = None
    cube_fp16_flops: _Rate | None = None
    cube_bf16_flops: _Rate | None = None
    cube_fp32_flops: _Rate | None = None
    vector_fp16_ops: _Rate | None = None
    link_bytes_per_second: _Rate | None = None
    link_latency_seconds: _Seconds | None = None
    server_devices: _Count | None = None
    full_mesh: bool | None = None
    network_bytes_per_second: _Rate | None = None
    network_latency_seconds: _Seconds | None = None
    flat: bool | None = None
    compute_efficiency: _Share | None = None
    memory_efficiency: _Share | None = None
    link_efficiency: _Share | None = None
    cube_startup_seconds: _Seconds | None = None
    vector_startup_seconds: _Seconds | None = None
    collective_startup_seconds: _Seconds | None = None
    host_dispatch_seconds: _Seconds | None = None
    host_bytes_per_second: _Rate | None = None


def read_changes(path: str) -> dict[str, Any]:
    data = reading.read_toml(Path(path))
    version = data.pop("format", None)
    if version not in (FORMAT, str(FORMAT)):
        found = "there is no format key" if version is None else f"format {version!r} is not known to this foothill"
        raise InputError(f"{path}: {found}; a device file starts with `format = {FORMAT}`")
    return reading.validate(_ChipFile, data, path).model_dump(exclude_none=True)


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
