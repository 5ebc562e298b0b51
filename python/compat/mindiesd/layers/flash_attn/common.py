import dataclasses

import torch


@dataclasses.dataclass(unsafe_hash=True)
class AttentionParam:
    batch_size: int
    head_num: int
    head_dim: int
    q_seqlen: int
    kv_seqlen: int
    dtype: torch.dtype
    head_first: bool

    def to_hash(self) -> int:
        return hash(self)

    def to_str(self) -> str:
        return ", ".join(f"{name}:{value}" for name, value in vars(self).items())
