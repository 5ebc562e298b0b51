"""The vendor spells this module's name so."""

import dataclasses


@dataclasses.dataclass
class FusionPatterns:
    enable_rms_norm: bool = True
    enable_rope: bool = True
    enable_adalayernorm: bool = True
    enable_fast_gelu: bool = True
    enable_mul_add: bool = True
    enable_swiglu: bool = True


class CompilationConfig:
    enable_freezing: bool = True
    graph_log_url: str | None = None
    aclgraph_only: bool = False
    aclgraph_with_compile: bool = False
    safe_output_mode: bool = True
    fusion_patterns = FusionPatterns()

    def __init__(self) -> None:
        raise RuntimeError("CompilationConfig is a static class: set its attributes, as in CompilationConfig.x = y.")
