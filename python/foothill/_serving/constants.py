"""What an engine adds to the kernels' time. tools/fit_serving.py fits the built-in values, and scores them."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any

import pydantic

Positive = Annotated[float, pydantic.Field(ge=0, le=1e6)]


class Constants(pydantic.BaseModel, frozen=True, extra="forbid"):
    # The host's time to issue a forward pass: without a graph, with attention left outside the graphs, and in one.
    launch_seconds: Positive = 0
    eager_layer_seconds: Positive = 0
    eager_moe_layer_seconds: Positive = 0  # more, for a layer with experts
    piecewise_layer_seconds: Positive = 0
    replay_layer_seconds: Positive = 0
    exposed_share: Positive = 0  # of the host's time, that the device's does not hide where they are equal

    # The host's time between passes.
    step_seconds: Positive = 0
    prefill_step_seconds: Positive = 0
    sequence_seconds: Positive = 0
    rank_sync_seconds: Positive = 0  # of data-parallel ranks, for each doubling of their number

    # The device's time, against the cost model's.
    kernel_gap_seconds: Positive = 0
    exchange_seconds: Positive = 0  # that ranks wait for each other in a collective, for each doubling of their number
    decode_scale: Positive = 1
    decode_attention_scale: Positive = 1
    prefill_scale: Positive = 1
    prefill_attention_scale: Positive = 1

    # The front end.
    request_seconds: Positive = 0
    prompt_token_seconds: Positive = 0
    delay_seconds: Positive = 0
    intake_seconds: Positive = 0  # of each request, where the engine's own loop prepares them between steps

    def scaled(self, names: Iterable[str], factor: float) -> "Constants":
        return self.model_copy(update={name: getattr(self, name) * factor for name in names})


FITTED_FILE = Path(__file__).with_name("fitted.json")
_FITTED = json.loads(FITTED_FILE.read_text())
BUILT_IN = {family: Constants(**values) for family, values in _FITTED["constants"].items()}
FEWEST_RUNS = 3  # of a deployment, to earn the narrower band

_BASES = {
    False: "published runs with each source left out of the fit, widened as they shaped the model",
    True: "published runs, after calibration on three others of the same deployment",
}


def error_band(calibrated: bool, own: Mapping[str, float], host_decides: bool = False) -> dict[str, Any]:
    """The median relative errors; under `p90`, those that nine runs in ten stay within; under `range`, the 10th and
    90th percentile of measured over predicted.

    A fit's `own` errors, on the runs that it was fitted to, widen the band where they are larger.
    """
    band: dict[str, Any] = _FITTED["calibrated_error" if calibrated else "unseen_error"]
    scales = {name: max(1, own.get(name, 0) / band[name]) for name in band["p90"]}
    medians, p90 = ({name: round(each[name] * scales[name], 2) for name in scales} for each in (band, band["p90"]))
    ends = band["host_range" if host_decides else "range"]
    ranges = {name: [round(_widened(end, scales[name]), 2) for end in ends[name]] for name in scales}
    basis = _BASES[calibrated] + ", widened by the calibration's own misses" * (max(scales.values()) > 1)
    return {**medians, "p90": p90, "range": ranges, "host_decides": host_decides, "basis": basis}


def _widened(factor: float, scale: float) -> float:
    return 1 + (factor - 1) * scale if factor > 1 else max(0.01, 1 / (1 + (1 / factor - 1) * scale))
