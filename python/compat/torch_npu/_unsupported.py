from collections.abc import Callable
from typing import NoReturn


def unsupported(name: str, reason: str) -> Callable[..., NoReturn]:
    """For a name that programs import whether or not they use it."""

    def refuse(*args: object, **kwargs: object) -> NoReturn:
        raise NotImplementedError(f"foothill does not support torch_npu.{name}: {reason}")

    return refuse
