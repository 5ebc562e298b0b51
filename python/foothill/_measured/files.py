"""Sorts the files and folders that `calibrate` and `compare` are given. Each file is used, or named as left out."""

import contextlib
import dataclasses
import os
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from foothill._calibration import probes, profiles
from foothill._calibration.profiles import MAX_FILES
from foothill._io import reading, tables
from foothill._io.errors import InputError
from foothill._serving.readers import recognition

_TEXT_SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".log", ".txt", ".out", ".md", "")
_NAMED = 5  # for each reason


@dataclasses.dataclass
class Sorted:
    kernels: list[str] = dataclasses.field(default_factory=list)
    serving: list[str] = dataclasses.field(default_factory=list)  # files, and folders of static files
    probed: list[tuple[str, probes.Probe]] = dataclasses.field(default_factory=list)  # those are among `kernels` too
    left_out: dict[str, list[str]] = dataclasses.field(default_factory=dict)  # by reason
    _seen: set[str] = dataclasses.field(default_factory=set)

    def _is_new(self, path: str | Path) -> bool:
        real = os.path.realpath(path)
        is_new = real not in self._seen
        self._seen.add(real)
        return is_new

    def _leave_out(self, path: str | Path, reason: str) -> None:
        self.left_out.setdefault(reason, []).append(str(path))

    def _add_probe(self, path: str) -> None:
        self.probed.append((path, probes.read(path)))
        self.kernels.append(path)

    def add_file(self, path: str) -> None:
        """One that the user has named is never left out: its reader says what is wrong with it."""
        if (main := recognition.main_file(Path(path))) != Path(path):
            path = str(main)
        if self._is_new(path):
            start = _start_of(path)
            if probes.is_probe(start):
                return self._add_probe(path)
            is_serving = recognition.is_json(start) or recognition.is_table_of_runs(start)
            is_kernels = not is_serving and (profiles.is_profile(start) or not recognition.is_benchmark(path))
            (self.kernels if is_kernels else self.serving).append(path)

    def add_folder(self, top: str) -> None:
        files: list[Path] = []
        for count, (folder, folders, names) in enumerate(os.walk(top, followlinks=True, onerror=_refuse)):
            folders.sort()
            if not self._is_new(folder):
                folders.clear()
            elif recognition.holds_static_files(Path(folder)):
                self.serving.append(folder)
                files += [Path(folder, name) for name in sorted(names) if not recognition.is_static_file(name)]
            else:
                files += [Path(folder, name) for name in sorted(names)]
            if max(count, len(files)) > MAX_FILES:
                raise InputError(f"{top}: there are more than {MAX_FILES:,} files or folders under it")
        repeated = profiles.repeated(files)
        for path in filter(self._is_new, map(recognition.main_file, files)):
            try:
                reason = "the same kernels as a kernel_details.csv" if path in repeated else self._take(path)
            except InputError as error:
                if profiles.is_named_as_one(path):
                    raise
                reason = str(error).removeprefix(f"{path}: ")
            if reason:
                self._leave_out(path, reason)

    def _take(self, path: Path) -> str | None:
        """Or says why not."""
        if path.is_file() and path.suffix.lower() in _TEXT_SUFFIXES:
            start, is_table = _start_of(str(path)), path.suffix.lower() in (".csv", ".tsv")
            if recognition.is_prediction(start):
                return "predictions of foothill's"
            if probes.is_probe(start):
                self._add_probe(str(path))
                return None
            if profiles.is_named_as_one(path) or (is_table and profiles.is_profile(start)):
                self.kernels.append(str(path))
                return None
            is_serving = recognition.is_table_of_runs(start) if is_table else recognition.is_benchmark(str(path))
            if is_serving or recognition.is_ais_bench(start):
                self.serving.append(str(path))
                return None
        return "no measurements that foothill reads"

    def remarks(self) -> list[str]:
        def listed(paths: list[str]) -> str:
            return ", ".join(paths[:_NAMED]) + f" and {len(paths) - _NAMED:,} more" * (len(paths) > _NAMED)

        left_out = [f"Left out ({reason}): {listed(paths)}" for reason, paths in self.left_out.items()]
        return [*probes.remarks(self.probed), *left_out]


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
            raise InputError("; ".join([f"{path}: there is no measurement under this folder", *found.remarks()]))
        yield found
