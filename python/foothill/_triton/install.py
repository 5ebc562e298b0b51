"""Hooks the installed Triton, once the program has imported it."""

import importlib
import sys
import warnings


def install() -> None:
    """PyTorch imports Triton too, so one that cannot be hooked, such as a mock, must not stop a program."""
    try:
        importlib.import_module("foothill._triton.hooks")
    except (ImportError, AttributeError, TypeError) as error:
        release = getattr(sys.modules["triton"], "__version__", "of no release")
        problem = f"foothill runs kernels with Triton 3.2 to 3.9, and cannot with this one, {release}: {error}"
        warnings.warn(problem, stacklevel=2)
