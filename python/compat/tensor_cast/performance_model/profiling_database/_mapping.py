"""A database's op_mapping.yaml. Only the keys that decide a lookup are used, and a warning names the others."""

import warnings
from pathlib import Path

import pydantic
import yaml

from foothill._io import reading
from foothill._io.errors import InputError

MAX_BYTES = 1 << 20


class Entry(pydantic.BaseModel, extra="allow"):
    kernel_type: str | None = None
    alternate_kernel_types: list[str] = []
    tc_input_count: pydantic.NonNegativeInt | None = None
    zero_cost: bool = False

    def kernel_types(self) -> list[str]:
        return [self.kernel_type, *self.alternate_kernel_types] if self.kernel_type else []


class Mapping(pydantic.BaseModel, extra="allow"):
    communication_data_ref: str | None = None
    operator_mappings: dict[str, Entry] = {}


def read_mapping(folder: Path) -> Mapping:
    path = folder / "op_mapping.yaml"
    if not path.exists():
        return Mapping()
    try:
        data = yaml.safe_load(reading.read_text(path, MAX_BYTES))
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path}: {' '.join(str(error).split())}") from None
    mapping = reading.validate(Mapping, data or {}, str(path))
    if unused := {key for part in (mapping, *mapping.operator_mappings.values()) for key in part.model_extra or ()}:
        warnings.warn(f"{path}: these keys are not used: {', '.join(sorted(unused))}", stacklevel=2)
    return mapping
