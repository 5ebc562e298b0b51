from torch_npu.npu.utils import get_cann_version
from torch_npu.utils import _npu_trace

__all__ = ["_npu_trace", "get_cann_version"]
