"""serving.json, in a calibration folder: constants that were fitted to the user's own deployments."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import pydantic

from foothill._calibration.store import SERVING
from foothill._io import reading
from foothill._serving.constants import Constants, Positive
from foothill._serving.engines import graph_mode_of, release_of
from foothill._serving.fields import Share
from foothill._serving.settings import Settings

FORMAT = 1
_MAX_BYTES = 64 << 20
_FEWER_KERNELS = 0.8
_LATER_START_SECONDS = 2.4e-6


@dataclasses.dataclass(frozen=True)
class Subject:
    """What a fit is of. When fits are matched to a server, an earlier field weighs more."""

    family: str
    model: str | None = None
    device: str | None = None
    graph_mode: str | None = None
    quant: str | None = None
    layout: str | None = None

    @classmethod
    def of(cls, settings: Settings, model: str, device: str, quant: str) -> "Subject":
        family, graph_mode = release_of(settings).family, graph_mode_of(settings)
        return cls(family, model.rpartition("/")[2], device, graph_mode, quant, settings.layout_label())

    def __str__(self) -> str:
        return ", ".join(filter(None, dataclasses.astuple(self)))


class KeptRun(pydantic.BaseModel, frozen=True):
    settings: dict[str, Any]
    load: dict[str, Any]
    requests: str | None = None  # as JSON, where they came from a file
    measured: dict[str, Annotated[float, pydantic.Field(ge=0, allow_inf_nan=False)]]


class Evidence(pydantic.BaseModel, frozen=True):
    """All that it takes to make a fit again."""

    model: str
    config: str  # the model's, as JSON
    device: dict[str, Any]
    memory_bytes: float | None = None
    runs: list[KeptRun] = pydantic.Field(min_length=1)


class Fit(pydantic.BaseModel, frozen=True, extra="forbid"):
    subject: Subject
    engine_version: str | None = None
    runs: int
    constants: Constants
    acceptance: tuple[Share, ...] | None = None  # of the drafts, where its runs give it
    errors: dict[str, Positive] = {}  # the medians on its own runs
    evidence: Evidence | None = None

    @pydantic.field_validator("constants")
    @classmethod
    def _on_todays_kernels(cls, constants: Constants) -> Constants:
        """A stored fit without a replay's time is from when a step had fewer kernels, which started sooner."""
        if "replay_layer_seconds" in constants.model_fields_set:
            return constants
        gap = max(0, constants.kernel_gap_seconds - _LATER_START_SECONDS)
        changes = {"kernel_gap_seconds": gap, "launch_seconds": constants.launch_seconds * _FEWER_KERNELS}
        return constants.model_copy(update=changes | {"replay_layer_seconds": 0.0})

    def identity(self) -> dict[str, Any]:
        """What a prediction depends on."""
        return self.model_dump(exclude={"errors", "evidence"})


class _Stored(pydantic.BaseModel, extra="forbid"):
    format: int
    fits: list[Fit]


def nearest_fit(fits: Sequence[Fit], wanted: Subject) -> Fit | None:
    def likeness(fit: Fit) -> list[bool]:
        return [a == b for a, b in zip(dataclasses.astuple(fit.subject), dataclasses.astuple(wanted), strict=True)]

    return max((fit for fit in fits if fit.subject.family == wanted.family), key=likeness, default=None)


def read_fits(folder: str | None) -> list[Fit]:
    if folder is None or not (path := Path(folder, SERVING)).exists():
        return []
    data = reading.read_json(path, _MAX_BYTES)
    reading.check_format(path, data, FORMAT, "a serving calibration")
    return reading.validate(_Stored, data, str(path)).fits


def text_of(fits: Sequence[Fit]) -> str:
    # A file that could not be read back would take the earlier fits with it.
    document = {"format": FORMAT, "fits": [fit.model_dump() for fit in fits]}
    text = reading.validate(_Stored, document, "the measurements are out of all proportion").model_dump_json(indent=2)
    if len(text) >= _MAX_BYTES:
        raise reading.too_large(SERVING, _MAX_BYTES)
    return text + "\n"
