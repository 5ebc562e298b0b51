from typing import Any


class _Options:
    """A group of options for the vendor's graph compiler. It keeps whatever it is given; no value depends on them."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return vars(self).setdefault(name, _Options())


class CompilerConfig(_Options):
    def __init__(self) -> None:
        self.mode = "max-autotune"  # "reduce-overhead" replays a captured graph
