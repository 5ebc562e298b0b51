"""The keys of the vendor optimizer's config.toml."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any

import pydantic

from foothill._io import reading
from foothill._io.errors import InputError
from foothill._tuning.goal import Bound
from foothill._tuning.vendor_fields import Field, Table

# These steer the vendor's own search, or its clusters.
_IGNORED = {
    *("sample_size", "slo_coefficient", "step_size", "max_fine_tune", "pso_options", "ftol", "ftol_iter"),
    *("theory_guided_enable", "scaling_coefficient", "mem_coefficient", "benchmark_early_exit"),
    *("service", "kubectl", "latency_model"),
}
_PLACES = re.compile(r"(path|dir|name|^serving|^backend|^models|^mode)$")  # of the vendor's own files and processes
_PLACEHOLDER = re.compile(r"(your[-_])?(model|dataset)[-_](path|name)|port|datasets|<.*>|/?path/to/.*")

Penalty = Annotated[float, pydantic.Field(ge=0, allow_inf_nan=False)]
Folder = Annotated[str, pydantic.Field(pattern=r"^[^\x00]*$")]


class Command(Table):
    host: str = ""
    port: str = ""
    model: str = ""
    served_model_name: str = ""
    dataset_name: str = ""
    datasets: str = ""
    num_prompts: str = ""
    others: str = ""

    @pydantic.field_validator("port", "model", "served_model_name", "dataset_name", "datasets")
    @classmethod
    def _unless_a_placeholder(cls, text: str) -> str:
        return "" if _PLACEHOLDER.fullmatch(text) and not os.path.exists(text) else text


class Tool(Table):
    command: Command = Command()
    target_field: list[Field] = pydantic.Field(default=[], max_length=200)
    config_path: str = ""


class _Errors(Table):
    fatal_patterns: dict[str, list[str]] = pydantic.Field(default={})


class _HealthCheck(Table):
    service_errors: _Errors = _Errors()


class _Storage(Table):
    store_dir: Folder = ""


class File(Table):
    n_particles: Annotated[int, pydantic.Field(ge=1, le=999)] = 5
    iters: Annotated[int, pydantic.Field(ge=1, le=999)] = 10
    ttft_slo: Bound = 0.5
    tpot_slo: Bound = 0.05
    success_rate_slo: Bound = 1
    ttft_penalty: Penalty = 3
    tpot_penalty: Penalty = 3
    success_rate_penalty: Penalty = 5
    generate_speed_target: Bound = 5000
    use_request_rate_calibration: bool = True
    wait_start_time: Bound | None = None
    particles_time_out: Bound | None = None
    output: Folder = ""
    data_storage: _Storage = _Storage()
    mindie: Tool = Tool()
    vllm: Tool = Tool()
    vllm_benchmark: Tool = Tool()
    ais_bench: Tool = Tool()
    health_check: _HealthCheck = _HealthCheck()

    @property
    def is_foreign(self) -> bool:
        return not self.model_fields_set & File.model_fields.keys()

    def unused(self, engine: str) -> Iterator[str]:
        extra, tool = (self.model_extra or {}).keys(), getattr(self, engine)
        unknown = sorted(extra - _IGNORED)
        tables: dict[str, Table] = {engine: tool, f"{engine}.command": tool.command}
        tables |= {f"the field {field.name}": field for field in tool.target_field}
        tables |= {name: getattr(self, name) for name in ("vllm_benchmark", "ais_bench")}
        tables |= {f"{name}.command": getattr(self, name).command for name in ("vllm_benchmark", "ais_bench")}
        for where, table in tables.items():
            unknown += [f"{key} in {where}" for key in table.model_extra or {} if not _PLACES.search(key)]
        steering = sorted(extra & _IGNORED) + [f"{key} in data_storage" for key in self.data_storage.model_extra or {}]
        lists = {"that foothill does not know": unknown, "that steer only the vendor's own search": steering}
        yield from (f"has keys {what}: {', '.join(keys)}" for what, keys in lists.items() if keys)


def read_one(path: str) -> File:
    return reading.validate(File, reading.read_toml(Path(path)), path)


def read_files(paths: Sequence[str]) -> File:
    """A key or a table of a later file replaces that of an earlier one."""
    keys: dict[str, Any] = {}
    for path in paths:
        if (file := read_one(path)).is_foreign:
            raise InputError(f"{path}: has none of the optimizer's keys, such as ttft_slo or vllm.target_field")
        keys |= {name: value for name, value in file if name in file.model_fields_set}
    return File.model_validate(keys)
