"""The processes of a run or a pytest session: their records, and what went unchecked among them."""

import contextlib
import json
import os
import shlex
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import psutil

from foothill._io import secrets, terminal
from foothill._io.errors import InputError
from foothill._io.units import counted
from foothill._processes import cells, lineage
from foothill._processes.recording import Recording
from foothill._report.record import Record

_PATIENCE_SECONDS = 10  # with processes that outlive the program
_LONGEST_COMMAND = 100


def name_of(pid: int, command: Sequence[str], rank: int | None = None) -> str:
    text = shlex.join(secrets.in_words([*map(os.path.basename, command[:1]), *command[1:]])).replace("\n", " ")
    shown = text if len(text) <= _LONGEST_COMMAND else text[: _LONGEST_COMMAND - 3] + "..."
    return f"process {pid} ({shown})" if rank is None else f"rank {rank} (process {pid}, {shown})"


def _has_torch(process: psutil.Process) -> bool:
    """Under foothill, it then has the device too."""
    return any(os.path.basename(part.path) == "libc10.so" for part in process.memory_maps())


def _is_alive(record: Record) -> bool:
    with contextlib.suppress(psutil.Error):
        process = psutil.Process(record.life.pid)
        return process.status() != psutil.STATUS_ZOMBIE and process.create_time() < record.life.born + 2
    return False


class Family:
    """Give each process `variables` and `tag`. One that loses the first finds them again by the second."""

    def __init__(self, check: bool, trace: bool, variables: Mapping[str, str]) -> None:
        try:
            self.folder = Path(tempfile.mkdtemp(prefix="foothill-"))
            self._recording = Recording(str(self.folder), check, trace)
            self.variables = {**variables, **self._recording.environment()}
            Path(self._recording.token).touch()
            (self.folder / "variables").write_text(json.dumps(self.variables))
            self._descriptor = os.open(self.folder / "variables", os.O_RDONLY)
        except OSError as error:
            raise InputError(f"there is no room for the run's records ({error}); set TMPDIR") from None
        self.tag = lineage.new_tag(self._descriptor)
        self._stragglers: list[psutil.Process] = []

    def close(self) -> None:
        os.close(self._descriptor)
        shutil.rmtree(self.folder, ignore_errors=True)

    def logs(self) -> list[Path]:
        return sorted(self.folder.glob("*.log"))

    def records(self) -> list[Record]:
        cells.load(self.folder)
        return list(filter(None, map(Record.read, self.logs())))

    def wait(self) -> None:
        """For those that are left, a little."""
        with contextlib.suppress(KeyboardInterrupt):
            self._stragglers = lineage.wait_for(self.tag, 1)
            if self._stragglers:
                left = counted(len(self._stragglers), "process", "processes")
                terminal.tell(f"waiting up to {_PATIENCE_SECONDS} s for {left} that the program has left running")
                self._stragglers = lineage.wait_for(self.tag, _PATIENCE_SECONDS)

    def failures(self) -> list[str]:
        """Why findings may have been lost so far."""
        found = []
        if not os.path.exists(self._recording.token):
            found.append(f"a process could not save its record; make room in {self.folder.parent}, or set TMPDIR")
        for path in sorted(self.folder.glob("*.failure")):
            with contextlib.suppress(ValueError):  # then the token is gone
                about = json.loads(path.read_text())
                name = name_of(int(path.stem), about["command"])
                found.append(f"the device did not load in {name}: {secrets.in_text(about['reason'])}")
        return found

    def _left_running(self) -> Iterator[tuple[int, str, bool]]:
        for process in self._stragglers:
            with contextlib.suppress(psutil.Error):
                yield process.pid, name_of(process.pid, process.cmdline()), _has_torch(process)

    def account(self, records: Sequence[Record]) -> tuple[list[str], list[str]]:
        """After `wait`: why findings may have been lost; and remarks on processes of which none was."""
        gaps, remarks = self.failures(), []
        running = {pid: (name, has_device) for pid, name, has_device in self._left_running()}
        for record in records:
            life, name = record.life, name_of(record.life.pid, record.life.command, record.rank)
            gaps += record.gaps(name)
            if not life.has_ended and _is_alive(record):
                running[life.pid] = name, True
            elif not life.has_ended:
                times = "its times are whole" if life.is_saved else "its times and counts are cut short"
                remarks.append(f"{name} was killed; it was checked up to its last launch, and {times}")
        for name, has_device in running.values():
            if has_device:
                gaps.append(f"{name} still runs, and the rest of it is not checked; wait for it in the program")
            else:
                remarks.append(f"{name} still runs; it has not loaded the device, and will not be checked if it does")
        return gaps, remarks
