"""Importing this module makes a program written for CUDA run on the NPU."""

from foothill._hooks import cuda
from torch_npu import _C, npu, profiler

cuda.install(npu, profiler, _C._distributed_c10d.ProcessGroupHCCL)
