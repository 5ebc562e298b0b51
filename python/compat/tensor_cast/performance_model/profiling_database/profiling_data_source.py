import collections
import contextlib
import os
import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from foothill import _chips, _core
from foothill._calibration import calibrate, kernels, profiles
from foothill._ops import calls
from tensor_cast._chips import nearest_chip
from tensor_cast._ops import EXCHANGES
from tensor_cast.device import DeviceProfile
from tensor_cast.performance_model.op_invoke_info import OpInvokeInfo
from tensor_cast.performance_model.profiling_database._mapping import Entry, read_mapping
from tensor_cast.performance_model.profiling_database.data_source import (
    DataSourcePerformanceModel,
    QueryResult,
    QuerySource,
    ShapeMatchInfo,
)


class _Row(NamedTuple):
    kernel: kernels.Kernel
    size: float
    microseconds: float


def _group(work: _core.Work) -> tuple[str, str]:
    return work.kind, "" if work.cube_flops else work.family


def _size(work: _core.Work) -> float:
    return work.cube_flops + work.memory_bytes


def _key(kernel: kernels.Kernel) -> tuple[str, str]:
    return kernel.type, str([shape for shape in kernels.shapes_of(kernel.input_shapes) if shape])


def _cells(tensors: object) -> tuple[str, str]:
    """Shapes and types, as a profile has them."""
    found = list(calls.tensors_in(tensors))
    shapes = ";".join(",".join(map(str, tensor.shape)) for tensor in found)
    return shapes, ";".join(calls.dtype_name(tensor.dtype) for tensor in found)


class ProfilingDataSource(DataSourcePerformanceModel):
    """A database as a calibration. An operator finds a row that does the same work, however its shapes are laid out."""

    def __init__(
        self,
        data_dir: str | os.PathLike[str],
        device_profile: DeviceProfile | None = None,
        parallel_config: object = None,
    ) -> None:
        self.data_dir, self.device_profile, self.parallel_config = Path(data_dir), device_profile, parallel_config
        self.last_miss_reason = ""
        self._mapping = read_mapping(self.data_dir)
        files = profiles.files_under(str(self.data_dir))
        if (others := self._mapping.communication_data_ref) and (self.data_dir / others).is_dir():
            files += profiles.files_under(str(self.data_dir / others))
        chip = nearest_chip(device_profile) if device_profile else _chips.resolve(_chips.DEFAULT)
        # A type that foothill does not know has no work to go by, so a mapping finds its rows by their shapes alone.
        self._by_shapes = collections.defaultdict(list)
        for row in profiles.rows_in(files):
            if row.microseconds and not row.problem and kernels.reader_of(row.kernel.type) is None:
                self._by_shapes[_key(row.kernel)].append(row.microseconds)
        calibration, _ = calibrate.measure(files, chip, may_be_empty=bool(self._by_shapes))
        self._costs = calibration.cost_model(chip)
        self._rows = collections.defaultdict(list)
        for kernel, timing in calibration.timings.items():
            work = kernels.work_of(kernel)
            self._rows[_group(work)].append(_Row(kernel, _size(work), timing.microseconds))
        self._kernel_types = {kernel.type for kernel in calibration.timings} | {key[0] for key in self._by_shapes}

    def _entry(self, info: OpInvokeInfo) -> Entry | None:
        return self._mapping.operator_mappings.get(str(info.func))

    def _mapped(self, info: OpInvokeInfo) -> list[kernels.Kernel]:
        entry = self._entry(info) or Entry()
        shapes, types = _cells(info._inputs()[: entry.tc_input_count])
        return [kernels.Kernel(name, shapes, types, "", *_cells(info.out)) for name in entry.kernel_types()]

    def _works(self, info: OpInvokeInfo) -> Iterator[_core.Work]:
        """What the call does: by the cost model's own formula, then as each kernel that the mapping names."""
        if describe := EXCHANGES.get(info.func):
            exchange = describe(info.out, *info.args, **info.kwargs)
            yield _core.collective_work(exchange.collective, exchange.whole_bytes, len(exchange.ranks))
        elif (work := info._work()) is not None:
            yield work
        for kernel in self._mapped(info):
            with contextlib.suppress(kernels.Unusable):
                yield kernels.work_of(kernel)

    def _find(self, info: OpInvokeInfo, source: str) -> tuple[float, dict[str, str], list[list[int]]] | None:
        """The microseconds, and the details and shapes of the nearest row, of a price that has this source."""
        for work in self._works(info):
            price, rows, size = self._costs.price(work), self._rows[_group(work)], _size(work)
            between = any(row.size <= size for row in rows) and any(row.size >= size for row in rows)
            if price.source == source and rows and (source == "measured" or between):
                microseconds = price.seconds * 1e6
                kernel = min(rows, key=lambda row: (abs(row.size - size), abs(row.microseconds - microseconds))).kernel
                return microseconds, {"kernel_type": kernel.type}, kernels.shapes_of(kernel.input_shapes)
        for kernel in self._mapped(info) if source == "measured" else ():
            with contextlib.suppress(kernels.Unusable):
                if times := self._by_shapes.get(_key(kernel)):
                    return (
                        statistics.median(times),
                        {"kernel_type": kernel.type},
                        kernels.shapes_of(kernel.input_shapes),
                    )
        return None

    def lookup(self, op_invoke_info: OpInvokeInfo) -> QueryResult | None:
        entry = self._entry(op_invoke_info)
        self.last_miss_reason = ""
        if entry is not None and entry.zero_cost:
            return QueryResult(0.0, 1.0, QuerySource.MEASURED, {"zero_cost": True})
        if found := self._find(op_invoke_info, "measured"):
            microseconds, details, shapes = found
            match = ShapeMatchInfo(op_invoke_info._input_shapes(), shapes, "same work")
            return QueryResult(microseconds, 1.0, QuerySource.MEASURED, details, match)
        if any(self._costs.price(work).source == "corrected" for work in self._works(op_invoke_info)):
            self.last_miss_reason = "shape_mismatch"
        elif entry is None:
            self.last_miss_reason = "unmapped"
        else:
            has_rows = self._kernel_types.intersection(entry.kernel_types())
            self.last_miss_reason = "shape_mismatch" if has_rows else "csv_not_found"
        return None
