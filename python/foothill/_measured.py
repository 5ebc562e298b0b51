"""`foothill calibrate` and `foothill compare`: hands each file of measurements to the reader of its kind."""

import os
from collections.abc import Sequence

from typing_extensions import Unpack

from foothill import _chips, _files
from foothill._calibration import calibrate as kernel_calibration
from foothill._calibration import compare as kernel_comparison
from foothill._calibration import profiles, store
from foothill._errors import InputError
from foothill._files import Json
from foothill._serving import recognition
from foothill._serving.options import ServerOptions, given_by

FORMAT = 1


def _by_kind(paths: Sequence[str], has_serving_options: bool) -> tuple[list[str], list[str]]:
    """Profiles of kernels, and measurements of serving."""
    if not paths:
        raise InputError("give at least one file of measurements")
    paths = [paths] if isinstance(paths, str) else paths
    kernels, serving = [], []
    for path in paths:
        found = recognition.serving_files(path)
        serving += found
        kernels += [] if found else profiles.files_under(path)
    if has_serving_options and not serving:
        raise InputError(f"{paths[0]}: is no measurement of serving, so options that describe a server do not apply")
    return kernels, serving


def calibrate(
    paths: Sequence[str],
    *,
    out: str,
    device: str | None = None,
    model: str | None = None,
    models: str | None = None,
    **server: Unpack[ServerOptions],
) -> Json:
    """Writes a calibration into the folder `out`, and says what went into it.

    The options after `device` describe the server, where its measurements do not.
    """
    _files.check_folder(out, "--out")
    given = given_by(server)
    kernels, serving = _by_kind(paths, bool(given.values))
    report: Json = {"format": FORMAT, "out": out, "kernels": None, "serving": None}
    stored = os.path.join(out, store.KERNELS)
    if kernels:
        store.check_replaceable(stored)
        calibration, report["kernels"] = kernel_calibration.measure(kernels, _chips.resolve(device))
        store.save(calibration, out)
    if serving:
        from foothill._serving import calibration as serving_calibration
        from foothill._serving.context import Context

        # The engine's constants are fitted on top of the kernel times that they will be used with.
        context = Context(device, model, models, given, out if os.path.exists(stored) else None)
        report["serving"] = serving_calibration.calibrate(serving, out, context)
    return report


def compare(
    paths: Sequence[str],
    *,
    device: str | None = None,
    calibration: str | None = None,
    model: str | None = None,
    models: str | None = None,
    **server: Unpack[ServerOptions],
) -> Json:
    """Predicts each measured row. The options after `calibration` describe the server, where the rows do not."""
    given = given_by(server)
    kernels, serving = _by_kind(paths, bool(given.values))
    if not serving:
        return kernel_comparison.compare(kernels, store.cost_model(device, calibration))
    if kernels:
        raise InputError(f"{serving[0]} has serving runs and {kernels[0]} has not; compare one kind at a time")
    from foothill._serving import comparison
    from foothill._serving.context import Context

    return comparison.compare(serving, Context(device, model, models, given, calibration))
