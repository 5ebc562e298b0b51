import functools
import unittest
from collections.abc import Callable
from typing import Any

import torch

from torch_npu import npu


def skipIfUnsupportMultiNPU(npu_number_needed: int) -> Callable[[Any], Any]:
    return unittest.skipIf(
        npu.device_count() < npu_number_needed, f"Multi-NPU {npu_number_needed} condition not satisfied"
    )


def init_pg(backend: str = "hccl", world_size: int = 1, rank: int = 0, file_name: str = "file://") -> None:
    torch.distributed.init_process_group(backend, f"file://{file_name}", world_size=world_size, rank=rank)
    if backend == "hccl":
        npu.set_device(rank)


def with_comms(func: Callable[..., object]) -> Callable[..., None]:
    """For a method of PyTorch's DTensorTestBase."""

    @functools.wraps(func)
    def run(self: Any, *args: object, **kwargs: object) -> None:
        init_pg("hccl" if npu.device_count() >= self.world_size else "gloo", self.world_size, self.rank, self.file_name)
        npu.manual_seed(0)
        func(self, *args, **kwargs)
        self.destroy_pg()

    return run
