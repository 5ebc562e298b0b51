"""torch.ops.atb."""

from foothill._ops.registry import Namespace

_atb = Namespace("atb")

OPERATORS, operator = _atb.operators, _atb.operator
