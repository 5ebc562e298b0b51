"""torch.ops.mindiesd.*, defined as torch_npu's are: one function gives the values, or only the shapes."""

from foothill._device.operators.emitted import mindiesd
from mindiesd._ops import laser, norms, sparse  # noqa: F401

ops = mindiesd.ops
