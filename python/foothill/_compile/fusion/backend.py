"""The fusing backend for torch.compile: its table of patterns, and its passes in order."""

import dataclasses
import functools
import itertools
import os
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any, get_args

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.aot_autograd import make_boxed_func
from torch.fx import Graph, GraphModule

from foothill._compile import plain, timing
from foothill._compile.effects import hidden_effect
from foothill._compile.fusion import cleanup, norms, pointwise, rewrite, rotary
from foothill._compile.fusion.freezing import Frozen
from foothill._compile.fusion.match import Form
from foothill._compile.lines import with_lines
from foothill._compile.replay import Replayed
from foothill._io import writing
from foothill._report import compiled
from foothill._report.compiled import Missed, Report

# Tried in this order. Multiply-add is last, as it is part of most of the others.
PATTERNS: dict[str, rewrite.Pattern] = {
    "rms_norm": norms.rms_norm,
    "adaln": norms.adaln,
    "rope": rotary.rope,
    "gelu": pointwise.gelu,
    "swiglu": pointwise.swiglu,
    "gather": pointwise.gather,
    "mul_add": pointwise.mul_add,
}

_graph_numbers = itertools.count()


def _cost(graph: Graph) -> tuple[int, float]:
    times = [seconds for node in graph.nodes if (seconds := timing.node_seconds(node)) is not None]
    return len(times), sum(times)


@dataclasses.dataclass(eq=False)
class Backend:
    """Pass it to torch.compile. Each graph that it compiles adds one to `reports`."""

    patterns: Collection[str] = tuple(name for name in PATTERNS if name != "gather")
    fast_gelu: bool = False  # replace tanh GELU by x * sigmoid(1.702 x), which changes values
    freeze: bool = True
    capture: bool = False  # replay each graph as an NPU graph
    copy_outputs: bool = True  # of a replay; otherwise the next one overwrites them
    graph_folder: str | os.PathLike[str] | None = None  # where to write each graph, as traced and as compiled
    reports: list[Report] = dataclasses.field(default_factory=list, repr=False)
    skip: Collection[str] = ()  # forms that stay as written; a pattern's name stands for all but its named forms
    borrow_inputs: bool = False  # a capture reads the first call's tensors, which later calls overwrite
    max_graphs: int = 0  # if positive, a new capture replaces the oldest of so many

    __name__ = "foothill"

    def __post_init__(self) -> None:
        if isinstance(self.patterns, str) or not set(self.patterns) <= PATTERNS.keys():
            raise ValueError(f"patterns must be a list of some of {list(PATTERNS)}, but is {self.patterns!r}")
        if not set(self.skip) <= {*PATTERNS, *get_args(Form)}:
            raise ValueError(f"skip must be a list of patterns or of {list(get_args(Form))}, but is {self.skip!r}")
        if self.graph_folder is not None:
            os.makedirs(self.graph_folder, exist_ok=True)

    def __call__(
        self,
        module: GraphModule,
        example_inputs: Sequence[Any],
        *,
        mode: str | None = None,
        options: dict[str, Any] | None = None,
    ) -> Callable[..., Any]:
        chosen = dataclasses.replace(self, **{"capture": self.capture or plain.replays(mode), **(options or {})})
        if effect := hidden_effect(module):
            file, line = rewrite.place(next(node for node in module.graph.nodes if node.op.startswith("call")))
            self._publish(Report(near_misses=[Missed("all", f"the graph runs as written: {effect}", file, line)]))
            forward = plain.compile_graph(module, example_inputs)
            return chosen.replayed(forward) if chosen.capture else forward
        compile_all = aot_autograd(
            inference_compiler=functools.partial(chosen._compile, training=False),
            fw_compiler=functools.partial(chosen._compile, training=True),
            bw_compiler=lambda backward, _: make_boxed_func(backward.forward),
            keep_inference_input_mutations=True,
        )
        return compile_all(module, example_inputs)

    def replayed(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return Replayed(function, self.copy_outputs, self.borrow_inputs, self.max_graphs)

    def _compile(self, module: GraphModule, example_inputs: Sequence[Any], training: bool) -> Any:
        graph, number = module.graph, next(_graph_numbers)
        self._write(module, f"{number}-traced")
        launches, seconds = _cost(graph)

        cleanup.clean(graph)
        patterns = PATTERNS.copy()
        patterns["gelu"] = functools.partial(pointwise.gelu, fast=self.fast_gelu)
        fused, missed = rewrite.fuse(
            graph, {name: patterns[name] for name in patterns if name in self.patterns}, self.skip, training
        )
        cleanup.clean(graph)
        cleanup.share_tables(graph)
        static = torch._guards.TracingContext.get().fw_metadata.static_input_indices  # type: ignore[union-attr]
        frozen = Frozen(module, static if self.freeze and not training else ())
        graph.lint()
        module.recompile()

        self._write(module, f"{number}-compiled")
        self._publish(Report(fused, missed, frozen.count, launches, seconds, *_cost(graph)))
        function = with_lines(module)
        if self.capture and training:
            Replayed.decline(Replayed.NEEDS_GRADIENTS)
        elif self.capture:
            function = self.replayed(function)
        return make_boxed_func(frozen.before(function))

    def _write(self, module: GraphModule, name: str) -> None:
        if self.graph_folder is not None:
            path = Path(self.graph_folder, f"graph-{os.getpid()}-{name}.txt")
            writing.write_text(str(path), module.print_readable(print_output=False))

    def _publish(self, report: Report) -> None:
        self.reports.append(report)
        compiled.leave(report)
