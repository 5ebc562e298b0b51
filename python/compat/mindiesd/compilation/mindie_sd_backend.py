from collections.abc import Callable, Sequence
from typing import Any

from torch.fx import GraphModule

from foothill.compile import Backend, Report
from mindiesd.compilation.compiliation_config import CompilationConfig

# The pattern or the form of one that each switch is for.
_SWITCHES = {
    "enable_rms_norm": "rms_norm",
    "enable_rope": "rope",
    "enable_adalayernorm": "adaln",
    "enable_fast_gelu": "gelu",
    "enable_mul_add": "mul_add",
    "enable_wan_adalayernorm": "wan_adaln",
    "enable_norm_out_adaln": "final_adaln",
    "enable_wan_residual_gate": "gated_residual",
    "enable_wan_rope": "wan_rope",
    "enable_wan_rmsnorm": "wan_rms_norm",
    "enable_minimax_h3_adaln": "minimax_adaln",
    "enable_minimax_h3_swiglu": "minimax_swiglu",
    "enable_minimax_h3_gate": "minimax_gate",
    "enable_minimax_h3_rmsnorm": "minimax_rms_norm",
    "enable_minimax_h3_rope": "minimax_rope",
    "enable_qwen_rope": "qwen_rope",
    "enable_swiglu": "swiglu",
}


class MindieSDBackend:
    """Reads CompilationConfig anew for each graph. `reports` is foothill's own."""

    def __init__(self) -> None:
        self.reports: list[Report] = []

    def __call__(self, graph: GraphModule, example_inputs: Sequence[Any], **options: Any) -> Callable[..., Any]:
        config = CompilationConfig
        backend = Backend(
            patterns=[*Backend.patterns, "gather"],
            skip=[form for switch, form in _SWITCHES.items() if not getattr(config.fusion_patterns, switch)],
            fast_gelu=True,
            freeze=config.enable_freezing,
            capture=config.aclgraph_with_compile,
            copy_outputs=config.safe_output_mode,
            borrow_inputs=config.aclgraph_lazy_capture,
            max_graphs=config.aclgraph_max_entries,
            graph_folder=config.graph_log_url,
            reports=self.reports,
        )
        if config.aclgraph_only and not config.aclgraph_with_compile:
            return backend.replayed(graph.forward)
        return backend(graph, example_inputs, **options)
