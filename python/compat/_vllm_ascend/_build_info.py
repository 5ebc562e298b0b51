"""The family of chips that vllm-ascend was built for. Its binary is foothill's, so that is the virtual chip's."""

from foothill._ops.registry import series

__device_type__ = series()
