"""Reads the result of the script that `foothill probe` writes."""

import re
from collections.abc import Iterator, Sequence
from typing import Annotated, Literal

import pydantic

from foothill._calibration.kernels import Kernel, Unusable, shapes_of
from foothill._io import reading

FORMAT = 1
MAX_BYTES = 16 << 20


class Trial(pydantic.BaseModel):
    rule: str
    trial: str
    outcome: str


class Timing(pydantic.BaseModel):
    type: str
    input_shapes: str = ""
    input_types: str = ""
    output_shapes: str = ""
    output_types: str = ""
    sizes: dict[str, Annotated[int, pydantic.Field(ge=0, le=1 << 40)]] = {}
    duration_us: Annotated[float, pydantic.Field(ge=1e-3, lt=1e12)]

    @pydantic.field_validator("input_shapes", "output_shapes")
    @classmethod
    def _are_shapes(cls, text: str) -> str:
        try:
            shapes_of(text)
        except Unusable as reason:
            raise ValueError(str(reason)) from None
        return text

    @property
    def kernel(self) -> Kernel:
        inputs, outputs = (self.input_shapes, self.input_types, ""), (self.output_shapes, self.output_types)
        return Kernel(self.type, *inputs, *outputs, tuple(self.sizes.items()))


class Host(pydantic.BaseModel):
    """As a chip has them."""

    host_dispatch_seconds: Annotated[float, pydantic.Field(gt=0, le=1)] | None = None
    host_bytes_per_second: Annotated[float, pydantic.Field(ge=1e6, le=1e30)] | None = None


class Probe(pydantic.BaseModel):
    kind: Literal["probe"]
    device: str
    is_measurement: pydantic.StrictBool
    problems: list[str]
    left_out: dict[str, str]
    rules: list[Trial]
    kernels: list[Timing]
    host: Host


def is_probe(start: str) -> bool:
    return start.lstrip().startswith("{") and re.search(r'"kind":\s*"probe"', start) is not None


def read(path: str) -> Probe:
    document = reading.read_json(path, MAX_BYTES)
    reading.check_format(path, document, FORMAT, "a probe's result")
    return reading.validate(Probe, document, path)


def remarks(probes: Sequence[tuple[str, Probe]]) -> Iterator[str]:
    for path, probe in probes:
        if not probe.is_measurement:
            yield f"{path} is from foothill's virtual NPU: it is no measurement, and agreement with it shows nothing"
        if probe.problems:
            yield f"{path} was cut short ({'; '.join(probe.problems)})"
