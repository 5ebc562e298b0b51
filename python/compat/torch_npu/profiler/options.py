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
    """Most of these choose hardware counters, of which there are none here: every level gives the same columns."""

    def __init__(
        self,
        profiler_level: ProfilerLevel = ProfilerLevel.Level0,
        aic_metrics: AiCMetrics = AiCMetrics.AiCoreNone,
        l2_cache: bool = False,
        msprof_tx: bool = False,
        mstx: bool = False,
        data_simplification: bool = True,
        *,
        export_type: str | list[str] = ExportType.Text,
        mstx_domain_include: list[str] | None = None,
        mstx_domain_exclude: list[str] | None = None,
        **counters: object,
    ) -> None:
        if ExportType.Text not in (export_type if isinstance(export_type, list) else [export_type]):
            raise NotImplementedError("foothill does not support an export_type without ExportType.Text")
        self._has_ranges = mstx or msprof_tx or profiler_level == ProfilerLevel.Level_none
        self._included, self._excluded = mstx_domain_include, mstx_domain_exclude or []

    def _shows(self, domain: str) -> bool:
        return self._has_ranges and (domain in self._included if self._included else domain not in self._excluded)
