import enum

ProfilerActivity = enum.Enum("ProfilerActivity", [("CPU", 0), ("NPU", 1), ("CUDA", 1)])  # CUDA for transfer_to_npu
ProfilerLevel = enum.Enum("ProfilerLevel", "Level_none Level0 Level1 Level2")
ExportType = enum.Enum("ExportType", "Text Db")
AiCMetrics = enum.Enum(
    "AiCMetrics",
    "AiCoreNone PipeUtilization ArithmeticUtilization Memory MemoryL0 MemoryUB MemoryAccess "
    "ResourceConflictRatio L2Cache",
)


class _ExperimentalConfig:
    """These choose hardware counters, of which there are none here: every level gives the same columns."""

    def __init__(
        self,
        profiler_level: ProfilerLevel = ProfilerLevel.Level0,
        aic_metrics: AiCMetrics = AiCMetrics.AiCoreNone,
        l2_cache: bool = False,
        data_simplification: bool = True,
        export_type: ExportType | list[ExportType] = ExportType.Text,
        **counters: object,
    ) -> None:
        if ExportType.Text not in (export_type if isinstance(export_type, list) else [export_type]):
            raise NotImplementedError("foothill does not support an export_type without ExportType.Text")
