from tensor_cast.performance_model.op_invoke_info import OpInvokeInfo
from tensor_cast.performance_model.profiling_database.data_source import (
    DataSourcePerformanceModel,
    QueryResult,
    QuerySource,
)
from tensor_cast.performance_model.profiling_database.profiling_data_source import ProfilingDataSource

_CONFIDENCE = 0.7


class InterpolatingDataSource(DataSourcePerformanceModel):
    """Also answers between measured sizes, with the analytic time corrected by the nearby rows."""

    def __init__(self, base: ProfilingDataSource) -> None:
        self.base = base
        self.last_miss_reason = ""

    def lookup(self, op_invoke_info: OpInvokeInfo) -> QueryResult | None:
        result = self.base.lookup(op_invoke_info)
        if result is None and (found := self.base._find(op_invoke_info, "corrected")):
            microseconds, details, _ = found
            result = QueryResult(microseconds, _CONFIDENCE, QuerySource.INTERPOLATED, details)
        self.last_miss_reason = self.base.last_miss_reason if result is None else ""
        return result
