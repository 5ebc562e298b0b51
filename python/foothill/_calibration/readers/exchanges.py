"""Collectives, and kernels with one inside."""

from foothill import _core
from foothill._calibration.readers.cells import Kernel, Reading, Unusable, need

_COLLECTIVES = {
    "allreduce": _core.Collective.all_reduce,
    "allgather": _core.Collective.all_gather,
    "reducescatter": _core.Collective.reduce_scatter,
    "alltoall": _core.Collective.all_to_all,
    "broadcast": _core.Collective.broadcast,
    "send": _core.Collective.send,
    "receive": _core.Collective.send,
}
_BY_SHARE = (_core.Collective.all_gather, _core.Collective.reduce_scatter)
# A probe gives each collective's input, which for this one is the whole. The profiler's types end in an underscore.
_OF_A_PROBE = "hcom_reduceScatter"


def is_collective(kernel_type: str) -> bool:
    return kernel_type.lower().startswith(("hcom", "hccl"))


def collective_of(kernel_type: str) -> _core.Collective | None:
    name = kernel_type.lower().replace("_", "")
    return next((value for part, value in _COLLECTIVES.items() if part in name), None)


def collective(kernel: Kernel) -> Reading:
    """Its size is one rank's share for all-gather and reduce-scatter, and otherwise the whole buffer."""
    kind = collective_of(kernel.type)
    if kind is None or not kernel.sizes:
        raise Unusable("collectives without their size and ranks")
    size, ranks = need(kernel, "message_bytes", "ranks")
    ranks = min(ranks, 1 << 16)
    shares = ranks if kind in _BY_SHARE and kernel.type != _OF_A_PROBE else 1
    return Reading([_core.collective_work(kind, size * shares, int(ranks))])
