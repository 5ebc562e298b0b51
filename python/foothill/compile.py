"""A backend for torch.compile that fuses operators on the npu device, and reports what it did."""

from foothill import _switch

_switch.load()

# ruff: noqa: E402
from foothill._compile.fusion.backend import Backend
from foothill._report.compiled import Report

__all__ = ["Backend", "Report"]
