"""Prices torch.ops.tensor_cast's collectives on a profile's grid."""

from collections.abc import Sequence

import torch

from foothill import _core
from tensor_cast._ops import Exchange
from tensor_cast.device import DeviceProfile, InterconnectType
from tensor_cast.performance_model.base import PerformanceModel
from tensor_cast.performance_model.bound_analyzer import StatsKey


def _link(profile: DeviceProfile, ranks: Sequence[int]) -> tuple[float, float]:
    """The bandwidth and latency of the outermost tier that the ranks span."""
    grid = profile.comm_grid.grid
    places = torch.isin(grid, torch.tensor(ranks, device=grid.device)).nonzero()
    if len(places) < len(ranks):
        raise ValueError(f"rank_group {list(ranks)} repeats a rank, or has one outside {profile.name}'s {grid.numel()}")
    dim = next((dim for dim in range(grid.ndim) if places[:, dim].unique().numel() > 1), grid.ndim - 1)
    tier = profile.comm_grid.topologies[dim]
    wires = (len(ranks) - 1) / (grid.shape[dim:].numel() - 1) if tier.type is InterconnectType.FULL_MESH else 1
    return tier.bandwidth_bytes_ps * tier.comm_efficiency * wires, tier.latency_s


def with_exchange(
    local: PerformanceModel.Result, exchange: Exchange, profile: DeviceProfile
) -> PerformanceModel.Result:
    """`local` is the operator's time on its own device, which runs beside the exchange."""
    bandwidth, latency = _link(profile, exchange.ranks)
    count = len(exchange.ranks)
    seconds, algorithm = _core.transfer(exchange.collective, exchange.whole_bytes, count, bandwidth, latency)
    own_static, static = local.statistics["static_cost_time_s"], profile.static_cost.comm_op_cost_s
    # A matmul with its all-reduce pays its own start-up; a bare collective pays only the communication's.
    busy = local.execution_time_s + (0 if local.statistics[StatsKey.MMA_OPS] else static - own_static)
    statistics = {
        **local.statistics,
        **exchange.statistics,
        StatsKey.COMMUNICATION: seconds,
        "static_cost_time_s": static,
        "algorithm": algorithm,
        "group_size": count,
        "latency_s": latency,
        "bandwidth_bytes_ps": bandwidth,
    }
    return PerformanceModel.Result(max(busy, seconds + static), statistics)
