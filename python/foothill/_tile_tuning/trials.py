"""Compiles a kernel again with other settings, and schedules or runs it apart from the device."""

import collections
import contextlib
import dataclasses
import io
import itertools
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, cast

from foothill import _tile_core
from foothill._device import backend, machine
from foothill._tile import overrides
from foothill._tile.builder import Author, Builder, Value
from foothill._tile.errors import KernelWarning, Place, PyptoError, PyptoRtError, from_core
from foothill._tile_tuning.launches import Case, digest
from foothill._tile_tuning.sites import Line, Shape

# For each line, what takes the place of its value. In a tile, None leaves a part as it is written.
Changes = Mapping[Line, Any]

_NO_WORK = ("tensor", "constant", "bind", "reshape_inplace", "clone", "view", "reshape", "view_dtype")
_LINE = re.compile(r"line \d+")  # in the IR, where some are those of the call
_LARGE_BLOCK = 256
_READ_BY_INDEX = ("gather", "index_select", "gather_pages")


class Refused(Exception):
    """By the compiler, or for a warning that the kernel as it is written does not draw."""


def _overlaid(given: Any, wanted: Any) -> Any:
    if isinstance(wanted, list):
        return [_overlaid(*pair) for pair in itertools.zip_longest(given, wanted)]
    return given if wanted is None else wanted


class _Changing(overrides.Tuner):
    def __init__(self, changes: Changes) -> None:
        self._changes = changes
        self.given: dict[Line, list[Any]] = collections.defaultdict(list)

    def choose(self, name: str, given: Any, place: Place) -> Any:
        self.given[Line(name, *place)].append(given)
        return _overlaid(given, self._changes.get(Line(name, *place)))


class _Surveyor(Builder):
    """Notes the shapes of the work that each line's tile governs. A product's is (m, k, n)."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.governed: dict[Line, set[Shape]] = collections.defaultdict(set)
        self._computed: set[int] = set()  # registers

    def emit(self, op: str, inputs: Sequence[Value] = (), *arguments: Any, **keywords: Any) -> list[Value]:
        results = super().emit(op, inputs, *arguments, **keywords)
        setting = self.scope.setting
        if op in _NO_WORK:
            if op != "view" and inputs and inputs[0].register in self._computed:
                self._computed.add(results[0].register)
            return results
        if op == "matmul":
            *_, m, n = results[0].static
            rows, columns = inputs[0].static[-2:]
            self.governed[Line(overrides.CUBE, *setting.cube_place)].add((m, columns if rows == m else rows, n))
        elif keywords.get("author") != Author.MATMUL_EPILOGUE:
            # What is computed is stored by the tasks that compute it.
            stored = [each for each in inputs[1:] if each.register not in self._computed]
            for each in [*inputs[op in _READ_BY_INDEX :], *results] if results else stored:
                self.governed[Line(overrides.VECTOR, *setting.vector_place)].add(tuple(each.static))
        self._computed.update(each.register for each in results)
        return results


@contextlib.contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except PyptoError as error:
        raise Refused(str(error)) from None
    except (_tile_core.Mistake, ValueError) as failure:
        raise Refused(str(from_core(failure, PyptoRtError))) from None


class _Trace:
    """One case under some changes."""

    def __init__(self, case: Case, changes: Changes, kind: type[Builder] = Builder) -> None:
        self.tuner = overrides.tuner = _Changing(changes)
        try:
            with _refusing(), warnings.catch_warnings(record=True) as caught, contextlib.redirect_stdout(io.StringIO()):
                warnings.simplefilter("always", KernelWarning)
                self.builder, self.runtime = case.retrace(kind)
        finally:
            overrides.tuner = None
        self.warned = [(w.filename, w.lineno, str(w.message)) for w in caught if w.category is KernelWarning]


def _governed(case: Case, changes: Changes) -> dict[Line, set[Shape]]:
    return cast(_Surveyor, _Trace(case, changes, _Surveyor).builder).governed


def _largest(line: Line, given: Any, shapes: Sequence[Shape]) -> Any:
    """A tile as large as the kernel's tensors, whether it fits or not."""
    if line.name == overrides.CUBE:
        return [[_LARGE_BLOCK] * 2, None, [_LARGE_BLOCK] * 2]
    return [
        max([given[axis], *(shape[axis] for shape in shapes if len(shape) >= -axis)]) for axis in range(-len(given), 0)
    ]


