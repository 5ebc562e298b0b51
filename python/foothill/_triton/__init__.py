"""Triton kernels on the npu device. The installed Triton keeps its host side, and foothill compiles the kernel."""
