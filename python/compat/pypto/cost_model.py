from collections.abc import Sequence

from pypto import runtime
from pypto._tensor import Tensor


def _cost_model_run_once_data_from_host(inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
    """Runs the last recording as in RunMode.SIM."""
    runtime.run_recording([*inputs, *outputs], from_host=False)
