"""Kernels of the vector cores. A profile has no attributes, so those that matter are told from the shapes."""

import itertools
import math

from foothill import _core
from foothill._calibration.readers import names
from foothill._calibration.readers.cells import (
    MISFIT,
    Kernel,
    Reading,
    Tensor,
    Unusable,
    call,
    filled,
    inputs_of,
    outputs_of,
)

_COPIES = names.keyed({"transpose": "Transpose", "layout": "TransData", "slice": "Slice StridedSlice AsStrided"})


def _same_at_end(one: list[int], other: list[int]) -> int:
    """How many of the last axes are equal."""
    pairs = zip(reversed(one), reversed(other), strict=False)
    return len(list(itertools.takewhile(lambda pair: pair[0] == pair[1], pairs)))


def _transposed_run(source: list[int], result: list[int]) -> int:
    source, result = ([size for size in shape if size != 1] for shape in (source, result))
    moved = len(result) - _same_at_end(source, result)
    if not moved:  # then axes of one size have changed places
        moved = max((axis + 1 for axis, size in enumerate(result) if size in result[:axis]), default=0)
    return math.prod(result[moved:])


def _reduced_axis(source: list[int], result: list[int]) -> dict[str, float]:
    """The last one, unless all are reduced."""
    kept, axes = [size for size in result if size != 1], []
    if not kept:
        return {}
    for axis, size in enumerate(source):
        if kept[:1] == [size] and (len(source) != len(result) or result[axis] == size):
            del kept[0]
        elif size != 1:
            axes.append(axis)
    return {"dim": axes[-1]} if axes else {}


def _attributes(op: str, source: Tensor, outputs: list[Tensor]) -> dict[str, float]:
    row, result = _core.find_row(op), outputs[0]
    if op == "aten::native_group_norm" and outputs[-1].shape[:1] == source.shape[:1] and len(outputs[-1].shape) == 2:
        return {"group": outputs[-1].shape[1]}
    if op == "aten::topk" and len(source.shape) == len(result.shape) > 0:
        axis = max(0, len(source.shape) - 1 - _same_at_end(source.shape, result.shape))
        axis = axis if source.shape != result.shape else -1
        return {"dim": axis, "k": result.shape[axis]}
    if "pool" in op:  # windows that overlap leave no trace
        fewer, more = sorted((source.elements, result.elements))
        return {"kernel_size": round(more / max(1, fewer))}
    return _reduced_axis(source.shape, result.shape) if row and row.family == "reduction" else {}


def _named(arguments: list[str], inputs: list[Tensor]) -> list[tuple[str, Tensor]]:
    """A scalar is an argument, not a tensor, in the program that made the row."""
    rest = itertools.repeat(arguments[-1].removesuffix("...") if arguments[-1].endswith("...") else "-")
    each_name = itertools.chain((name.removesuffix("...") for name in arguments), rest)
    pairs = enumerate(zip(each_name, inputs, strict=False))
    return [(name, each) for index, (name, each) in pairs if name != "-" and (each.shape or index == 0 or "*" in name)]


def _rows_only(
    inputs: list[tuple[str, Tensor]], outputs: list[Tensor]
) -> tuple[list[tuple[str, Tensor]], list[Tensor]]:
    """Cuts caches and tables down to the rows that are touched."""
    name, rows = next((pair for pair in inputs if pair[0].startswith("*")), ("", None))
    if rows is None:
        raise Unusable(MISFIT)
    *leading, width = rows.shape or [1]

    def is_table(tensor: Tensor) -> bool:
        is_by_token = len(tensor.shape) == len(rows.shape) > 1 and tensor.shape[:-1] == leading
        return tensor.elements > max(1, rows.elements) and not is_by_token

    def cut(tensor: Tensor, leading: list[int]) -> Tensor:
        return tensor.shaped(*leading, min(width, tensor.shape[-1])) if is_table(tensor) else tensor

    written = [each.shape for each in outputs if is_table(each)]
    # Of a table, a token reads one row. A profile may list a cache among the inputs alone.
    by_token = leading[:1] if any(each.shape for each in outputs) else leading
    read = [
        ("indices" if each.dtype in ("int32", "int64") else name, cut(each, by_token))
        for name, each in inputs
        if each.shape not in written and not name.startswith("*")
    ]
    return [(name[1:], rows), *read], [cut(each, leading) for each in outputs]


def read(kernel: Kernel, signature: str) -> Reading:
    op, *arguments = signature.split()
    given, copy = inputs_of(kernel), names.look_up(_COPIES, kernel.type)
    outputs = outputs_of(kernel, given[0].layout if "C1HWC0" in given[0].layout and not copy else "")
    given, outputs = ([filled(kernel, each) for each in side] for side in (given, outputs))
    source, result = given[0], outputs[0]
    if op.startswith("aten::_foreach"):
        arguments = ["self"] * len(outputs) + ["other..."]
    inputs, attributes = _named(arguments or ["self", "other..."], given), _attributes(op, source, outputs)
    if "*" in signature:
        inputs, outputs = _rows_only(inputs, outputs)
    elif "!" in signature:
        outputs = []
    elif copy == "transpose":
        attributes = {"run": _transposed_run(source.shape, result.shape)}
    elif copy == "layout":
        attributes = {"layout": 1}
    elif copy == "slice":
        inputs = [("self", source.shaped(*result.shape))]
        attributes = {"run": math.prod(result.shape[-1 - _same_at_end(source.shape, result.shape) :])}
    return Reading([call(op, inputs, outputs, attributes)])
