"""Where `foothill tune-kernel` sees launches, and puts other values in place of a line's tiles and options."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from foothill._tile.builder import Builder
from foothill._tile.compiled import Compiled, Runtime
from foothill._tile.errors import Place

# The options that are searched, and their groups.
OPTIONS = {
    "vec_nbuffer_setting": "pass",
    "cube_l1_reuse_setting": "pass",
    "cube_nbuffer_setting": "pass",
    "stitch_function_max_num": "runtime",
    "device_sched_mode": "runtime",
}
VECTOR, CUBE = "vec_tile_shapes", "cube_tile_shapes"

Setting = TypeVar("Setting")
# Records a kernel again as it was for one call, with a builder of this class.
Retrace = Callable[[type[Builder]], tuple[Builder, Runtime]]


class Tuner:
    """This one changes nothing."""

    def choose(self, name: str, given: Setting, place: Place) -> Setting:
        """What holds, where the program sets a tile or an option."""
        return given

    def launching(
        self, place: Place, compiled: Compiled, tensors: Sequence[Any], retracer: Callable[[], Retrace]
    ) -> contextlib.AbstractContextManager[None]:
        """Is around each launch of the kernel that is defined at this place."""
        return contextlib.nullcontext()


tuner: Tuner | None = None


def chosen(name: str, given: Setting, place: Place | None) -> Setting:
    return tuner.choose(name, given, place) if tuner and place and name in (VECTOR, CUBE, *OPTIONS) else given
