"""A backend for torch.compile that fuses operators on the npu device, and reports what it did."""

import torch  # first: it loads the device, where the switch is on

if not hasattr(torch, "npu"):
    raise ImportError("foothill.compile needs the npu device; set FOOTHILL=1, or use `foothill run`")

from foothill._device.fusion.backend import Backend
from foothill._report.compiled import Report

__all__ = ["Backend", "Report"]
