"""The vendor spells this module's name so."""

import dataclasses

from foothill._device import pitfalls


def _note_unknown(owner: type, name: str) -> None:
    """The vendor's package takes any name, so this is no error."""
    if not hasattr(owner, name):
        known = ", ".join(owner.__annotations__)
        pitfalls.note("ignored-argument", f"mindiesd.{owner.__name__}", f"it has no setting {name}, only {known}")


@dataclasses.dataclass
class FusionPatterns:
    enable_rms_norm: bool = True
    enable_rope: bool = True
    enable_adalayernorm: bool = True
    enable_fast_gelu: bool = True
    enable_mul_add: bool = True
    enable_wan_adalayernorm: bool = True
    enable_norm_out_adaln: bool = True
    enable_wan_residual_gate: bool = True
    enable_wan_rope: bool = True
    enable_wan_rmsnorm: bool = True
    enable_minimax_h3_adaln: bool = True
    enable_minimax_h3_swiglu: bool = True
    enable_minimax_h3_gate: bool = True
    enable_minimax_h3_rmsnorm: bool = True
    enable_minimax_h3_rope: bool = True
    enable_qwen_rope: bool = True
    enable_swiglu: bool = True  # foothill's own

    def __setattr__(self, name: str, value: object) -> None:
        _note_unknown(type(self), name)
        super().__setattr__(name, value)


class _Settings(type):
    def __setattr__(cls, name: str, value: object) -> None:
        _note_unknown(cls, name)
        super().__setattr__(name, value)


class CompilationConfig(metaclass=_Settings):
    enable_freezing: bool = True
    graph_log_url: str | None = None
    fusion_patterns: FusionPatterns = FusionPatterns()
    aclgraph_only: bool = False
    aclgraph_with_compile: bool = False
    safe_output_mode: bool = True
    aclgraph_lazy_capture: bool = False
    aclgraph_max_entries: int = 0

    def __init__(self) -> None:
        raise RuntimeError("CompilationConfig is a static class: set its attributes, as in CompilationConfig.x = y.")
