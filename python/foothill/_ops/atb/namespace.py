"""torch.ops.atb."""

from foothill._ops.registry import Namespace

ATB = Namespace("atb")

OPERATORS, operator = ATB.operators, ATB.operator
