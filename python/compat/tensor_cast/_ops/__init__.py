"""torch.ops.tensor_cast: operators that have shapes and a cost, and no values."""

from tensor_cast._ops import attention, layers  # noqa: F401  (they define their operators)
from tensor_cast._ops.collectives import EXCHANGES, Exchange

__all__ = ["EXCHANGES", "Exchange"]
