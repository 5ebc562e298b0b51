from tensor_cast.performance_model.profiling_database.data_source import (
    DataSourcePerformanceModel,
    QueryResult,
    QuerySource,
)
from tensor_cast.performance_model.profiling_database.interpolating_data_source import InterpolatingDataSource
from tensor_cast.performance_model.profiling_database.profiling_data_source import ProfilingDataSource

__all__ = ["DataSourcePerformanceModel", "InterpolatingDataSource", "ProfilingDataSource", "QueryResult", "QuerySource"]
