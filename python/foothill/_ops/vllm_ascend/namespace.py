"""torch.ops._C_ascend."""

from typing import Any

import torch

from foothill._ops.registry import Namespace
from foothill._ops.unbuilt import NotBuiltError

PLUGIN = Namespace("_C_ascend")

operator = PLUGIN.operator


class _Operators(torch._ops._OpNamespace):
    __module__ = "torch._ops"  # its operators take theirs from it

    def __getattr__(self, name: str) -> Any:
        try:
            return super().__getattr__(name)
        except AttributeError:
            raise NotBuiltError(f"_C_ascend.{name} is no operator of vllm-ascend that foothill has built") from None


PLUGIN.ops.__class__ = _Operators
