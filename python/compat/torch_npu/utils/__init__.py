from torch_npu.npu.utils import get_cann_version
from torch_npu.utils import _npu_trace, collect_env, patch_getenv
from torch_npu.utils.combine_tensors import get_part_combined_tensor, is_combined_tensor_valid, npu_combine_tensors
from torch_npu.utils.flops_count import FlopsCounter
from torch_npu.utils.serialization import save_async

__all__ = [
    "FlopsCounter",
    "_npu_trace",
    "collect_env",
    "get_cann_version",
    "get_part_combined_tensor",
    "is_combined_tensor_valid",
    "npu_combine_tensors",
    "patch_getenv",
    "save_async",
]
