"""Sorts the files and folders that `calibrate` and `compare` are given. Each file is used, or named as left out."""

import contextlib
import dataclasses
import os
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from foothill._calibration import communication, exports, folders, launches, probes, profiles
from foothill._calibration.folders import MAX_FILES
from foothill._io import reading, tables
from foothill._io.errors import InputError
from foothill._serving.readers import recognition

_TEXT_SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".log", ".txt", ".out", ".md", "")
_NAMED = 5  # for each reason
_COUNTED_RANKS = (
    f"Without {communication.METADATA}, a collective's ranks are counted from the files given: give those of all ranks"
)


@dataclasses.dataclass
class Sorted:
    kernels: list[str] = dataclasses.field(default_factory=list)  # and the collectives and launches of a profile
    serving: list[str] = dataclasses.field(default_factory=list)  # files, and folders of static files
    probed: list[tuple[str, probes.Probe]] = dataclasses.field(default_factory=list)  # those are among `kernels` too
    left_out: dict[str, list[str]] = dataclasses.field(default_factory=dict)  # by reason
    _has_unlisted_ranks: bool = False
    _seen: set[str] = dataclasses.field(default_factory=set)

    def _is_new(self, path: str | Path) -> bool:
        real = os.path.realpath(path)
        is_new = real not in self._seen
        self._seen.add(real)
        return is_new

    def _leave_out(self, path: str | Path, reason: str) -> None:
        self.left_out.setdefault(reason, []).append(str(path))

    def _add_by_content(self, path: str, start: str) -> bool:
        """Those that cannot be taken for anything else."""
        if probes.is_probe(start):
            self.probed.append((path, probes.read(path)))
        elif communication.is_communication(start):
            self._has_unlisted_ranks |= communication.metadata_of(path) is None
        elif not launches.is_table_of_calls(start):
            return False
        elif launches.PREFIX not in start:
            self._leave_out(path, "calls of the host, but no launch of an operator; profile again at level 1")
            return True
        self.kernels.append(path)
        return True

    def add_file(self, path: str) -> None:
        """The reader of one that the user has named says what is wrong, unless it is known to have no timings."""
        if (main := recognition.main_file(Path(path))) != Path(path):
            path = str(main)
        if not self._is_new(path):
            return
        start = "" if (is_export := exports.is_export(path)) else _start_of(path)
        is_table = not recognition.is_json(start) and (
            profiles.is_profile(start) or recognition.is_table_of_runs(start)
        )
        if not is_table and (reason := folders.why_not(Path(path))):
            self._leave_out(path, reason)
        elif is_export:
            self.kernels.append(path)
        elif not self._add_by_content(path, start):
            is_serving = recognition.is_json(start) or recognition.is_table_of_runs(start)
            is_kernels = not is_serving and (profiles.is_profile(start) or not recognition.is_benchmark(path))
            (self.kernels if is_kernels else self.serving).append(path)

    def add_folder(self, top: str) -> None:
        files: list[Path] = []
        for count, (folder, inner, names) in enumerate(os.walk(top, followlinks=True, onerror=_refuse)):
            inner.sort()
            if not self._is_new(folder):
                inner.clear()
            elif folders.is_raw_folder(Path(folder)):
                inner.clear()
                self._leave_out(folder, folders.RAW)
            elif recognition.holds_static_files(Path(folder)):
                self.serving.append(folder)
                files += [Path(folder, name) for name in sorted(names) if not recognition.is_static_file(name)]
            else:
                files += [Path(folder, name) for name in sorted(names)]
            if max(count, len(files)) > MAX_FILES:
                raise InputError(f"{top}: there are more than {MAX_FILES:,} files or folders under it")
        repeated = folders.repeated(files)
        for path in filter(self._is_new, map(recognition.main_file, files)):
            try:
                reason = "the same timings as another file of its profile" if path in repeated else self._take(path)
            except InputError as error:
                if folders.is_named_as_source(path):
                    raise
                reason = folders.why_not(path) or str(error).removeprefix(f"{path}: ")
            if reason:
                self._leave_out(path, reason)

    def _take(self, path: Path) -> str | None:
        """Or says why not."""
        if path.is_file() and path.suffix.lower() == ".db" and folders.is_named_as_source(path):
            self.kernels.append(str(path))
            return None
        if path.is_file() and path.suffix.lower() in _TEXT_SUFFIXES:
            start, is_table = _start_of(str(path)), path.suffix.lower() in (".csv", ".tsv")
            if recognition.is_prediction(start):
                return "predictions of foothill's"
            if self._add_by_content(str(path), start):
                return None
            if folders.is_kernel_table(path) or (is_table and profiles.is_profile(start)):
                self.kernels.append(str(path))
                return None
            is_serving = recognition.is_table_of_runs(start) if is_table else recognition.is_benchmark(str(path))
            if is_serving or recognition.is_ais_bench(start):
                self.serving.append(str(path))
                return None
        return folders.why_not(path) or "no measurements that foothill reads"

    def remarks(self) -> list[str]:
        def listed(paths: list[str]) -> str:
            return ", ".join(paths[:_NAMED]) + f" and {len(paths) - _NAMED:,} more" * (len(paths) > _NAMED)

        left_out = [f"Left out ({reason}): {listed(paths)}" for reason, paths in self.left_out.items()]
        return [*probes.remarks(self.probed), *[_COUNTED_RANKS] * self._has_unlisted_ranks, *left_out]


def _refuse(error: OSError) -> None:
    raise InputError(f"{error.filename}: {error.strerror}")


def _start_of(path: str) -> str:
    return next(reading.text_in(path, tables.MAX_BYTES), "")


@contextlib.contextmanager
def sort(paths: Sequence[str]) -> Iterator[Sorted]:
    if not paths:
        raise InputError("give at least one file of measurements")
    found = Sorted()
    with tempfile.TemporaryDirectory(prefix="foothill-") as scratch:
        for path in [paths] if isinstance(paths, str) else paths:
            if os.path.isdir(path):
                found.add_folder(path)
            elif os.path.exists(path) and not os.path.isfile(path):  # a pipe, which can be read only once
                copy = os.path.join(tempfile.mkdtemp(dir=scratch), os.path.basename(path))
                with open(copy, "w", encoding="utf-8", newline="") as file:
                    file.writelines(reading.text_in(path, tables.MAX_BYTES))
                found.add_file(copy)
            else:
                found.add_file(path)
        if not (found.kernels or found.serving):
            where = "under this folder" if os.path.isdir(path) else "that foothill reads in this file"
            raise InputError("; ".join([f"{path}: there is no measurement {where}", *found.remarks()]))
        yield found
