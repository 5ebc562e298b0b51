"""Patterns that a program registers with torchair, applied as the vendor applies them: by Inductor's matcher."""

import functools
import os
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.aot_autograd import make_boxed_func
from torch._inductor import pattern_matcher
from torch._inductor.fx_passes import post_grad, reinplace
from torch._inductor.fx_utils import FakeTensorUpdater
from torch._inductor.virtualized import V
from torch.fx import GraphModule

from foothill._compile.effects import hidden_effect
from foothill._compile.lines import frames_of, with_lines
from foothill._device import pitfalls

_PATTERNS = pattern_matcher.PatternMatcherPass()
_thread = threading.local()  # `misses`, while it looks for those


def register(
    search: Callable[..., Any],
    replace: Callable[..., Any],
    example_inputs: Iterable[Any],
    trace: Callable[..., Any] | None,
    check: Callable[[Any], bool],
    **options: Any,
) -> None:
    if torch.__version__ < "2.13":  # these parts of Inductor change with each release
        raise NotImplementedError("foothill supports torchair.register_replacement from torch 2.13 on")

    def is_applied(match: Any) -> bool:
        if (misses := getattr(_thread, "misses", None)) is None:
            return check(match)
        misses += match.nodes if check(match) else []
        return False

    inputs, trace = list(example_inputs), trace or pattern_matcher.fwd_only
    # The graph is not decomposed, so a pattern must not be either.
    pattern_matcher.register_replacement(
        search, replace, inputs, trace, _PATTERNS, extra_check=is_applied, get_decomp_fn=dict, **options
    )


def _note_misses(module: GraphModule) -> None:
    """Tries the patterns again with a number for each -1 of a view, and replaces nothing."""
    views = module.graph.find_nodes(op="call_function", target=torch.ops.aten.view.default)
    written = {node: node.args for node in views if -1 in node.args[1]}
    for node, (tensor, sizes) in written.items():
        if isinstance(size := node.meta["val"].shape[sizes.index(-1)], int):
            node.args = tensor, [size if each == -1 else each for each in sizes]
    _thread.misses = []
    try:
        _PATTERNS.apply(module)
    finally:
        misses, _thread.misses = _thread.misses, None
        for node, args in written.items():
            node.args = args
    if missed := next((node for node in written if node in misses), None):
        lines = [f"the view at {os.path.basename(file)}:{line}" for file, line, _ in frames_of(missed)]
        pitfalls.note("missed-pattern", "register_replacement", "".join(lines[-1:]))


def _rewrite(finish: Callable[[Any], Any], module: GraphModule, example_inputs: Sequence[Any]) -> Any:
    with V.set_fake_mode(torch._guards.detect_fake_mode(example_inputs)):
        updater = FakeTensorUpdater(module)
        post_grad.remove_noop_ops(module.graph)
        _PATTERNS.apply(module)
        _note_misses(module)
        pattern_matcher.stable_topological_sort(module.graph)
        module.graph.eliminate_dead_code()
        # An operator that writes its argument was traced as one that writes a copy.
        updater.incremental_update()
        reinplace.reinplace_inplaceable_ops(updater, module.graph)
        post_grad.decompose_auto_functionalized(module.graph)
    module.recompile()
    return make_boxed_func(finish(with_lines(module)))


def compile_rewritten(module: GraphModule, example_inputs: Sequence[Any], finish: Callable[[Any], Any]) -> Any:
    """None if the graph must run as it is. `finish` is given the function of the rewritten one."""
    if hidden_effect(module):
        return None
    compile_all = aot_autograd(fw_compiler=functools.partial(_rewrite, finish), keep_inference_input_mutations=True)
    return compile_all(module, example_inputs)
