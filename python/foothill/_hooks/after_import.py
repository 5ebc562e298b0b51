"""Defers set-up that needs a slow import until the program makes that import itself."""

import importlib.util
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType


class _Watch:
    def __init__(self) -> None:
        self.actions: dict[str, list[Callable[[], object]]] = {}
        self._searching: set[str] = set()

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in self.actions or name in self._searching:
            return None
        self._searching.add(name)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._searching.remove(name)
        if spec is None or spec.loader is None:
            return None
        execute = spec.loader.exec_module

        def execute_then_act(module: ModuleType) -> None:
            execute(module)
            for action in self.actions[name]:
                action()

        spec.loader.exec_module = execute_then_act  # type: ignore[method-assign]
        return spec


_watch = _Watch()


def after_import(name: str, action: Callable[[], object]) -> None:
    is_under_way = name in _watch.actions and getattr(
        getattr(sys.modules.get(name), "__spec__", None), "_initializing", False
    )
    if name in sys.modules and not is_under_way:
        action()
        return
    _watch.actions.setdefault(name, []).append(action)
    if _watch not in sys.meta_path:
        sys.meta_path.insert(0, _watch)
