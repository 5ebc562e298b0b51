import torch

DTYPE_FP8 = torch.float8_e5m2
DTYPE_FP4 = torch.int4  # type: ignore[attr-defined]


def _fold(dtype: torch.dtype) -> torch.dtype:
    """All float8 types run at one rate."""
    return DTYPE_FP8 if str(dtype).startswith("torch.float8") else dtype
