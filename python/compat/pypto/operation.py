from collections.abc import Callable
from typing import TypeVar

Function = TypeVar("Function", bound=Callable[..., object])


def op_wrapper(function: Function) -> Function:
    """The vendor's unwraps tensors for its compiler. Here there is only one kind."""
    return function
