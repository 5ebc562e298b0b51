"""What an engine adds to the kernels' time. tools/fit_serving.py fits the built-in values, and scores them."""

import json
from collections.abc import Iterable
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
_BASES = {
    "uncalibrated": "published runs, each group left out of the fit in turn",
    "calibrated": "published runs, after calibration on three others of the same deployment",
}


def error_band(calibrated: bool) -> dict[str, Any]:
    """The median relative errors, and under `p90` those that nine runs in ten stay within."""
    kind = "calibrated" if calibrated else "uncalibrated"
    return {**_FITTED["error_bands"][kind], "basis": _BASES[kind]}
