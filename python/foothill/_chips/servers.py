"""The names that TensorCast has for its devices: each is a chip in some server."""

_GIB = 1 << 30
_PCIE = {"link_bytes_per_second": 64e9, "link_latency_seconds": 0.2e-6, "full_mesh": False}

# The chip, and those of its figures that differ there.
SERVERS: dict[str, tuple[str, dict[str, float]]] = {
    "TEST_DEVICE": ("910B2", {"network_bytes_per_second": 50e9, "network_latency_seconds": 10e-6}),
    "ATLAS_800_A2_376T_64G": ("910B2", {}),
    "ATLAS_800_A2_313T_64G": ("910B3", {}),
    "ATLAS_800_A2_280T_64G": ("910B4-1", {}),
    "ATLAS_800_A2_280T_64G_PCIE": ("910B4-1", _PCIE),
    "ATLAS_800_A2_280T_32G_PCIE": ("910B4", _PCIE),
    "ATLAS_800_A3_752T_128G_DIE": ("910_9382", {}),
    "ATLAS_800_A3_560T_128G_DIE": ("910_9362", {}),
    "ATLAS_800_A3_560T_128G_DIE_ROCE": ("910_9362", {"network_bytes_per_second": 24.5e9}),
    "ATLAS_350_425T_112G": ("950PR_9579", {"memory_bytes": 112 * _GIB}),
    "ATLAS_350_425T_84G": ("950PR_9579", {"memory_bytes": 84 * _GIB}),
}
