"""What keeps a graph from being rewritten."""

import torch
from torch.fx import GraphModule

from foothill._device import machine


def _writes_untraceably(target: object) -> bool:
    """It does not say that it writes, or it returns what it wrote, which PyTorch allows only its own operators."""
    if isinstance(target, torch._ops.OpOverloadPacket):
        return any(_writes_untraceably(getattr(target, overload)) for overload in target.overloads())
    if not isinstance(target, torch._ops.OpOverload) or target.namespace == "aten":
        return False
    schema, row = target._schema, machine.row_for(target._schema.name)
    returns_written = any(each.alias_info is not None and each.alias_info.is_write for each in schema.returns)
    return not row.is_foreign and bool(row.hidden_writes or returns_written)


def hidden_effect(module: GraphModule) -> str | None:
    """What the graph does that a functional copy of it would lose."""
    for node in module.graph.nodes:
        target = str(node.target)
        if _writes_untraceably(node.target):
            return f"{target.split('.')[1]} writes its inputs in a way that cannot be traced"
        if target.startswith("streams.") or isinstance(node.meta.get("example_value"), torch.Stream | torch.Event):
            return "it uses streams or events"
    return None
