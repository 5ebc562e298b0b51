"""Tunes the kernels that were launched, and makes the document of it."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from foothill._io import progress
from foothill._io.errors import InputError
from foothill._io.reading import Json
from foothill._io.units import counted
from foothill._tile_tuning import edits
from foothill._tile_tuning.launches import MOST_CASES, Kernel, Recorder
from foothill._tile_tuning.search import Search
from foothill._tile_tuning.trials import Original, Refused

_TRACED = (
    "a function that is recorded `with pypto.function` cannot be tuned, as only running the script again would record "
    "it with other tiles; make it a pypto.frontend.jit kernel"
)


class _Group(NamedTuple):
    """Kernels that share a line, and so are tuned as one."""

    kernels: list[Kernel]
    originals: list[Original]

    def shares_with(self, other: "_Group") -> bool:
        return any(one.given.keys() & two.given.keys() for one in self.originals for two in other.originals)


def _groups(kernels: Sequence[Kernel], notes: list[str]) -> list[_Group]:
    groups: list[_Group] = []
    for kernel in kernels:
        about = f"{kernel.place[0]}:{kernel.place[1]}: {kernel.name}"
        try:
            joined = _Group([kernel], list(map(Original, kernel.cases)))
        except Refused as reason:
            notes.append(f"{about} cannot be tuned: {reason}")
            continue
        if kernel.left_out:
            notes.append(
                f"{about} has more than {MOST_CASES} sets of shapes and constants; "
                f"nothing was predicted or checked for {counted(kernel.left_out, 'launch', 'launches')} with later ones"
            )
        for other in [each for each in groups if each.shares_with(joined)]:
            groups.remove(other)
            joined = _Group(other.kernels + joined.kernels, other.originals + joined.originals)
        groups.append(joined)
    return groups


def _notes(search: Search) -> Iterator[str]:
    for line, reason in search.space.held.items():
        yield f"{line.file}:{line.number}: {line.name} is not searched, as {reason}"


def _tuned(group: _Group, trials: int, seed: int, is_stopped: Callable[[], bool], notes: list[str]) -> Json:
    name = " and ".join(kernel.name for kernel in group.kernels)
    with progress.shown(f"tuning {name}"):
        search = Search(group.originals, seed)
        before = search.seconds[search.space.own]
        search.run(trials, is_stopped)
        tried = search.trials
        point = search.result()
    notes += _notes(search)
    file, line = group.kernels[0].place
    return {
        "kernel": name,
        "file": file,
        "line": line,
        "launches": sum(case.launches for kernel in group.kernels for case in kernel.cases),
        "predicted_seconds_before": before,
        "predicted_seconds": search.seconds[point],
        "predicted_speedup": before / search.seconds[point],
        "trials": tried,
        "reverts": search.trials - tried,
        "refused": len(search.refused),
        "other_values": len(search.differing),
        "changes": list(edits.changed_lines(search.space.changes(point))),
    }


def tune(recorder: Recorder, name: str | None, trials: int, seed: int, is_stopped: Callable[[], bool]) -> Json:
    """Raises InputError if there is nothing to tune."""
    kernels = list(recorder.kernels.values())
    notes = [f"{file}:{line}: {_TRACED}" for file, line in sorted(recorder.traced)]
    if kernels and name not in (None, *(names := sorted({kernel.name for kernel in kernels}))):
        raise InputError(f"--kernel {name}: no such kernel was launched, but {', '.join(names)}")
    groups = [each for each in _groups(kernels, notes) if name in (None, *(kernel.name for kernel in each.kernels))]
    if not groups:
        raise InputError("; ".join(notes) or "the script launched no PyPTO kernel in its own process")
    return {"kernels": [_tuned(group, trials, seed, is_stopped, notes) for group in groups], "notes": notes}
