"""Patterns that a program registers with torchair, and the backend that applies them."""

import functools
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
from foothill._compile.lines import with_lines

_PATTERNS = pattern_matcher.PatternMatcherPass()



def register(
    search: Callable[..., Any],
    replace: Callable[..., Any],
    example_inputs: Iterable[Any],
    trace: Callable[..., Any] | None,
    **options: Any,
) -> None:
    if torch.__version__ < "2.13":  # these parts of Inductor change with each release
        raise NotImplementedError("foothill supports torchair.register_replacement from torch 2.13 on")
    inputs, trace = list(example_inputs), trace or pattern_matcher.fwd_only
    # The graph is not decomposed, so a pattern must not be either.
    pattern_matcher.register_replacement(search, replace, inputs, trace, _PATTERNS, get_decomp_fn=dict, **options)


def _rewrite(finish: Callable[[Any], Any], module: GraphModule, example_inputs: Sequence[Any]) -> Any:
    with V.set_fake_mode(torch._guards.detect_fake_mode(example_inputs)):
        updater = FakeTensorUpdater(module)
        post_grad.remove_noop_ops(module.graph)
        _PATTERNS.apply(module)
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
    rewrite = functools.partial(_rewrite, finish)
    compile_all = aot_autograd(fw_compiler=rewrite, keep_inference_input_mutations=True)
    return compile_all(module, example_inputs)
