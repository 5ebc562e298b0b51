"""Device profiles: peaks and flat efficiencies, and the grid that joins devices."""

import dataclasses
import enum
from typing import Any, ClassVar

import torch

from foothill import _chips
from tensor_cast.utils import DTYPE_FP4, DTYPE_FP8, _fold

_TERA, _GIGA, _MICRO = 1e12, 1e9, 1e-6


class InterconnectType(enum.Enum):
    CLOS = enum.auto()
    FULL_MESH = enum.auto()


@dataclasses.dataclass
class InterconnectTopology:
    bandwidth_bytes_ps: float
    latency_s: float
    comm_efficiency: float = 1.0
    type: InterconnectType = InterconnectType.CLOS


@dataclasses.dataclass(eq=False)
class CommGrid:
    grid: torch.Tensor
    topologies: dict[int, InterconnectTopology]

    def __post_init__(self) -> None:
        if self.grid.ndim == 0:
            raise ValueError("CommGrid: the grid must have at least one dimension")
        if self.grid.ndim != len(self.topologies):
            raise ValueError(
                f"CommGrid: the grid has {self.grid.ndim} dimensions, but {len(self.topologies)} topologies"
            )
        if min(self.grid.shape) < 2:
            raise ValueError(f"CommGrid: each dimension must be at least 2, but the grid is {list(self.grid.shape)}")


@dataclasses.dataclass
class StaticCost:
    mma_op_cost_s: float = 0
    gp_op_cost_s: float = 0
    comm_op_cost_s: float = 0


def _folded(peaks: dict[torch.dtype, float], what: str) -> dict[torch.dtype, float]:
    folded: dict[torch.dtype, float] = {}
    for dtype, peak in peaks.items():
        if folded.setdefault(_fold(dtype), peak) != peak:
            raise ValueError(f"{what}: conflicting FP8 peaks; all float8 types must have the same")
    return folded


@dataclasses.dataclass
class DeviceProfile:
    name: str
    vendor: str
    comm_grid: CommGrid
    mma_ops: dict[torch.dtype, float] = dataclasses.field(default_factory=dict)
    gp_ops: dict[torch.dtype, float] = dataclasses.field(default_factory=dict)
    compute_efficiency: float = 1.0
    memory_size_bytes: float = 0
    memory_bandwidth_bytes_ps: float = 0
    memory_efficiency: float = 1.0
    static_cost: StaticCost = dataclasses.field(default_factory=StaticCost)

    all_device_profiles: ClassVar[dict[str, "DeviceProfile"]] = {}
    DTYPES: ClassVar[list[torch.dtype]] = [torch.float32, torch.half, torch.bfloat16, DTYPE_FP8, torch.int8, DTYPE_FP4]

    def __post_init__(self) -> None:
        if self.name in self.all_device_profiles:
            raise ValueError(f"a device profile named {self.name} already exists")
        self.mma_ops = _folded(self.mma_ops, f"{self.name}: mma_ops")
        self.gp_ops = _folded(self.gp_ops, f"{self.name}: gp_ops")
        self.all_device_profiles[self.name] = self


def _tier(gigabytes: float, microseconds: float, efficiency: float = 0.7, mesh: bool = False) -> InterconnectTopology:
    kind = InterconnectType.FULL_MESH if mesh else InterconnectType.CLOS
    return InterconnectTopology(gigabytes * _GIGA, microseconds * _MICRO, efficiency, kind)


def _grid(*tiers: tuple[int, InterconnectTopology]) -> CommGrid:
    shape = torch.Size(size for size, _ in tiers)
    ranks = torch.arange(shape.numel(), device="cpu").reshape(shape)
    return CommGrid(ranks, {dim: topology for dim, (_, topology) in enumerate(tiers)})


def _peaks(fp32: float, bf16: float, fp16: float, vector: float, vector_fp32: float, fp8: bool) -> dict[str, Any]:
    cube = {torch.float32: fp32, torch.bfloat16: bf16, torch.half: fp16, torch.int8: 2 * fp16}
    cube |= {DTYPE_FP8: 2 * fp16, DTYPE_FP4: 4 * fp16} if fp8 else {}
    return {"mma_ops": cube, "gp_ops": {torch.float32: vector_fp32, torch.bfloat16: vector, torch.half: vector}}


def _memory(gibibytes: int, tebibytes_per_second: float, efficiency: float) -> dict[str, Any]:
    return {
        "memory_size_bytes": gibibytes << 30,
        "memory_bandwidth_bytes_ps": tebibytes_per_second * 2**40,
        "memory_efficiency": efficiency,
    }


