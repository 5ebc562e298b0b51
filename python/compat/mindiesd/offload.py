from torch import nn

from foothill._diffusion.offload import Offload

_MARK = "_is_offloaded"


def enable_offload(model: nn.Module, blocks: nn.ModuleList, min_reserved_blocks_count: int = 2) -> None:
    reserved = min_reserved_blocks_count
    for name, value, kind in (
        ("model", model, nn.Module),
        ("blocks", blocks, nn.ModuleList),
        ("min_reserved_blocks_count", reserved, int),
    ):
        if not isinstance(value, kind):
            raise TypeError(f"{name} must be of type {kind.__name__}, but is of type {type(value).__name__}.")
    if len(blocks) == 0:
        raise ValueError("blocks must not be empty.")
    if not 0 <= reserved < len(blocks):
        raise ValueError(f"min_reserved_blocks_count must be from 0 to {len(blocks) - 1}, but is {reserved}.")
    if hasattr(blocks, _MARK):
        raise ValueError("These blocks are offloaded already; call enable_offload once.")
    if any(weight.is_meta for weight in blocks.parameters()):
        raise ValueError("The blocks' weights are on the meta device; load them first.")
    Offload(model, list(blocks), reserved)
    setattr(blocks, _MARK, True)
