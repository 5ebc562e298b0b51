"""The findings of a machine in this process, a stretch at a time."""

import json

from foothill import _core
from foothill._report.record import Record


class News:
    def __init__(self, machine: _core.Machine) -> None:
        self._machine = machine
        self._total = 0
        self._counts: dict[object, int] = {}

    def take(self) -> list[Record]:
        """The machine's record, with only the findings since the last call; nothing if there are none."""
        if (total := self._machine.finding_count()) == self._total:
            return []
        self._total = total
        data = json.loads(self._machine.record())
        for table in ("races", "unrecorded", "concerns"):
            for index, raw in enumerate(data[table]):
                # Concerns come sorted; the other two tables only grow at the end.
                key = (raw["rule"], raw["op"], raw["site"]) if table == "concerns" else (table, index)
                raw["count"], self._counts[key] = raw["count"] - self._counts.get(key, 0), raw["count"]
            data[table] = [raw for raw in data[table] if raw["count"]]
        return [Record(data)]
