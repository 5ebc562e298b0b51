"""What stands in for JITFunction.run."""

import contextlib
import contextvars
import dataclasses
import functools
import math
import os
import types
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from triton.compiler import errors as triton_errors

from foothill._device import backend
from foothill._install.owners import here
from foothill._triton import errors, overflow
from foothill._triton.arguments import Parameter
from foothill._triton.compiler import Recipe, build
from foothill._triton.language.builder import Place
from foothill._triton.language.hints import StaticAssertionError
from foothill._triton.options import OPTIONS, SAVE_MEMORY
from foothill._triton.overflow import Fit
from foothill._triton.source import source_of

Grid = tuple[int, int, int]
_MOST_PROGRAMS = 65535


@dataclasses.dataclass
class Rehearsal:
    """While one goes on, a launch is only timed."""

    is_lenient: bool  # otherwise, as in the vendor's autotuner, only a static assertion or an overflow is passed over
    seconds: float = 0
    fit: Fit = Fit.SURE
    is_refused: bool = False
    updated: dict[str, Any] = dataclasses.field(default_factory=dict)  # the arguments that it reads and then writes


_rehearsal: contextvars.ContextVar[Rehearsal | None] = contextvars.ContextVar("rehearsal", default=None)


@contextlib.contextmanager
def rehearsing(is_lenient: bool) -> Iterator[Rehearsal]:
    token = _rehearsal.set(rehearsal := Rehearsal(is_lenient))
    try:
        yield rehearsal
    finally:
        _rehearsal.reset(token)


def _tell(places: list[Place], kind: str, line: int, message: str) -> None:
    if not kind:
        errors.note_refusal(places[line], message)
        raise RuntimeError(errors.located(places[line], message))
    errors.remark(places[line], message)


class Compiled:
    """A kernel for one kind of arguments."""

    def __init__(self, recipe: Recipe, blocks: list[str]) -> None:
        self._recipe, self._blocks = recipe, blocks
        self.built = built = build(recipe)
        self.fit = overflow.fit_of(built)
        self.operator = backend.TritonOperator(
            built.kernel.capsule(), functools.partial(_tell, list(built.builder.lines))
        )
        self.globals = list(built.builder.globals.values())
        self.is_vetted = False

    def vet(self) -> None:
        """Says what the device's compiler would. What it refuses is refused at every launch."""
        builder, source = self.built.builder, self._recipe.source
        for place, message in builder.refusals.items():
            errors.refuse(
                triton_errors.CompilationError(source.text, source.node_at(place), errors.located(place, message)),
                place,
                message,
            )
        if self.fit is not Fit.SURE:
            message = f"{source.function.__name__}: {overflow.explain(self._recipe, self.built, self._blocks)}"
            if self.fit is Fit.NONE:
                errors.refuse(
                    triton_errors.MLIRCompilationError("ConvertLinalgRToBinary", errors.located(here(), message)),
                    here(),
                    message,
                )
            else:
                errors.warn("triton-memory", here(), message)
        for place, message in builder.doubts.items():
            errors.warn("triton-unverified", place, message)
        self.is_vetted = True


class Launched:
    """What a launch returns. Libraries keep it, and launch it again with the run-time arguments, or with all."""

    def __init__(
        self, launcher: "Launcher", compiled: Compiled, constants: dict[str, Any], options: Mapping[str, Any]
    ) -> None:
        self._launcher, self._constants, self._options = launcher, constants, options
        self.compiled = compiled
        self.name = launcher.jitted.__name__
        self.metadata = types.SimpleNamespace(
            **{"name": self.name, "shared": 1, "num_warps": 4, "num_stages": 1, **options}
        )
        self.n_regs = self.n_spills = 0

    @property
    def asm(self) -> dict[str, str]:
        """It has none of the vendor's stages."""
        return {"foothill": str(self.compiled.built.kernel)}

    def _init_handles(self) -> None:
        """Triton's tutorials call it before they read n_regs."""

    def __getitem__(self, grid: Sequence[int]) -> Callable[..., None]:
        def launch(*args: Any, stream: object = None) -> None:
            names = self._launcher.names
            given = names if len(args) == len(names) else [name for name in names if name not in self._constants]
            self._launcher.run(grid, (), {**self._options, **self._constants, **dict(zip(given, args, strict=True))})

        return launch


def _grid_of(grid: Any) -> Grid:
    if not 1 <= len(grid) <= 3:
        raise ValueError(f"a grid has 1 to 3 axes, unlike {grid}")
    x, y, z, *_ = (*(size.__index__() for size in grid), 1, 1)
    if min(x, y, z) < 0:
        raise ValueError(f"a grid cannot have the sizes {tuple(grid)}")
    return x, y, z


def _is_too_large(grid: Grid) -> bool:
    return math.prod(grid) > _MOST_PROGRAMS and os.environ.get("TRITON_ALL_BLOCKS_PARALLEL", "").lower() not in (
        "1",
        "true",
    )


