"""Modules of the vendor's that programs import whether or not they use them. Any real one of that name comes first."""

import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import NoReturn


class _Placeholder(ModuleType):
    def __getattr__(self, name: str) -> Callable[..., NoReturn]:
        if name not in _FUNCTIONS.get(self.__name__, ()):
            raise AttributeError(f"foothill does not support {self.__name__}.{name}")

        def refuse(*args: object, **kwargs: object) -> NoReturn:
            raise NotImplementedError(f"foothill does not support {self.__name__}.{name}")

        return refuse


_FUNCTIONS: dict[str, Sequence[str]] = {}  # by module


class _Finder:
    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        parent = sys.modules.get(name.rpartition(".")[0])
        is_ours = parent is None or isinstance(parent, _Placeholder)
        if is_ours and any(f"{module}.".startswith(f"{name}.") for module in _FUNCTIONS):
            return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _Placeholder(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        """It has no code."""


def offer(module: str, *functions: str) -> None:
    """The functions can be imported, and raise when they are called."""
    if not _FUNCTIONS:
        sys.meta_path.append(_Finder())
    _FUNCTIONS[module] = functions
