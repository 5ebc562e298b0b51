"""A device profile as one of foothill's chips."""

import math

import torch

from foothill import _core
from tensor_cast.device import DeviceProfile, InterconnectType


def nearest_chip(profile: DeviceProfile) -> _core.Chip:
    peak = profile.mma_ops.get(torch.bfloat16, 0)
    with_bf16 = (chip for chip in _core.chips() if chip.series != "310P")
    return min(with_bf16, key=lambda chip: abs(chip.cube_bf16_flops - peak))


def flat_chip(profile: DeviceProfile) -> _core.Chip:
    """The outermost tier of the grid becomes the network, and the next the link inside a server."""
    chip = nearest_chip(profile)
    chip.name, chip.flat = profile.name, True
    chip.cube_fp16_flops = profile.mma_ops.get(torch.half, chip.cube_fp16_flops)
    chip.cube_bf16_flops = profile.mma_ops.get(torch.bfloat16, chip.cube_fp16_flops)
    chip.cube_fp32_flops = profile.mma_ops.get(torch.float32, chip.cube_fp32_flops)
    chip.vector_fp16_ops = profile.gp_ops.get(torch.half, chip.vector_fp16_ops)
    chip.compute_efficiency, chip.memory_efficiency = profile.compute_efficiency, profile.memory_efficiency
    chip.memory_bytes = int(profile.memory_size_bytes)
    chip.memory_bytes_per_second = profile.memory_bandwidth_bytes_ps or math.inf
    static = profile.static_cost
    chip.cube_startup_seconds, chip.vector_startup_seconds = static.mma_op_cost_s, static.gp_op_cost_s
    chip.collective_startup_seconds = static.comm_op_cost_s

    grid, tiers = profile.comm_grid.grid, profile.comm_grid.topologies
    inner = min(1, grid.ndim - 1)
    chip.server_devices, chip.full_mesh = grid.shape[inner:].numel(), tiers[inner].type is InterconnectType.FULL_MESH
    chip.link_efficiency = 1
    chip.link_bytes_per_second = tiers[inner].bandwidth_bytes_ps * tiers[inner].comm_efficiency
    chip.network_bytes_per_second = tiers[0].bandwidth_bytes_ps * tiers[0].comm_efficiency
    chip.link_latency_seconds, chip.network_latency_seconds = tiers[inner].latency_s, tiers[0].latency_s
    return chip
