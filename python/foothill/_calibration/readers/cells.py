"""The cells that describe a kernel, and the tensors in them."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from foothill import _core

MAX_ELEMENTS = 1 << 48
MISFIT = "shapes that do not fit the kernel"
NO_SHAPES = "no shapes; if no kernel has any, profile again at level 1"

_DTYPES = {
    "float": ("float32", 4),
    "float32": ("float32", 4),
    "float16": ("float16", 2),
    "bf16": ("bfloat16", 2),
    "bfloat16": ("bfloat16", 2),
    "double": ("float64", 8),
    "bool": ("bool", 1),
    "int4": ("int8", 0.5),
    "uint8": ("uint8", 1),
    "uint1": ("uint8", 0.125),
    "complex64": ("complex64", 8),
    **{f"{sign}int{bits}": (f"int{bits}", bits // 8) for sign in ("", "u") for bits in (16, 32, 64)},
    "int8": ("int8", 1),
}


class Unusable(Exception):
    """The row is sound, but does not say enough to price it. The text is the reason."""


class Kernel(NamedTuple):
    """The cells that describe a kernel, as the file has them. This is also what a calibration stores."""

    type: str
    input_shapes: str = ""
    input_types: str = ""
    input_formats: str = ""
    output_shapes: str = ""
    output_types: str = ""
    sizes: tuple[tuple[str, float], ...] = ()  # from the further columns of a benchmark or a database
    layer: bool = False  # timed from the host round a whole layer call


class Reading(NamedTuple):
    """What a kernel does, in the order that it does it."""

    works: Sequence[_core.Work]
    assumed: str = ""  # what the row does not say, and what was taken for it


class Tensor(NamedTuple):
    shape: list[int]
    dtype: str
    item_bytes: float
    layout: str = ""  # as it is stored; the shape is plain all the same

    @property
    def elements(self) -> int:
        return math.prod(self.shape)

    @property
    def bytes(self) -> int:
        return int(self.elements * self.item_bytes)

    @property
    def bits(self) -> int:
        return int(8 * self.item_bytes)

    def shaped(self, *shape: int) -> "Tensor":
        return self._replace(shape=list(shape))


def shapes_of(text: str) -> list[list[int]]:
    """Raises ValueError where the text is no list of shapes."""
    shapes = [[int(size) for size in part.strip("[]() ").split(",") if size.strip()] for part in text.split(";")]
    if any(len(shape) > 8 or min(shape, default=0) < 0 or math.prod(shape) > MAX_ELEMENTS for shape in shapes):
        raise Unusable("shapes out of range")
    return shapes


def plain(shape: list[int], layout: str) -> list[int]:
    """A matrix's rows and columns, or an image with its channels second. Padding stays."""
    if layout.endswith("NZ") and len(shape) >= 4:
        return [*shape[:-4], shape[-3] * shape[-2], shape[-4] * shape[-1]]
    if "C1HWC0" in layout and len(shape) == 5 + layout.startswith("ND"):
        return [shape[0], shape[-4] * shape[-1], *shape[1:-4], *shape[-3:-1]]
    return shape


def _tensors(shapes: str, types: str, formats: str = "") -> list[Tensor]:
    """Absent arguments and scalars keep their places, with no shape."""
    if not shapes and not types:
        raise Unusable(NO_SHAPES)
    names, layouts = types.lower().split(";"), formats.upper().split(";")
    found = []
    for index, shape in enumerate(shapes_of(shapes)):
        name = names[min(index, len(names) - 1)].strip().removeprefix("dt_")
        if name == "undefined":
            shape = []
        if shape and name not in _DTYPES:
            raise Unusable("an unknown data type")
        layout = layouts[index].strip() if index < len(layouts) else ""
        found.append(Tensor(plain(shape, layout), *_DTYPES.get(name, ("float32", 4)), layout))
    return found


def inputs_of(kernel: Kernel, matrices: int = 0) -> list[Tensor]:
    """The first so many must have two axes or more, and not be empty."""
    tensors = _tensors(kernel.input_shapes, kernel.input_types, kernel.input_formats)
    if len(tensors) < matrices or any(len(each.shape) < 2 or 0 in each.shape for each in tensors[:matrices]):
        raise Unusable(MISFIT)
    return tensors


def outputs_of(kernel: Kernel, layout: str = "") -> list[Tensor]:
    """Their layouts are not kept, so the caller says which the first has."""
    return _tensors(kernel.output_shapes, kernel.output_types or kernel.input_types, layout)


def need(kernel: Kernel, *names: str) -> list[float]:
    sizes = dict(kernel.sizes)
    if not all(0 < sizes.get(name, 0) <= 1 << 40 for name in names):
        raise Unusable("sizes that are missing or out of range")
    return [sizes[name] for name in names]


def filled(kernel: Kernel, buffer: Tensor) -> Tensor:
    """The part that holds tokens, of a buffer that has room for all that an expert dispatch might bring."""
    rows = dict(kernel.sizes).get("filled_rows", 0)
    return buffer.shaped(int(rows), *buffer.shape[1:]) if buffer.shape and 1 <= rows < buffer.shape[0] else buffer


def call(
    op: str, inputs: Iterable[tuple[str, Tensor]], outputs: Iterable[Tensor], attributes: Mapping[str, float] = {}
) -> _core.Work:
    """By the operator's formula, for its main kernel alone. An input whose name ends in `!` is written too."""
    tensors = [(name.rstrip("!"), name.endswith("!"), each) for name, each in inputs]
    tensors += [("", True, each) for each in outputs]
    described = [(name, written, each.dtype, each.shape, each.bytes) for name, written, each in tensors]
    return _core.call_work(op, described, {**attributes, "bare": 1})
