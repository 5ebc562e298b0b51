from torch import Tensor

from foothill._ops.npu.namespace import operator
from foothill._ops.registry import require


@operator("npu_prefetch(Tensor self, Tensor? dependency, int max_size, int offset=0) -> ()", composite=True)
def npu_prefetch(self: Tensor, dependency: Tensor | None, max_size: int, offset: int) -> None:
    """Checks its arguments. It only warms the device's cache, which the predicted times leave out."""
    size = self.numel() * self.element_size()
    require(max_size > 0, "max_size must be positive, but is {}", max_size)
    require(0 <= offset < size, "offset must lie in [0, {}), but is {}", size, offset)
