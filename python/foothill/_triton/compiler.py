"""From a jit function and the kinds of its arguments to a compiled kernel."""

import dataclasses
from collections.abc import Mapping

from foothill import _triton_core
from foothill._device import machine
from foothill._triton import arguments
from foothill._triton.errors import Mistake
from foothill._triton.language.builder import Builder
from foothill._triton.language.tensors import Tensor
from foothill._triton.source import Source
from foothill._triton.walker import Walker


@dataclasses.dataclass(frozen=True)
class Recipe:
    source: Source
    kinds: Mapping[str, arguments.Kind]
    doubles: bool
    is_debugged: bool
    saves_memory: bool = False  # by an option whose effect is not modelled


@dataclasses.dataclass(frozen=True)
class Built:
    kernel: _triton_core.Kernel
    builder: Builder
    parameters: list[str]  # one for each value that is passed
    is_modelled: bool


def build(recipe: Recipe) -> Built:
    """Raises Mistake."""
    source, chip = recipe.source, machine.settings.chip
    builder = Builder(source.place(source.tree), chip.has_small_floats, recipe.is_debugged)
    with builder.building():
        try:
            leaves = [
                (name, Tensor.new(dtype)) for name, kind in recipe.kinds.items() for dtype in arguments.leaves_of(kind)
            ]
            passed = (value for _, value in leaves)
            scope = {name: arguments.value_of(kind, passed) for name, kind in recipe.kinds.items()}
        except (TypeError, ValueError) as error:
            raise Mistake(error, builder.place, source, source.tree) from error
        Walker(source, scope, is_kernel=True).run()
    program = builder.program
    program.name = source.function.__name__
    program.parameters = names = [name for name, _ in leaves]
    program.body = _triton_core.Block(builder.instructions, [], [])
    builder.instructions = []
    return Built(_triton_core.Kernel(program, chip, recipe.doubles), builder, names, not recipe.saves_memory)
