"""torchair's entry points to torch.compile."""

import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import torch_npu  # noqa: F401
from foothill._compile import plain
from torchair.configs.compiler_config import CompilerConfig

__all__ = ["CompilerConfig", "get_npu_backend", "register_replacement"]


def get_npu_backend(*, compiler_config: CompilerConfig | None = None) -> Callable[..., Any]:
    config = compiler_config or CompilerConfig()
    if config.mode not in ("max-autotune", "reduce-overhead"):
        raise ValueError(f"CompilerConfig.mode must be 'max-autotune' or 'reduce-overhead', but is {config.mode!r}")
    is_eager = config.debug.run_eagerly is True  # the graph is rewritten, and the caller may capture it
    return functools.partial(
        plain.compile_graph,
        replay=config.mode == "reduce-overhead" and not is_eager,
        fuses=config.mode == "max-autotune" and not is_eager,
        takes_patterns=config.experimental_config.pattern_fusion_pass is not False,
    )


def register_replacement(
    search_fn: Callable[..., Any],
    replace_fn: Callable[..., Any],
    example_inputs: Iterable[Any],
    trace_fn: Callable[..., Any] | None = None,
    extra_check: Callable[[Any], bool] = lambda _: True,
    search_fn_pattern: object = None,
    scalar_workaround: Mapping[str, float] | None = None,
    skip_duplicates: bool = False,
) -> None:
    from foothill._compile import replacements  # slow to import

    replacements.register(
        search_fn,
        replace_fn,
        example_inputs,
        trace_fn,
        extra_check,
        search_fn_pattern=search_fn_pattern,
        scalar_workaround=scalar_workaround,
        skip_duplicates=skip_duplicates,
    )
