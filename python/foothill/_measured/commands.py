"""`foothill calibrate` and `foothill compare`: hands each file of measurements to the reader of its kind."""

import contextlib
import dataclasses
import os
import tempfile
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from foothill import _chips
from foothill._calibration import calibrate as kernel_calibration
from foothill._calibration import compare as kernel_comparison
from foothill._calibration import constants, store
from foothill._io import writing
from foothill._io.errors import InputError
from foothill._io.reading import Json
from foothill._measured.files import Sorted, sort
from foothill._probe import rules
from foothill._serving.options import given_by

if TYPE_CHECKING:
    from foothill._serving.readers.context import Context

FORMAT = 1


@contextlib.contextmanager
def _sorted(paths: Sequence[str], has_serving_options: bool) -> Iterator[Sorted]:
    with sort(paths) as files:
        if has_serving_options and not files.serving:
            first = files.kernels[0]
            raise InputError(f"{first}: is no measurement of serving, so options that describe a server do not apply")
        yield files


def _device_of(files: Sorted, device: str | None) -> str | None:
    """A probe says which chip it ran on."""
    if _chips.is_given(device) or not files.probed:
        return device
    (path, first), *rest = files.probed
    if other := next((each for _, each in rest if each.device != first.device), None):
        raise InputError(f"{path} is of {first.device}, and another probe of {other.device}; give one chip's at a time")
    if (chip := _chips.built_in(first.device)) is None:
        raise InputError(f"{path}: it is of {first.device!r}, which is not built in; give --device")
    return chip.name


def _add(files: Sorted, out: str, context: "Context") -> Json:
    """To what the folder holds. It changes only once all has been worked out."""
    from foothill._serving import calibration as serving_calibration
    from foothill._serving import fits

    report: Json = {"format": FORMAT, "out": out, "kernels": None, "serving": None, "left_out": files.left_out}
    kernels, earlier, texts = store.load_if_there(out), fits.read_fits(out), {}
    if files.kernels:
        if virtual := next((path for path, probe in files.probed if not probe.is_measurement), None):
            raise InputError(f"{virtual}: it is from foothill's virtual NPU, and so is no measurement")
        chip = store.chip_for(_device_of(files, context.device), kernels)
        kernels, report["kernels"] = kernel_calibration.measure(files.kernels, chip, kernels, out)
        probed = {name: figure for _, probe in files.probed for name, figure in probe.host if figure is not None}
        host = report["kernels"]["host"] | probed
        kernels, report["kernels"]["host"] = dataclasses.replace(kernels, host={**kernels.host, **host}), host
        report["kernels"]["constants"] = constants.moved(kernels.fit["constants"])
        texts[os.path.join(out, store.KERNELS)] = store.text_of(kernels)
    if files.serving or earlier:
        # The engine's constants are fitted on top of the kernel times that they will be used with.
        with tempfile.TemporaryDirectory(prefix="foothill-") as scratch:
            if kernels:
                writing.write_text(os.path.join(scratch, store.KERNELS), store.text_of(kernels))
                context.calibration = scratch
            fitted, report["serving"] = serving_calibration.calibrate(
                files.serving, context, earlier, out, has_new_kernels=bool(files.kernels)
            )
        texts[os.path.join(out, store.SERVING)] = fits.text_of(fitted)
    writing.replace_together(texts)
    return report


def calibrate(
    paths: Sequence[str],
    *,
    out: str,
    device: str | None = None,
    model: str | None = None,
    models: str | None = None,
    concurrency: int | None = None,
    rate: float | None = None,
    prefix_len: int | None = None,
    warm_prefix: bool | None = None,
    **server: Any,
) -> Json:
    """Adds to the calibration in the folder `out`, and says what went into it.

    The options after `device` describe the server and its load, where its measurements do not.
    """
    from foothill._serving.readers.context import Context

    writing.check_folder(out, "--out")
    context = Context(device, model, models, given_by(server), None, concurrency, rate, prefix_len, warm_prefix)
    with _sorted(paths, bool(context.given.values)) as files, writing.changing(out):
        return _add(files, out, context) | {"remarks": files.remarks()}


def compare(
    paths: Sequence[str],
    *,
    device: str | None = None,
    calibration: str | None = None,
    model: str | None = None,
    models: str | None = None,
    concurrency: int | None = None,
    rate: float | None = None,
    prefix_len: int | None = None,
    warm_prefix: bool | None = None,
    **server: Any,
) -> Json:
    """Predicts each measured row. The options after `calibration` describe the server, where the rows do not."""
    given = given_by(server)
    with _sorted(paths, bool(given.values)) as files:
        if not files.serving:
            device = _device_of(files, device)
            report = kernel_comparison.compare(files.kernels, store.cost_model(device, calibration), bool(files.probed))
            own = rules.own_outcomes(device, calibration) if files.probed else {}
            report["probes"] = [rules.compared(path, probe, own) for path, probe in files.probed]
        elif files.kernels:
            raise InputError(
                f"{files.serving[0]} has serving runs and {files.kernels[0]} has not; compare one kind at a time"
            )
        else:
            from foothill._serving import comparison
            from foothill._serving.readers.context import Context

            context = Context(device, model, models, given, calibration, concurrency, rate, prefix_len, warm_prefix)
            report = comparison.compare(files.serving, context)
    return report | {"left_out": files.left_out, "remarks": files.remarks()}
