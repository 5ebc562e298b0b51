"""torch.ops.npu."""

from foothill._ops.registry import Namespace

NPU = Namespace("npu")

OPERATORS, DEFAULTS, ops = NPU.operators, NPU.defaults, NPU.ops
operator, gradient_of = NPU.operator, NPU.gradient_of
