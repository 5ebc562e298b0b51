import enum

ProfilerActivity = enum.Enum("ProfilerActivity", [("CPU", 0), ("NPU", 1)])
ProfilerLevel = enum.Enum("ProfilerLevel", "Level_none Level0 Level1 Level2")
AiCMetrics = enum.Enum(
    "AiCMetrics",
    "AiCoreNone PipeUtilization ArithmeticUtilization Memory MemoryL0 MemoryUB MemoryAccess "
    "ResourceConflictRatio L2Cache",
)


class ExportType(str, enum.Enum):
    Text = "text"
    Db = "db"


class HostSystem(str, enum.Enum):
    CPU = "cpu"
    MEM = "mem"
    DISK = "disk"
    NETWORK = "network"
    OSRT = "osrt"
    NUMA = "numa"


def supported_activities() -> set[ProfilerActivity]:
    return set(ProfilerActivity)


def supported_profiler_level() -> set[ProfilerLevel]:
    return set(ProfilerLevel)


def supported_ai_core_metrics() -> set[AiCMetrics]:
    return set(AiCMetrics)


def supported_export_type() -> set[ExportType]:
    return {ExportType.Text}


class _ExperimentalConfig:
    """These choose hardware counters, of which there are none here: every level gives the same columns."""

    def __init__(
        self,
        profiler_level: ProfilerLevel = ProfilerLevel.Level0,
        aic_metrics: AiCMetrics = AiCMetrics.AiCoreNone,
        l2_cache: bool = False,
        data_simplification: bool = True,
        export_type: str | list[str] = ExportType.Text,
        **counters: object,
    ) -> None:
        if ExportType.Text not in (export_type if isinstance(export_type, list) else [export_type]):
            raise NotImplementedError("foothill does not support an export_type without ExportType.Text")
