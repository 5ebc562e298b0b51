"""The operators of the vendor's Ascend Transformer Boost library, as torch.ops.atb.*."""

from foothill._ops.atb import cache_access, flash, latent, paged, vector  # noqa: F401
from foothill._ops.atb.namespace import ATB, OPERATORS

__all__ = ["OPERATORS"]

ATB.finish()
