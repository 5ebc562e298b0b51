"""A calibration folder, and the cost model that it gives.

The folder keeps measurements, so that it stays valid when the analytic model changes. The constants beside them only
save the time of fitting again.
"""

import contextlib
import dataclasses
import functools
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from foothill import _chips, _core
from foothill._calibration import constants
from foothill._calibration.kernels import Kernel, Unusable, work_of
from foothill._io import reading, terminal
from foothill._io.errors import InputError
from foothill._io.units import counted

FORMAT = 1
VARIABLE = "FOOTHILL_CALIBRATION"
KERNELS = "kernels.json"
SERVING = "serving.json"
MAX_BYTES = 256 << 20

# A chip that differs in none of the others runs kernels as the measured one did.
_OF_KERNELS = ("series", *(field.name for field in _core.chip_fields() if field.bears_on_kernels))


@dataclasses.dataclass(frozen=True)
class Timing:
    microseconds: float  # the median
    rows: int


@dataclasses.dataclass(frozen=True)
class Calibration:
    chip: _core.Chip
    files: list[str]
    timings: Mapping[Kernel, Timing]
    host: Mapping[str, float] = dataclasses.field(default_factory=dict)  # figures of a chip, as a probe measured them
    stored_fit: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    @functools.cached_property
    def timed(self) -> list[constants.Timed]:
        found = []
        for kernel, timing in self.timings.items():
            with contextlib.suppress(Unusable):
                found.append(constants.Timed(kernel.type, work_of(kernel), timing.microseconds / 1e6))
        return found

    @functools.cached_property
    def fit(self) -> Mapping[str, Any]:
        """The constants that the timings move, and the fingerprint of what they rest on."""
        fingerprint = functools.partial(constants.fingerprint, self.chip, self.timed)
        if self.stored_fit and self.stored_fit.get("fingerprint") == fingerprint(self.stored_fit.get("constants")):
            return self.stored_fit
        fitted = constants.fit(self.chip, self.timed, constants.built_in())
        return {"fingerprint": fingerprint(fitted), "constants": fitted}

    def _with_host(self, chip: _core.Chip) -> _core.Chip:
        """What a device file gives comes first."""
        usual = _core.chips()[0]
        measured = {name: figure for name, figure in self.host.items() if getattr(chip, name) == getattr(usual, name)}
        return _chips.from_description(_chips.describe(chip) | measured) if measured else chip

    def cost_model(self, chip: _core.Chip, start: Mapping[str, float] | None = None) -> _core.CostModel:
        """`start` stands in for built-in constants."""
        if start:
            fitted = {**start, **constants.fit(self.chip, self.timed, {**constants.built_in(), **start})}
        else:
            fitted = self.fit["constants"]
        analytic, reference = (_core.CostModel(each, fitted) for each in (self._with_host(chip), self.chip))
        works, seconds = [each.work for each in self.timed], [each.seconds for each in self.timed]
        return analytic.calibrated(reference, works, seconds, is_alike(chip, self.chip))


def is_alike(one: _core.Chip, other: _core.Chip) -> bool:
    return all(getattr(one, field) == getattr(other, field) for field in _OF_KERNELS)


def text_of(calibration: Calibration) -> str:
    head = {"format": FORMAT, "device": _chips.describe(calibration.chip), "files": calibration.files}
    head |= {"host": calibration.host} if calibration.host else {}
    head |= {"fit": calibration.fit}
    lines = (
        json.dumps(
            {**kernel._asdict(), "sizes": dict(kernel.sizes), "duration_us": timing.microseconds, "rows": timing.rows}
        )
        for kernel, timing in calibration.timings.items()
    )
    # One kernel to a line, so that two calibrations can be compared with diff.
    return json.dumps(head)[:-1] + ', "kernels": [\n' + ",\n".join(lines) + "\n]}\n"


def _timing(entry: dict[str, Any]) -> tuple[Kernel, Timing]:
    texts = [entry[field] + "" for field in Kernel._fields[:6]]
    sizes = tuple((name, size + 0) for name, size in entry["sizes"].items())
    kernel = Kernel._make([*texts, sizes, bool(entry["layer"])])
    if not 0 < entry["duration_us"] < 1e12:
        raise ValueError("duration_us is out of range")
    return kernel, Timing(entry["duration_us"], int(entry["rows"]))


def load(folder: str) -> Calibration | None:
    """None where the folder holds only a serving calibration."""
    if not any(os.path.exists(Path(folder, name)) for name in (KERNELS, SERVING)):
        raise InputError(f"--calibration {folder}: not a folder that `foothill calibrate` wrote")
    return load_if_there(folder)


def load_if_there(folder: str) -> Calibration | None:
    if not os.path.exists(path := Path(folder, KERNELS)):
        return None
    from foothill._calibration import probes  # pydantic is slow to import

    document = reading.read_json(path, MAX_BYTES)
    reading.check_format(path, document, FORMAT, "a calibration")
    try:
        chip = _chips.from_description(document["device"])
        host = probes.Host.model_validate(document.get("host", {})).model_dump(exclude_none=True)
        files, timings = list(map(str, document["files"])), dict(map(_timing, document["kernels"]))
        calibration = Calibration(chip, files, timings, host, dict(document.get("fit", {})))
        _ = calibration.timed  # a damaged shape shows only once it is read
        return calibration
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise InputError(
            f"{path}: the calibration is damaged ({type(error).__name__}: {error}); calibrate again"
        ) from None


def chosen(folder: str | None) -> str | None:
    return folder if folder is not None else os.environ.get(VARIABLE) or None


def environment(device: str | None, folder: str | None) -> dict[str, str]:
    """What gives other processes the same cost model, whatever their working folder."""
    folder = chosen(folder)
    if folder is None:
        return _chips.environment(device)
    return {VARIABLE: os.path.abspath(folder), **(_chips.environment(device) if _chips.is_given(device) else {})}


def chip_for(device: str | None, calibration: Calibration | None) -> _core.Chip:
    return calibration.chip if calibration and not _chips.is_given(device) else _chips.resolve(device)


def cost_model(device: _core.Chip | str | None, folder: str | None, warn: bool = True) -> _core.CostModel:
    """Without a device, it is the one that was calibrated. None for either also asks the environment."""
    folder = chosen(folder)
    calibration = None if folder is None else load(folder)
    chip = device if isinstance(device, _core.Chip) else chip_for(device, calibration)
    if calibration is None:
        return _core.CostModel(chip)
    if warn and not is_alike(chip, calibration.chip):
        terminal.tell(
            f"warning: {folder} was measured on {calibration.chip.name}, and this {chip.name} differs; "
            "its ratios are applied, but no time counts as measured"
        )
    if warn and (unused := len(calibration.timings) - len(calibration.timed)):
        terminal.tell(
            f"warning: {folder} has {counted(unused, 'shape')} that this foothill cannot price, and leaves out"
        )
    return calibration.cost_model(chip)


def basis(price: _core.Price) -> dict[str, float]:
    """What a total rests on, as every report gives it."""
    return shares(price.seconds, price.measured, price.corrected, price.error * price.seconds, price.unbacked)


def shares(seconds: float, measured: float, corrected: float, error: float, unbacked: float) -> dict[str, float]:
    whole = seconds or 1.0
    return {
        "measured_share": round(measured / whole, 4),
        "corrected_share": round(corrected / whole, 4),
        "analytic_share": round(max(0.0, 1 - (measured + corrected) / whole), 4),
        "unbacked_share": round(unbacked / whole, 4),
        "expected_error": round(error / whole, 4),
    }
