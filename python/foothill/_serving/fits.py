"""serving.json, in a calibration folder: constants that were fitted to the user's own deployments."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import pydantic

from foothill import _files
from foothill._calibration.store import SERVING
from foothill._serving.constants import Constants
from foothill._serving.engines import release_of
from foothill._serving.settings import Settings

FORMAT = 1
_MAX_BYTES = 4 << 20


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
        release = release_of(settings)
        graph_mode = settings.graph_mode or release.graph_mode
        return cls(release.family, model.rpartition("/")[2], device, graph_mode, quant, settings.layout_label())

    def __str__(self) -> str:
        return ", ".join(filter(None, dataclasses.astuple(self)))


class Fit(pydantic.BaseModel, frozen=True, extra="forbid"):
    subject: Subject
    engine_version: str | None = None
    runs: int
    constants: Constants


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
    data = _files.read_json(path, _MAX_BYTES)
    _files.check_format(path, data, FORMAT, "a serving calibration")
    return _files.validate(_Stored, data, str(path)).fits


def write_fits(folder: str, fits: Sequence[Fit]) -> None:
    """Earlier fits of other deployments stay."""
    subjects = {fit.subject for fit in fits}
    kept = [fit for fit in read_fits(folder) if fit.subject not in subjects]
    # A file that could not be read back would take the earlier fits with it.
    document = {"format": FORMAT, "fits": [fit.model_dump() for fit in (*kept, *fits)]}
    stored = _files.validate(_Stored, document, "the measurements are out of all proportion")
    _files.make_folder(folder)
    _files.write_text(str(Path(folder, SERVING)), stored.model_dump_json(indent=2) + "\n")
