import torch
from torch import Tensor

from foothill._ops.npu.namespace import operator
from foothill._ops.registry import has_values, require, trap

_LARGEST_K = 1024


@operator("npu_top_k_top_p(Tensor logits, Tensor? p=None, Tensor? k=None) -> Tensor")
def npu_top_k_top_p(logits: Tensor, p: Tensor | None, k: Tensor | None) -> Tensor:
    """Keeps the k largest logits of each row, then the largest of those that add up to p. The rest are -inf."""
    require(logits.dim() == 2 and (p is not None or k is not None), "logits must be 2-D, and p or k must be given")
    for name, given in (("p", p), ("k", k)):
        require(
            given is None or given.shape == logits.shape[:1],
            "{} must have one value for each row of {}",
            name,
            logits.shape,
        )
    ascending, order = logits.sort(stable=True)
    size = logits.shape[1]
    if k is not None:
        if has_values(k):
            require((k >= 1).all(), "k must be at least 1")
            trap("unlisted-argument", "npu_top_k_top_p", (k > _LARGEST_K).any, f"k is over {_LARGEST_K}")
        threshold = ascending.gather(1, (size - k.long().clamp(max=size))[:, None])
        ascending = ascending.masked_fill(ascending < threshold, -torch.inf)
    if p is not None:
        dropped = ascending.double().softmax(1).cumsum(1) <= 1 - p.double()[:, None]
        dropped[:, -1:] = False
        ascending = ascending.masked_fill(dropped, -torch.inf)
    return logits.new_empty(logits.shape).scatter_(1, order, ascending)
