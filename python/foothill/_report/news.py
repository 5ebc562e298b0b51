"""The findings of a process that is still at work, a stretch at a time."""

import copy
import dataclasses

from foothill import _core
from foothill._report.record import Record


class Tally:
    """Remembers how often each finding of one process has been seen."""

    def __init__(self) -> None:
        self._counts: dict[int, int] = {}

    def new_in(self, record: Record) -> Record:
        """The record, with only the findings since the last call."""
        fresh = copy.copy(record)
        fresh.data = dataclasses.replace(record.data, findings=[])
        for index, raw in enumerate(record.data.findings):
            if (more := raw.count - self._counts.get(index, 0)) > 0:
                self._counts[index] = raw.count
                fresh.data.findings.append(dataclasses.replace(raw, count=more))
        return fresh


class News:
    """Of a machine in this process."""

    def __init__(self, machine: _core.Machine) -> None:
        self._machine = machine
        self._total = 0
        self._tally = Tally()

    def take(self) -> list[Record]:
        """Nothing if there is no new finding."""
        if (total := self._machine.finding_count()) == self._total:
            return []
        self._total = total
        return [self._tally.new_in(Record.parse(self._machine.record()))]
