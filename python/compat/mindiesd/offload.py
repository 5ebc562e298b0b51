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
    if absent := [index for index, block in enumerate(blocks) if not isinstance(block, nn.Module)]:
        raise TypeError(f"blocks[{absent[0]}] must be of type Module, but is None.")
    if len(blocks) == 0:
        raise ValueError("blocks must not be empty.")
    if not 0 <= reserved < len(blocks):
        raise ValueError(f"min_reserved_blocks_count must be from 0 to {len(blocks) - 1}, but is {reserved}.")
    if getattr(model, "mindiesd_offload_enabled", False):
        return
    if any(hasattr(block, _MARK) for block in blocks):
        raise ValueError("These blocks are offloaded already, as part of another model.")
    if any(weight.is_meta for weight in blocks.parameters()):
        raise ValueError("The blocks' weights are on the meta device; load them first.")
    offload = Offload(model, list(blocks), reserved)
    for index, block in enumerate(blocks.to("npu")):
        vars(block).update({"index": index, _MARK: True})
    # The vendor has a second stream to release memory on; here one serves.
    vars(model).update(h2d_stream=offload.stream, d2h_stream=offload.stream, event=offload.arrivals)
    vars(model).update(mindiesd_offload_enabled=True, min_reserved_blocks_count=reserved)
