"""Registers the process-group backend "hccl"."""

from typing import Any

import torch.distributed as dist


def install(backend: Any) -> None:
    if not dist.is_available():
        return

    def create(group: Any, _options: object) -> Any:
        gloo = dist.ProcessGroupGloo(group.store, group.group_rank, group.group_size, group.timeout)
        return backend.hccl_group(gloo, f"group {group.group_id}")

    dist.Backend.register_backend("hccl", create, extended_api=True, devices=["npu"])
