"""The kernels of a step, listed."""

from typing import NamedTuple

from foothill import _core


class Kernel(NamedTuple):
    """Launches that are alike."""

    op: str  # "npu::npu_rms_norm"
    part: str  # of the model, as a report groups its time
    shapes: str  # for people
    calls: int
    price: _core.Price  # of one call
    cube_flops: float  # likewise
