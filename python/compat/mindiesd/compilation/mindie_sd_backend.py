from collections.abc import Callable, Sequence
from typing import Any

from torch.fx import GraphModule

from foothill._compile.replay import Replayed
from foothill.compile import Backend, Report
from mindiesd.compilation.compiliation_config import CompilationConfig

_SWITCHES = {
    "rms_norm": "enable_rms_norm",
    "adaln": "enable_adalayernorm",
    "rope": "enable_rope",
    "gelu": "enable_fast_gelu",
    "swiglu": "enable_swiglu",
    "mul_add": "enable_mul_add",
}


class MindieSDBackend:
    """Reads CompilationConfig anew for each graph. `reports` is foothill's own."""

    def __init__(self) -> None:
        self.reports: list[Report] = []

    def __call__(self, graph: GraphModule, example_inputs: Sequence[Any], **options: Any) -> Callable[..., Any]:
        config = CompilationConfig
        if config.aclgraph_only and not config.aclgraph_with_compile:
            return Replayed(graph.forward, config.safe_output_mode)
        backend = Backend(
            patterns=[name for name, switch in _SWITCHES.items() if getattr(config.fusion_patterns, switch)],
            fast_gelu=True,
            freeze=config.enable_freezing,
            capture=config.aclgraph_with_compile,
            copy_outputs=config.safe_output_mode,
            graph_folder=config.graph_log_url,
            reports=self.reports,
        )
        return backend(graph, example_inputs, **options)
