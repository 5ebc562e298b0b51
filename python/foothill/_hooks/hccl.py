"""Registers the process-group backend "hccl"."""

import atexit
import functools
import multiprocessing.util
import os
import socket
import zlib
from typing import Any

import torch
import torch.distributed as dist

from foothill import _core
from foothill._io import terminal


def _device_number(rank: int, server_devices: int) -> int:
    """Ranks fill one server after another, and each node of a launcher begins a new one."""
    given = os.environ.get("LOCAL_WORLD_SIZE", "")
    if not given.isdecimal() or not (per_node := int(given)):
        return rank
    node, local = divmod(rank, per_node)
    return node * -(-per_node // server_devices) * server_devices + local


def finish_held_work(backend: Any) -> None:
    """The device finishes its work before a process ends, and other ranks count on that."""
    try:
        backend.finish_held_work()
    except RuntimeError as error:
        terminal.tell(f"as process {os.getpid()} ended: {error}")


@functools.cache
def _overseer(backend: Any, machine: _core.Machine, pid: int) -> Any:
    from foothill._hooks.ranks import Overseer

    overseer = Overseer(machine)
    backend.oversee(overseer)

    def leave() -> None:
        if os.getpid() == pid:
            finish_held_work(backend)
            overseer.leave_all()

    atexit.register(leave)
    multiprocessing.util.Finalize(None, leave, exitpriority=0)  # its children skip atexit
    return overseer


def _comm_name(self: Any, rankid: int, init_comm: bool = True) -> str:
    """What an operator with a collective inside takes to find this group."""
    for group, name in dist.distributed_c10d._world.pg_names.items():
        if self.name() == "hccl" and any(group._get_backend(device) is self for device in group._device_types):
            return str(name)
    raise RuntimeError("get_hccl_comm_name needs the hccl backend of a group that has not been destroyed")


def install(backend: Any, machine: _core.Machine) -> None:
    if not dist.is_available():
        return
    server_devices = machine.settings.chip.server_devices

    def create(group: Any, _options: object) -> Any:
        ranks = list(group.global_ranks_in_group or range(group.group_size))
        number = _overseer(backend, machine, os.getpid()).join(group.store, group.group_rank, ranks)
        gloo = dist.ProcessGroupGloo(group.store, group.group_rank, group.group_size, group.timeout)
        devices = [_device_number(rank, server_devices) for rank in ranks]
        server = zlib.crc32(socket.gethostname().encode()) << 32 | devices[group.group_rank] // server_devices
        return backend.hccl_group(gloo, number, f"group {group.group_id}", ranks, devices, server)

    dist.Backend.register_backend("hccl", create, extended_api=True, devices=["npu"])
    torch._C._distributed_c10d.Backend.get_hccl_comm_name = _comm_name  # type: ignore[attr-defined]
