"""Importing transfer_to_npu from here sends a CUDA program to the NPU."""
