"""What the operators with a collective inside share. Each is several launches here, and one kernel on the device."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from foothill._device import backend
from foothill._ops.npu.namespace import operator, ops
from foothill._ops.registry import Function, require

_library = torch.library.Library("npu", "IMPL")
_AS_WRITTEN = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)


def operator_in_parts(schema: str, *options: Any) -> Callable[[Function], Function]:
    """The function is given the device's own tensors. To autograd and the compiler it is still one operator."""

    def define(function: Function) -> Function:
        operator(schema, *options)(function)
        overload = getattr(ops, schema.partition("(")[0]).default
        _library.impl(overload, functools.partial(overload.redispatch, _AS_WRITTEN), "PrivateUse1")
        return function

    return define


def _group_named(name: str) -> Any:
    for group, own in dist.distributed_c10d._world.pg_names.items():
        if own == name:
            return group
    raise RuntimeError(
        f"this rank is in no group named {name!r}; "
        'a name comes from group._get_backend(torch.device("npu")).get_hccl_comm_name(rank)'
    )


class Ranks:
    """A group's collectives, which the current stream waits for. Meta tensors need no group."""

    def __init__(self, name: str, x: Tensor, size: int | None = None, rank: int | None = None) -> None:
        self._group = None if x.is_meta else _group_named(name)
        self.size, self._flops = size or 1, 0
        if self._group is not None:
            self.size, own = self._group.size(), self._group.rank()
            require(size in (None, self.size), "the world size is given as {}, but the group's is {}", size, self.size)
            require(rank in (None, own), "the rank is given as {}, but this is rank {} of the group", rank, own)

    def beside(self, x: Tensor, weight: Tensor, times: int = 1) -> "Ranks":
        """Their product partly hides the next collective."""
        if self._group is not None:
            self._flops = 2 * times * x.numel() * weight.shape[-1]
        return self

    def _run(self, collective: str, result: Tensor, *arguments: object) -> Tensor:
        if self._group is not None:
            backend.fuse_next_collective(self._flops)
            self._flops = 0
            getattr(self._group, collective)(result, *arguments).wait()
        return result

    def all_gather(self, x: Tensor) -> Tensor:
        return self._run("_allgather_base", x.new_empty((x.shape[0] * self.size, *x.shape[1:])), x.contiguous())

    def reduce_scatter(self, x: Tensor) -> Tensor:
        return self._run("_reduce_scatter_base", x.new_empty((x.shape[0] // self.size, *x.shape[1:])), x)

    def all_reduce(self, x: Tensor) -> Tensor:
        """In place."""
        return self._run("allreduce", x)

    def all_to_all(self, x: Tensor, sends: Sequence[int], receives: Sequence[int]) -> Tensor:
        """The counts are of rows, and each rank has as many of them."""
        each = len(sends) // self.size
        splits = [[sum(counts[at : at + each]) for at in range(0, len(counts), each)] for counts in (receives, sends)]
        return self._run("alltoall_base", x.new_empty((sum(receives), x.shape[1])), x.contiguous(), *splits)
