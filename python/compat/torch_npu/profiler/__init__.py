"""The vendor's profiler. Its times are predicted, and its files say so."""

from torch.profiler import ProfilerAction

from torch_npu.profiler import dynamic_profile, profiler
from torch_npu.profiler.options import AiCMetrics, ExportType, ProfilerActivity, ProfilerLevel, _ExperimentalConfig
from torch_npu.profiler.profiler import profile, schedule, tensorboard_trace_handler

__all__ = [
    "AiCMetrics",
    "ExportType",
    "ProfilerAction",
    "ProfilerActivity",
    "ProfilerLevel",
    "_ExperimentalConfig",
    "dynamic_profile",
    "profile",
    "profiler",
    "schedule",
    "tensorboard_trace_handler",
]
