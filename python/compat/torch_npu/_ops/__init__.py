"""The vendor's fused operators, as torch.ops.npu.*.

Each is one function on CPU tensors that checks its arguments, arranges views and calls the kernels.
On the device the dispatcher makes it one launch; on meta tensors the same function gives the shapes.
"""

from torch_npu._ops import (  # noqa: F401
    activations,
    formats,
    grouped_matmul,
    inference_attention,
    matmuls,
    moe,
    movement,
    norms,
    quantization,
    rotary,
    sampling,
    training_attention,
)
from torch_npu._ops.namespace import OPERATORS

__all__ = ["OPERATORS"]
