"""Process groups with ranks that do not run: those of `foothill run --ranks`, and PyTorch's "fake" ones."""

import dataclasses
import datetime
import functools
import inspect
import itertools
import multiprocessing
import os
import sys
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
import torch.distributed as dist

from foothill._hooks.after_import import after_import
from foothill._processes.implied import Job
from foothill._processes.recording import Recording

_TIMEOUT = datetime.timedelta(minutes=30)
_meetings = itertools.count()


def live_among(ranks: Sequence[int]) -> list[int]:
    """As ranks of the group that has these."""
    job = Job.requested()
    return [at for at, rank in enumerate(ranks) if job is None or rank in job.live]


def _rendezvous(_url: str, rank: int = -1, world_size: int = -1, **_: object) -> Iterator[tuple[Any, int, int]]:
    job, request = Job.requested(), Recording.requested()
    assert job is not None and request is not None
    path = os.path.join(request.folder, f"{next(_meetings)}.store")
    store = dist.FileStore(path) if job.live[1:] else dist.HashStore()
    yield store, job.own if rank < 0 else rank, job.size if world_size < 0 else world_size


def _check_place(job: Job, rank: int, size: int) -> None:
    if size != job.size:
        raise RuntimeError(f"the program asks for {size} ranks, but --ranks is {job.size}; take it from WORLD_SIZE")
    if rank != job.own:
        if multiprocessing.parent_process():  # the program has started a process for each rank
            os._exit(0)
        raise RuntimeError(f"the program asks to be rank {rank}, but was started as rank {job.own}; take it from RANK")


def _replace_backend(group: Any, device: str, backend: Any) -> None:
    """A group has one backend of each type, so it is given under a type that no one uses here."""
    kinds, name, description = dist.ProcessGroup.BackendType, group.group_name, group.group_desc
    group._register_backend(torch.device(device), kinds.MPI if device == "cpu" else kinds.UCC, backend)
    group._set_group_name(name)
    group._set_group_desc(description)


def _imply_peers(hccl: Callable[..., Any], host: Callable[..., Any]) -> None:
    c10d = dist.distributed_c10d
    original = c10d._new_process_group_helper
    signature, making = inspect.signature(original), types.SimpleNamespace(place=None)

    class GlooAmongLive(dist.ProcessGroupGloo):
        def __init__(self, store: Any, rank: int, size: int, timeout: Any = _TIMEOUT) -> None:
            rank, size = making.place or (rank, size)
            super().__init__(store, rank, size, timeout)
            if making.place:
                making.gloo = self

    @functools.wraps(original)
    def new_group(*arguments: Any, **keywords: Any) -> Any:
        given = signature.bind(*arguments, **keywords).arguments
        own, size, ranks = given["group_rank"], given["group_size"], given["global_ranks_in_group"]
        job, live = Job.requested(), live_among(ranks or range(size))
        if job and not ranks:
            _check_place(job, own, size)
        making.place = (live.index(own), len(live)) if own in live else None
        try:
            group, store = original(*arguments, **keywords)
        finally:
            making.place = None
        if gloo := vars(making).pop("gloo", None):
            _replace_backend(group, "cpu", host(gloo, own, size, live))
        if store is not None and (given["backend"] == "fake" or "npu:fake" in given["backend"]):
            about = {"group_rank": own, "group_size": size, "global_ranks_in_group": ranks, "store": dist.HashStore()}
            _replace_backend(group, "npu", hccl(types.SimpleNamespace(**about, group_id=group.group_name), None, [own]))
        return group, store

    c10d._new_process_group_helper = new_group
    if Job.requested():
        vars(c10d)["ProcessGroupGloo"] = GlooAmongLive


def _stand_in_for_torchrun() -> None:
    def launch_agent(config: Any, entrypoint: Any, arguments: Sequence[Any], *_: object, **__: object) -> Any:
        job = Job.requested()
        assert job is not None
        if config.max_nodes * config.nproc_per_node == job.size:
            job = dataclasses.replace(job, per_node=config.nproc_per_node)
        os.environ.update(job.environment())
        if callable(entrypoint):
            return {job.own: entrypoint(*arguments)}
        words = [str(word).replace("${local_rank}", os.environ["LOCAL_RANK"]) for word in arguments]
        sys.stdout.flush()
        return os.execvp(entrypoint, [entrypoint, *words])

    vars(sys.modules["torch.distributed.launcher.api"])["launch_agent"] = launch_agent


def install(hccl: Callable[..., Any], host: Callable[..., Any]) -> None:
    _imply_peers(hccl, host)
    if Job.requested():
        vars(dist.distributed_c10d)["rendezvous"] = _rendezvous
        after_import("torch.distributed.launcher.api", _stand_in_for_torchrun)
