"""The vendor's fused operators, as torch.ops.npu.*.

Each is one function on CPU tensors that checks its arguments, arranges views and calls the kernels.
On the device the dispatcher makes it one launch; on meta tensors the same function gives the shapes.
"""

from foothill._ops.npu import (
    activations,  # noqa: F401
    formats,  # noqa: F401
    grouped_matmul,  # noqa: F401
    inference_attention,  # noqa: F401
    linear_attention,  # noqa: F401
    matmuls,  # noqa: F401
    moe,  # noqa: F401
    movement,  # noqa: F401
    norms,  # noqa: F401
    quantization,  # noqa: F401
    rotary,  # noqa: F401
    sampling,  # noqa: F401
    training_attention,  # noqa: F401
)
from foothill._ops.npu.namespace import OPERATORS

__all__ = ["OPERATORS"]
