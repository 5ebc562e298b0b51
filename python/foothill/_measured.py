"""`foothill calibrate` and `foothill compare`: hands each file of measurements to the reader of its kind."""

import os
from collections.abc import Sequence
from typing import Any

from foothill import _chips, _files
from foothill._calibration import calibrate as kernel_calibration
from foothill._calibration import compare as kernel_comparison
from foothill._calibration import profiles, store

FORMAT = 1

Json = dict[str, Any]


def _profiles(paths: Sequence[str]) -> list[str]:
    return [file for path in paths for file in profiles.files_under(path)]


def calibrate(paths: Sequence[str], *, out: str, device: str | None = None) -> Json:
    """Writes a calibration into the folder `out`, and says what went into it."""
    _files.check_folder(out, "--out")
    store.check_replaceable(os.path.join(out, store.KERNELS))
    calibration, report = kernel_calibration.measure(_profiles(paths), _chips.resolve(device))
    store.save(calibration, out)
    return {"format": FORMAT, "out": out, "kernels": report}


def compare(paths: Sequence[str], *, device: str | None = None, calibration: str | None = None) -> Json:
    """Predicts each measured row."""
    return kernel_comparison.compare(_profiles(paths), store.cost_model(device, calibration))
