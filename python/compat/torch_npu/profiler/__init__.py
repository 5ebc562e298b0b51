from torch_npu.profiler import dynamic_profile, profiler

__all__ = ["dynamic_profile", "profiler"]
