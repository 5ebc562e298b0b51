"""Prices an operator's properties on a profile's flat chip."""

import logging
from collections.abc import Mapping

import torch

from foothill import _core
from tensor_cast._chips import flat_chip
from tensor_cast.device import DeviceProfile
from tensor_cast.performance_model.base import PerformanceModel
from tensor_cast.performance_model.bound_analyzer import StatsKey
from tensor_cast.performance_model.op_invoke_info import OpInvokeInfo
from tensor_cast.utils import _fold

_log = logging.getLogger("tensor_cast")


def _at_peak(amounts: Mapping[torch.dtype, float], peaks: Mapping[torch.dtype, float], device: str) -> float:
    """The seconds that the amounts take at the peaks of their types."""
    known = {dtype: amount for dtype, amount in amounts.items() if peaks.get(_fold(dtype))}
    for dtype in amounts.keys() - known.keys():
        if amounts[dtype]:
            _log.warning("%s has no peak for %s, so that work is left out of the predicted time", device, dtype)
    return sum(amount / peaks[_fold(dtype)] for dtype, amount in known.items())


def roofline(properties: OpInvokeInfo.PerformanceProperties, profile: DeviceProfile) -> PerformanceModel.Result:
    chip = flat_chip(profile)
    parts = {
        "read": properties.memory_read_bytes,
        "write": properties.memory_write_bytes,
        "readwrite": properties.memory_readwrite_bytes,
    }
    # A work has one type, so all arithmetic becomes the fp16 that would take as long.
    counts = properties.compute_ops.items()
    work = _core.Work()
    work.dtype, work.memory_bytes = "float16", sum(parts.values())
    mma, gp = {dtype: ops.mma_ops for dtype, ops in counts}, {dtype: ops.gp_ops for dtype, ops in counts}
    work.cube_flops = chip.cube_fp16_flops * _at_peak(mma, profile.mma_ops, profile.name)
    work.vector_ops = chip.vector_fp16_ops * _at_peak(gp, profile.gp_ops, profile.name)
    if work.memory_bytes and not profile.memory_bandwidth_bytes_ps:
        raise ValueError(f"{profile.name}: memory_bandwidth_bytes_ps is 0, so no operator can be priced")
    price = (
        _core.CostModel(chip).price(work) if work.memory_bytes + work.cube_flops + work.vector_ops else _core.Price()
    )
    extra = properties.extra_static_cost_count * price.startup
    statistics = {
        **{f"memory_{name}_time_s": price.memory * size / (work.memory_bytes or 1) for name, size in parts.items()},
        StatsKey.MEMORY_ACCESS: price.memory,
        StatsKey.COMPUTE: price.cube + price.vector,
        StatsKey.MMA_OPS: price.cube,
        StatsKey.GP_OPS: price.vector,
        "is_compute_bound": price.cube + price.vector > price.memory,
        "static_cost_time_s": price.startup + extra,
    }
    return PerformanceModel.Result(price.seconds + extra, statistics)
