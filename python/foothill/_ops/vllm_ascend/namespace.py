"""torch.ops._C_ascend."""

from foothill._ops.registry import Namespace

PLUGIN = Namespace("_C_ascend", has_rows=False)

operator = PLUGIN.operator
