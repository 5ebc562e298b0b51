"""Reads the seven static files. Errors have the vendor's types and words, and also name the file."""

import collections
import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from foothill._io import reading, tables
from foothill._io.errors import InputError
from ms_serviceparam_optimizer.inference.data_format_v1 import (
    EnvField,
    HardWare,
    MindieConfig,
    ModelConfig,
    ModelOpField,
    ModelStruct,
)

_MAX_JSON_BYTES = 16 << 20
_MAX_TABLE_BYTES = 64 << 20
_NAMES = {
    "hardware_path": "hardware.json",
    "env_path": "env.json",
    "mindie_config_path": "mindie_config.json",
    "config_path": "model_config.json",
    "model_struct_path": "model_struct.csv",
    "model_decode_op_path": "model_decode_op.csv",
    "model_prefill_op_path": "model_prefill_op.csv",
}

_Record = TypeVar("_Record", HardWare, EnvField, MindieConfig, ModelConfig)
_Rows = tuple[tuple[str, ...], ...]
_Operators = dict[tuple[int, ...], _Rows]


@dataclasses.dataclass
class StaticFile:
    """A path that is left out is the usual name in `base_path`."""

    base_path: Path = Path("data/model")
    hardware_path: Path | None = None
    env_path: Path | None = None
    mindie_config_path: Path | None = None
    config_path: Path | None = None
    model_struct_path: Path | None = None
    model_decode_op_path: Path | None = None
    model_prefill_op_path: Path | None = None

    def __post_init__(self) -> None:
        self.base_path = Path(self.base_path)
        if not self.base_path.exists():
            raise FileNotFoundError(self.base_path)
        for attribute, name in _NAMES.items():
            given = getattr(self, attribute)
            setattr(self, attribute, self.base_path / name if given is None else Path(given))


def _read_record(path: Path, record: type[_Record], renamed: Mapping[str, str] | None = None) -> _Record:
    Path(path).stat()  # a missing file is a FileNotFoundError
    try:
        data = reading.read_json(path, _MAX_JSON_BYTES)
    except InputError as error:
        raise AssertionError(f"Data is None: {error}") from None
    if not data or not isinstance(data, dict):
        raise AssertionError(f"Data is None: {path} holds no JSON object with keys")
    data |= {new: data[old] for old, new in (renamed or {}).items() if old in data}
    values = {
        name: tuple(value) if isinstance(value, list) and record is not EnvField else value
        for name, value in data.items()
        if name in record._fields
    }
    if missing := [name for name in record._fields if name not in values | record._field_defaults]:
        raise TypeError(f"{path}: {record.__name__} is missing the required {', '.join(missing)}")
    return record(**values)


class FileHanlder:
    def __init__(self, data_file_paths: StaticFile) -> None:
        self.data_file_paths = data_file_paths
        self.hardware: HardWare | None = None
        self.env_info: EnvField | None = None
        self.mindie_info: MindieConfig | None = None
        self.model_config_info: ModelConfig | None = None
        self.model_struct_info: ModelStruct | None = None
        self.decode_op_data: _Operators | None = None
        self.prefill_op_data: _Operators | None = None

    def load_static_data(self) -> None:
        """Reads those of the files that exist."""
        paths = self.data_file_paths
        readers: dict[str, tuple[Path | None, Any]] = {
            "hardware": (paths.hardware_path, self.load_hardware_data),
            "env_info": (paths.env_path, self.load_env_data),
            "mindie_info": (paths.mindie_config_path, self.load_mindie_config),
            "model_config_info": (paths.config_path, self.load_model_config),
            "model_struct_info": (paths.model_struct_path, self.load_model_struct),
            "decode_op_data": (paths.model_decode_op_path, self.load_op_data),
            "prefill_op_data": (paths.model_prefill_op_path, self.load_op_data),
        }
        for attribute, (path, read) in readers.items():
            if path is not None and path.exists():
                setattr(self, attribute, read(path))

    @staticmethod
    def load_hardware_data(hardware_path: Path) -> HardWare:
        return _read_record(hardware_path, HardWare)

    @staticmethod
    def load_env_data(env_path: Path) -> EnvField:
        return _read_record(env_path, EnvField)

    @staticmethod
    def load_mindie_config(mindie_config_path: Path) -> MindieConfig:
        return _read_record(mindie_config_path, MindieConfig, {"max_seq_len": "mindie__max_seq_len"})

    @staticmethod
    def load_model_config(config_path: Path) -> ModelConfig:
        return _read_record(config_path, ModelConfig)

    @staticmethod
    def load_model_struct(model_struct_path: Path) -> ModelStruct:
        """The last row, as text."""
        if not Path(model_struct_path).stat().st_size:
            raise ValueError(f"model_struct is None: {model_struct_path} is empty")
        with tables.read(model_struct_path, ModelStruct._fields, _MAX_TABLE_BYTES) as table:
            columns = list(map(table.require, ModelStruct._fields))
            if len(table.names) > len(columns):
                raise table.error(table.header_line, f"the columns must be {', '.join(ModelStruct._fields)}")
            last = collections.deque(table, maxlen=1)
        if not last:
            raise ValueError(f"model_struct is None: {model_struct_path} has no row")
        return ModelStruct._make(last[0][1][column] for column in columns)

    @staticmethod
    def load_op_data(op_path: Path) -> _Operators:
        """Rows of text, by batch size and, where there is that column, by max_seq_len."""
        if not Path(op_path).stat().st_size:
            raise ValueError(f"all_op_data is None. {op_path} is empty")
        found: dict[tuple[int, ...], list[tuple[str, ...]]] = {}
        keys: list[str] = []
        try:
            with tables.read(op_path, ("batch_size", *ModelOpField._fields), _MAX_TABLE_BYTES) as table:
                header = [
                    "batch_size",
                    *["max_seq_len"] * (table.find("max_seq_len") is not None),
                    *ModelOpField._fields,
                ]
                if list(map(tables.key, table.names)) != list(map(tables.key, header)):
                    raise table.error(table.header_line, f"the columns must be {', '.join(header)}")
                keys = header[: -len(ModelOpField._fields)]
                for line, cells in table:
                    if not all(cells[: len(header)]):
                        raise table.error(line, "a cell is empty")
                    key = tuple(table.whole(line, cells, column) for column in range(len(keys)))
                    found.setdefault(key, []).append(tuple(cells[len(keys) : len(header)]))
        except InputError as error:
            raise (ValueError(f"all_op_data is None. {error}") if keys else AssertionError(str(error))) from None
        if not found:
            raise ValueError(f"all_op_data is None. {op_path} has no row")
        return {key: tuple(rows) for key, rows in found.items()}

    @staticmethod
    def get_op_field(
        batch_stage: str,
        batch_size: int,
        max_seq_len: int = 0,
        prefill_op_data: _Operators | None = None,
        decode_op_data: _Operators | None = None,
    ) -> _Rows | None:
        """The rows of the nearest batch size and, within it, of the nearest length."""
        table = prefill_op_data if batch_stage == "prefill" else decode_op_data
        if not table:
            return None
        size = min((key[0] for key in table), key=lambda each: abs(each - batch_size))
        return table[min((key for key in table if key[0] == size), key=lambda key: abs(key[-1] - max_seq_len))]