TEST_INTERCONNECT = _grid((256, _tier(50, 10)), (8, _tier(196, 1.3, mesh=True)))
TEST_DEVICE = DeviceProfile(
    "TEST_DEVICE",
    "TEST_VENDOR",
    TEST_INTERCONNECT,
    compute_efficiency=0.7,
    static_cost=StaticCost(5 * _MICRO, 2 * _MICRO),
    **_peaks(99.5e12, 353.9e12, 353.9e12, 11e12, 5.5e12, fp8=True),
    **_memory(64, 1.6, 0.6),
)

_ATLAS_STATIC_COST = StaticCost(5 * _MICRO, 2 * _MICRO, 10 * _MICRO)


def _atlas(name: str, built_in: str, grid: CommGrid, gibibytes: int = 64, bandwidth: float = 1.6) -> DeviceProfile:
    chip = _chips.resolve(built_in)
    bf16 = round(chip.cube_bf16_flops / _TERA, 1) * _TERA  # as the vendor's profiles have it
    vector = chip.vector_fp16_ops
    return DeviceProfile(
        f"ATLAS_800_{name}",
        "HUAWEI",
        grid,
        compute_efficiency=chip.compute_efficiency,
        static_cost=_ATLAS_STATIC_COST,
        **_peaks(chip.cube_fp32_flops, bf16, chip.cube_fp16_flops, vector, vector / 2, fp8=False),
        **_memory(gibibytes, bandwidth, chip.memory_efficiency),
    )


class ATLAS_800:
    STATIC_COST = _ATLAS_STATIC_COST
    A2_INTERCONNECT = _grid((128, _tier(25, 1.5)), (8, _tier(196, 0.5, mesh=True)))
    A2_INTERCONNECT_PCIE = _grid((8, _tier(64, 0.2)))
    A3_INTERCONNECT = _grid((48, _tier(196, 5.5)), (8, _tier(196, 0.5)), (2, _tier(224, 0.2)))
    A3_INTERCONNECT_ROCE = _grid((2, _tier(24.5, 5.5)), (8, _tier(196, 0.5)), (2, _tier(224, 0.2)))

    A2_376T_64G = _atlas("A2_376T_64G", "910B2", A2_INTERCONNECT)
    A2_313T_64G = _atlas("A2_313T_64G", "910B3", A2_INTERCONNECT)
    A2_280T_64G = _atlas("A2_280T_64G", "910B4", A2_INTERCONNECT)
    A2_280T_64G_PCIE = _atlas("A2_280T_64G_PCIE", "910B4", A2_INTERCONNECT_PCIE)
    A2_280T_32G_PCIE = _atlas("A2_280T_32G_PCIE", "910B4", A2_INTERCONNECT_PCIE, 32, 0.8)
    A3_752T_128G_DIE = _atlas("A3_752T_128G_DIE", "910B2", A3_INTERCONNECT)
    A3_560T_128G_DIE = _atlas("A3_560T_128G_DIE", "910B4", A3_INTERCONNECT)
    A3_560T_128G_DIE_ROCE = _atlas("A3_560T_128G_DIE_ROCE", "910B4", A3_INTERCONNECT_ROCE)


class A5:
    STATIC_COST = StaticCost(5 * _MICRO, 2 * _MICRO, 5 * _MICRO)

    class Chip:
        C425T: ClassVar[dict[str, Any]] = {
            **_peaks(189e12, 378e12, 378e12, 47e12, 24e12, fp8=True),
            "compute_efficiency": 0.9,
        }

    class Mem:
        M112G_1_4T = _memory(112, 1.4, 0.8)
        M84G_1_4T = _memory(84, 1.4, 0.8)

    class Interconnect:
        PCIE2_UB4 = _grid(
            (2, _tier(24, 4.5, 0.75 * 0.7)), (2, _tier(32, 3, 0.8 * 0.7)), (4, _tier(159, 1.5, 0.85, mesh=True))
        )

    A350_112G = DeviceProfile(
        "ATLAS_350_425T_112G", "HUAWEI", Interconnect.PCIE2_UB4, static_cost=STATIC_COST, **Chip.C425T, **Mem.M112G_1_4T
    )
    A350_84G = DeviceProfile(
        "ATLAS_350_425T_84G", "HUAWEI", Interconnect.PCIE2_UB4, static_cost=STATIC_COST, **Chip.C425T, **Mem.M84G_1_4T
    )
