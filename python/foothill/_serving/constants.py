"""What an engine adds to the kernels' time. tools/fit_serving.py fits the built-in values, and scores them."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any

import pydantic

Positive = Annotated[float, pydantic.Field(ge=0, le=1e6)]


class Constants(pydantic.BaseModel, frozen=True, extra="forbid"):
    # The host's time to issue a forward pass: without a graph, and with attention left outside the graphs.
    launch_seconds: Positive = 0
    eager_layer_seconds: Positive = 0
    eager_moe_layer_seconds: Positive = 0  # more, for a layer with experts
    piecewise_layer_seconds: Positive = 0

    # The host's time between passes.
    step_seconds: Positive = 0
    prefill_step_seconds: Positive = 0
    sequence_seconds: Positive = 0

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

# The medians on 53 published runs of other deployments than the fit's. Their ninth deciles are not known: these are
# as many times the medians as they are for the fit's own groups, each left out in turn.
_UNSEEN = {"tpot": 0.47, "throughput": 0.2, "ttft": 0.19, "p90": {"tpot": 1.07, "throughput": 0.8, "ttft": 0.48}}
_BASES = {
    False: "53 published runs that the fit never saw, with the deciles scaled from other runs",
    True: "published runs, after calibration on three others of the same deployment",
}


def error_band(calibrated: bool, own: Mapping[str, float]) -> dict[str, Any]:
    """The median relative errors, and under `p90` those that nine runs in ten stay within.

    A fit's `own` errors, on the runs that it was fitted to, widen the band where they are larger.
    """
    band: dict[str, Any] = _FITTED["calibrated_error"] if calibrated else _UNSEEN
    scales = {name: max(1, own.get(name, 0) / band[name]) for name in band["p90"]}
    medians, p90 = ({name: round(each[name] * scales[name], 2) for name in scales} for each in (band, band["p90"]))
    basis = _BASES[calibrated] + ", widened by the calibration's own misses" * (max(scales.values()) > 1)
    return {**medians, "p90": p90, "basis": basis}
