"""The kernels of a step, listed."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from foothill import _core
from foothill._io.reading import Json

COMMUNICATION = "communication"


class Kernel(NamedTuple):
    """Launches that are alike."""

    op: str  # "npu::npu_rms_norm"
    part: str  # of the model, as a report groups its time
    shapes: str  # for people
    calls: int
    price: _core.Price  # of one call
    cube_flops: float  # likewise


def total(kernels: Iterable[Kernel]) -> _core.Price:
    price = _core.Price()
    for kernel in kernels:
        price.add(kernel.price, kernel.calls)
    return price


def parts_of(kernels: Sequence[Kernel]) -> list[Json]:
    """For a report, the longest first."""

    def part(name: str) -> Json:
        price = total(members := [kernel for kernel in kernels if kernel.part == name])
        return {
            "name": name,
            "predicted_seconds": price.seconds,
            "predicted_range_seconds": [price.low, price.high],
            "flops": sum(kernel.calls * kernel.cube_flops for kernel in members),
            "bound": price.bound,
            "source": price.source,
        }

    parts = map(part, dict.fromkeys(kernel.part for kernel in kernels))
    return sorted(parts, key=lambda each: -each["predicted_seconds"])
