"""Those of PyTorch's operators that the device builds of others, in its own way."""

from foothill._ops.aten import packing, sparse  # noqa: F401
