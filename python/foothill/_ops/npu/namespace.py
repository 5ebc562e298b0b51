"""torch.ops.npu."""

from foothill._ops.registry import Namespace

_npu = Namespace("npu")

OPERATORS, ops = _npu.operators, _npu.ops
operator, gradient_of = _npu.operator, _npu.gradient_of
