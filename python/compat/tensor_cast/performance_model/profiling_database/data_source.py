import abc
import dataclasses
import enum
import json
from typing import Any

from tensor_cast.performance_model.op_invoke_info import OpInvokeInfo


class QuerySource(enum.Enum):
    MEASURED = enum.auto()
    INTERPOLATED = enum.auto()
    EXTRAPOLATED = enum.auto()
    PARTIAL = enum.auto()


@dataclasses.dataclass
class ShapeMatchInfo:
    simulation_shapes: list[list[int]]
    kernel_shapes: list[list[int]]
    shape_match_rule: str


@dataclasses.dataclass
class SubKernelShapeInfo:
    kernel_type: str
    simulation_shapes: list[list[int]]
    kernel_shapes: list[list[int]]
    shape_match_rule: str


@dataclasses.dataclass
class QueryResult:
    latency_us: float
    confidence: float
    source: QuerySource
    details: dict[str, Any] = dataclasses.field(default_factory=dict)
    shape_match_info: ShapeMatchInfo | None = None
    sub_kernel_shapes: list[SubKernelShapeInfo] | None = None

    def shape_debug_statistics(self) -> dict[str, Any]:
        if self.sub_kernel_shapes is not None:
            return {"sub_kernel_shapes": json.dumps([dataclasses.asdict(each) for each in self.sub_kernel_shapes])}
        if (info := self.shape_match_info) is not None:
            return {"kernel_shapes": info.kernel_shapes, "shape_match_rule": info.shape_match_rule}
        return {}


class DataSourcePerformanceModel(abc.ABC):
    @abc.abstractmethod
    def lookup(self, op_invoke_info: OpInvokeInfo) -> QueryResult | None: ...

    def store(self, op_invoke_info: OpInvokeInfo, result: QueryResult) -> None:
        raise NotImplementedError(f"{type(self).__name__} is read-only")
