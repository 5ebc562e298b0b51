"""torchair's entry point to torch.compile."""

import functools
from collections.abc import Callable
from typing import Any

import torch_npu  # noqa: F401
from foothill._compile.plain import compile_graph
from torchair.configs.compiler_config import CompilerConfig

__all__ = ["CompilerConfig", "get_npu_backend"]


def get_npu_backend(*, compiler_config: CompilerConfig | None = None) -> Callable[..., Any]:
    mode = (compiler_config or CompilerConfig()).mode
    if mode not in ("max-autotune", "reduce-overhead"):
        raise ValueError(f"CompilerConfig.mode must be 'max-autotune' or 'reduce-overhead', but is {mode!r}")
    return functools.partial(compile_graph, replay=mode == "reduce-overhead", fuses=mode == "max-autotune")
