"""Importing this module makes a program written for CUDA run on the NPU."""

from foothill import _transfer
from torch_npu import _C, npu, profiler

_transfer.install(npu, profiler, _C._distributed_c10d.ProcessGroupHCCL)
