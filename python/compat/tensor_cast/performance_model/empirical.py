import dataclasses

from tensor_cast.device import DeviceProfile
from tensor_cast.performance_model.analytic import AnalyticPerformanceModel
from tensor_cast.performance_model.base import PerformanceModel
from tensor_cast.performance_model.op_invoke_info import OpInvokeInfo
from tensor_cast.performance_model.profiling_database.data_source import DataSourcePerformanceModel, QueryResult


@dataclasses.dataclass
class EmpiricalOpRecord:
    func_name: str
    lookup_result: QueryResult | None
    analytic_latency_s: float
    tc_shapes: list[tuple[int, ...]]
    miss_reason: str | None = None


class EmpiricalPerformanceModel(PerformanceModel):
    def __init__(
        self,
        device_profile: DeviceProfile,
        data_source: DataSourcePerformanceModel,
        fallback_model: PerformanceModel | None = None,
    ) -> None:
        super().__init__("empirical", device_profile)
        self.data_source = data_source
        self.fallback_model = AnalyticPerformanceModel(device_profile) if fallback_model is None else fallback_model
        self.op_records: list[EmpiricalOpRecord] = []

    def process_op(self, op_invoke_info: OpInvokeInfo) -> PerformanceModel.Result:
        found = self.data_source.lookup(op_invoke_info)
        fallback = self.fallback_model.process_op(op_invoke_info)
        reason = getattr(self.data_source, "last_miss_reason", None) or "unknown" if found is None else None
        shapes = [tuple(arg.shape) for arg in op_invoke_info.args if hasattr(arg, "shape")]
        self.op_records.append(
            EmpiricalOpRecord(str(op_invoke_info.func), found, fallback.execution_time_s, shapes, reason)
        )
        if found is None:
            return self.Result(fallback.execution_time_s, {**fallback.statistics, "shape_match_rule": "analytic"})
        statistics = {"source": found.source.name, "confidence": found.confidence}
        return self.Result(found.latency_us * 1e-6, statistics | found.details | found.shape_debug_statistics())

    def get_classifiers(self) -> list[PerformanceModel.OpClassifier]:
        return self.fallback_model.get_classifiers()
