import enum

from tensor_cast.performance_model.base import PerformanceModel


class StatsKey(str, enum.Enum):
    COMPUTE = "compute_time_s"
    MMA_OPS = "mma_ops_time_s"
    GP_OPS = "gp_ops_time_s"
    MEMORY_ACCESS = "memory_access_time_s"
    COMMUNICATION = "comm_time_s"

    def __str__(self) -> str:
        return self.value


_COMPONENTS = {
    "memory_bound": StatsKey.MEMORY_ACCESS,
    "communication_bound": StatsKey.COMMUNICATION,
    "compute_bound_mma": StatsKey.MMA_OPS,
    "compute_bound_gp": StatsKey.GP_OPS,
}


class BoundAnalyzer:
    @staticmethod
    def components(result: PerformanceModel.Result) -> dict[str, float]:
        return {name: result.statistics.get(key, 0.0) for name, key in _COMPONENTS.items()}

    @staticmethod
    def dominant(result: PerformanceModel.Result) -> str:
        """Of equal times, memory wins over communication, and that over compute."""
        memory, communication, mma, gp = BoundAnalyzer.components(result).values()
        compute = result.statistics.get(StatsKey.COMPUTE, mma + gp)
        times = {
            "memory_bound": memory,
            "communication_bound": communication,
            "compute_bound_mma" if mma >= gp else "compute_bound_gp": compute,
        }
        return max(times, key=times.__getitem__) if any(times.values()) else "unknown_bound"
