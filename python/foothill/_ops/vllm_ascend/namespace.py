"""torch.ops._C_ascend."""

from typing import NoReturn

from foothill._ops.registry import Namespace
from foothill._ops.unbuilt import NotBuiltError, explain_missing

PLUGIN = Namespace("_C_ascend")

operator = PLUGIN.operator


def _refuse(name: str) -> NoReturn:
    raise NotBuiltError(f"_C_ascend.{name} is no operator of vllm-ascend that foothill has built") from None


explain_missing(PLUGIN, _refuse)