class _Build:
    def __init__(self, case: Case, changes: Changes, values: bool) -> None:
        trace = _Trace(case, changes)
        self._case, self._warned, self.given = case, trace.warned, trace.tuner.given
        with _refusing():
            self.kernel = _tile_core.Kernel(
                trace.builder.program, machine.settings.costs, values, **vars(trace.runtime)
            )

    def instructions(self) -> str:
        """Without their tiles."""
        return re.sub("  ; .*", "", self.kernel.text())

    def warnings(self) -> dict[object, str]:
        """So far, by what stays the same when only their figures differ."""
        self._warned += [warning[1:] for warning in self.kernel.take_news()[0]]
        return {(*at, re.sub(r"\d+", "", text)): f"{at[0]}:{at[1]}: {text}" for *at, text in self._warned}

    def launch(self) -> list[Any]:
        tensors = self._case.inputs.copy()
        with _refusing():
            backend.TileOperator(self.kernel.capsule()).launch(tensors)
        return tensors

    def seconds(self) -> float:
        self.launch()
        return self._case.launches * float(self.kernel.summary(self.kernel.replay(False))["predicted_seconds"])

    def check(self, known: Mapping[object, str]) -> None:
        for key, text in self.warnings().items():
            if key not in known:
                raise Refused(text)


@dataclasses.dataclass(frozen=True)
class Outcome:
    seconds: float  # of all launches
    is_other_program: bool = False  # the kernel reads its tiles, so its values may depend on them


class Original:
    """A case as it is written, which others are held against. Raises Refused if that cannot be had again."""

    def __init__(self, case: Case) -> None:
        self._case = case
        build = _Build(case, {}, False)
        if _LINE.sub("", build.kernel.text()) != _LINE.sub("", case.program):
            raise Refused("a global or captured variable that it reads has changed since it was launched")
        self.given, self.governed = build.given, _governed(case, {})
        # A kernel that reads its tiles may cut its work by them, and then has more work for larger ones.
        tiles = {line: given[0] for line, given in self.given.items() if line.name not in overrides.OPTIONS}
        with contextlib.suppress(Refused):
            larger = {line: _largest(line, tile, case.inputs.shapes) for line, tile in tiles.items()}
            for line, shapes in _governed(case, larger).items():
                self.governed[line] |= shapes
        self.seconds = build.seconds()
        self._instructions, self._warnings = build.instructions(), build.warnings()
        self._results: tuple[bytes, dict[object, str]] | None = None

    def compiled(self, changes: Changes) -> _Build:
        build = _Build(self._case, changes, False)
        build.check(self._warnings)
        return build

    def outcome(self, build: _Build) -> Outcome:
        seconds = build.seconds()
        build.check(self._warnings)
        return Outcome(seconds, build.instructions() != self._instructions)

    def _run(self, changes: Changes) -> tuple[bytes, dict[object, str]]:
        build = _Build(self._case, changes, True)
        return digest(build.launch()), build.warnings()

    def agrees_with(self, changes: Changes) -> bool:
        """Whether every argument ends with the same bits, and the run draws no new warning."""
        self._results = self._results or self._run({})
        try:
            values, warned = self._run(changes)
        except Refused:
            return False
        return values == self._results[0] and warned.keys() <= self._results[1].keys()


def predict(originals: Sequence[Original], changes: Changes) -> Outcome:
    """Raises Refused. Nothing is scheduled unless every case compiles."""
    builds = [each.compiled(changes) for each in originals]
    outcomes = [each.outcome(build) for each, build in zip(originals, builds, strict=True)]
    return Outcome(sum(each.seconds for each in outcomes), any(each.is_other_program for each in outcomes))
