"""torch.ops.npu."""

from foothill._ops.registry import Namespace

_npu = Namespace("npu")

OPERATORS, DEFAULTS, ops = _npu.operators, _npu.defaults, _npu.ops
operator, gradient_of = _npu.operator, _npu.gradient_of
