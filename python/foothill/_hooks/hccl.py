"""Registers the process-group backend "hccl"."""

import atexit
import functools
import multiprocessing.util
import os
import socket
import zlib
from collections.abc import Sequence
from typing import Any

import torch
import torch.distributed as dist

from foothill import _core
from foothill._hooks import implied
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


def _mebibytes(variable: str, default: int, config: object = None) -> int:
    given = str(config or os.environ.get(variable, ""))
    return (int(given) if given.isdecimal() and len(given) < 7 else default) << 20


class Groups:
    """Makes the backends of this process's groups."""

    def __init__(self, backend: Any, machine: _core.Machine) -> None:
        self._backend, self._machine = backend, machine

    def hccl(self, group: Any, options: object, live: Sequence[int]) -> Any:
        """`group` is as PyTorch describes one to a backend. `live` are the ranks of it that run."""
        ranks, own = list(group.global_ranks_in_group or range(group.group_size)), group.group_rank
        if not group.global_ranks_in_group:
            self._machine.join_job(own, len(ranks))
        overseer = _overseer(self._backend, self._machine, os.getpid())
        number = overseer.join(group.store, live.index(own), [ranks[rank] for rank in live])
        gloo = dist.ProcessGroupGloo(group.store, live.index(own), len(live), group.timeout) if live[1:] else None
        server_devices = self._machine.settings.chip.server_devices
        devices = [_device_number(rank, server_devices) for rank in ranks]
        server = zlib.crc32(socket.gethostname().encode()) << 32 | devices[own] // server_devices
        asked = getattr(options, "hccl_config", {}).get("hccl_buffer_size")
        # One to send from, and one to receive into.
        buffers = (
            2 * _mebibytes("HCCL_BUFFSIZE", 200, asked) * (len(ranks) > 1),
            2 * _mebibytes("P2P_HCCL_BUFFSIZE", 20),
        )
        exchange = self._backend.Exchange(gloo, own, len(ranks), live)
        return self._backend.hccl_group(exchange, number, f"group {group.group_id}", ranks, devices, server, buffers)

    def host(self, gloo: Any, own: int, size: int, live: Sequence[int]) -> Any:
        return self._backend.host_group(self._backend.Exchange(gloo if live[1:] else None, own, size, live))


def install(backend: Any, machine: _core.Machine) -> None:
    if not dist.is_available():
        return
    groups = Groups(backend, machine)

    def create(group: Any, options: object) -> Any:
        return groups.hccl(group, options, implied.live_among(group.global_ranks_in_group or range(group.group_size)))

    dist.Backend.register_backend("hccl", create, extended_api=True, devices=["npu"])
    torch._C._distributed_c10d.Backend.get_hccl_comm_name = _comm_name  # type: ignore[attr-defined]
    implied.install(groups.hccl, groups.host)
