"""The vendor's fused operators, as torch.ops.npu.*.

Each is one function on CPU tensors that checks its arguments, arranges views and calls the kernels.
On the device the dispatcher makes it one launch; on meta tensors the same function gives the shapes.
"""

import importlib
import pkgutil

from foothill._ops.npu.namespace import NPU, OPERATORS

__all__ = ["OPERATORS"]

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
NPU.finish()
