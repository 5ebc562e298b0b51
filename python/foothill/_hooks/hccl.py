"""Registers the process-group backend "hccl"."""

import os
from typing import Any

import torch.distributed as dist


def _device_number(rank: int, server_devices: int) -> int:
    """Ranks fill one server after another, and each node of a launcher begins a new one."""
    given = os.environ.get("LOCAL_WORLD_SIZE", "")
    if not given.isdecimal() or not (per_node := int(given)):
        return rank
    node, local = divmod(rank, per_node)
    return node * -(-per_node // server_devices) * server_devices + local


def install(backend: Any, server_devices: int) -> None:
    if not dist.is_available():
        return

    def create(group: Any, _options: object) -> Any:
        gloo = dist.ProcessGroupGloo(group.store, group.group_rank, group.group_size, group.timeout)
        members = [
            _device_number(rank, server_devices) for rank in group.global_ranks_in_group or range(group.group_size)
        ]
        return backend.hccl_group(gloo, f"group {group.group_id}", members)

    dist.Backend.register_backend("hccl", create, extended_api=True, devices=["npu"])