class Launcher:
    """One jit function's."""

    def __init__(self, jitted: Any) -> None:
        self.jitted = jitted
        self._parameters = [Parameter(declared) for declared in jitted.params]
        self.names = [each.name for each in self._parameters]
        self._defaults = {each.name: each.default for each in jitted.params if each.has_default}
        self._launched: dict[tuple[Any, ...], Launched] = {}

    def bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """The arguments by name, and the options."""
        values, options = dict(zip(self.names, args, strict=False)), dict(kwargs)
        if len(args) > len(self.names) or (options and not values.keys().isdisjoint(options)):
            twice = ", ".join(values.keys() & options.keys())
            problem = (
                f"got multiple values for {twice}"
                if twice
                else f"takes {len(self.names)} arguments, but got {len(args)}"
            )
            raise TypeError(f"{self.jitted.__name__}() {problem}")
        for name in self.names[len(args) :]:
            if name not in options and name not in self._defaults:
                raise TypeError(f"{self.jitted.__name__}() is missing the argument '{name}'")
            values[name] = options.pop(name) if name in options else self._defaults[name]
        return values, options

    def prepare(self, values: dict[str, Any], options: dict[str, Any], passed: list[Any]) -> Launched:
        """Raises errors.Mistake."""
        jitted = self.jitted
        kinds = [each.kind_of(value, passed) for each, value in zip(self._parameters, values.values(), strict=True)]
        is_debugged = bool(
            options.get("debug") or getattr(jitted, "debug", None) or os.environ.get("TRITON_DEBUG") == "1"
        )
        doubles = options.get("multibuffer") in (None, True)
        key = (*kinds, jitted.src, is_debugged, doubles, *options)
        if (launched := self._launched.get(key)) is None:
            for name in options.keys() - OPTIONS:
                errors.warn(
                    "triton-unverified",
                    here(),
                    f"Triton-Ascend raises KeyError for an option that it lacks, and foothill knows none called {name}",
                )
            constants = {each.name: values[each.name] for each in self._parameters if each.is_constant}
            recipe = Recipe(
                source_of(jitted),
                dict(zip(self.names, kinds, strict=True)),
                doubles,
                is_debugged,
                not SAVE_MEMORY.isdisjoint(options),
            )
            blocks = [name for name, value in constants.items() if type(value) is int and value > 1]
            launched = self._launched[key] = Launched(self, Compiled(recipe, blocks), constants, options)
        return launched

    def run(self, grid: Any, args: Sequence[Any], kwargs: Mapping[str, Any], warmup: bool = False) -> Launched:
        values, options = self.bind(args, kwargs)
        passed: list[Any] = []
        rehearsal = _rehearsal.get()
        try:
            launched = self.prepare(values, options, passed)
        except errors.Mistake as mistake:
            if rehearsal is not None and (rehearsal.is_lenient or isinstance(mistake.cause, StaticAssertionError)):
                rehearsal.is_refused = True
            elif not isinstance(mistake.cause, NotImplementedError):
                errors.note_refusal(mistake.place, str(mistake.cause))
            raise mistake.as_tritons() from None
        compiled = launched.compiled
        for names, name, value in compiled.globals:
            if names.get(name) is not value and names.get(name) != value:
                change = f"from {value} to {names.get(name)}"
                raise RuntimeError(f"Global variable {name} has changed since we compiled this kernel, {change}")
        if not compiled.is_vetted and (rehearsal is None or compiled.built.builder.refusals):
            compiled.vet()
        if warmup:
            return launched
        sizes = _grid_of(grid(values) if callable(grid) else grid)
        if rehearsal is not None:
            rehearsal.fit = max(rehearsal.fit, compiled.fit)
            rehearsal.is_refused |= compiled.fit is Fit.NONE or _is_too_large(sizes)
            if not rehearsal.is_refused:
                seconds, updated = compiled.operator.rehearse(sizes, passed)
                rehearsal.seconds += seconds
                rehearsal.updated |= {
                    compiled.built.parameters[number]: passed[number] for number in updated if number >= 0
                }
            return launched
        if _is_too_large(sizes):
            message = (
                f"grid should be less than {_MOST_PROGRAMS + 1}! {launched.name} has {math.prod(sizes)} programs. "
                "Launch one for each core and loop over the blocks in it, or set TRITON_ALL_BLOCKS_PARALLEL=1"
            )
            errors.refuse(RuntimeError(errors.located(here(), message)), here(), message)
        compiled.operator.launch(sizes, passed)
        return launched


def launcher_of(jitted: Any) -> Launcher:
    found: Launcher | None = vars(jitted).get("_foothill")
    if found is None or found.jitted is not jitted:  # a copy has its own
        found = jitted._foothill = Launcher(jitted)
    return found
