import unittest
from collections.abc import Callable
from typing import Any

from torch_npu import npu


def skipIfUnsupportMultiNPU(npu_number_needed: int) -> Callable[[Any], Any]:
    return unittest.skipIf(
        npu.device_count() < npu_number_needed, f"Multi-NPU {npu_number_needed} condition not satisfied"
    )
