"""PyTorch's own FSDP2. The vendor's also keeps its buffers, and gathers less often under recomputation."""

from torch.distributed.fsdp import fully_shard

__all__ = ["fully_shard"]
