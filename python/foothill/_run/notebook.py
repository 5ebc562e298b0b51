"""`%load_ext foothill`: checks the cells of a notebook as they run."""

import atexit
import os
import sys
from pathlib import Path
from typing import Any

from foothill import _switch
from foothill._calibration import store
from foothill._install import build, decision, environment
from foothill._io import terminal
from foothill._io.documents import Report
from foothill._io.errors import InputError
from foothill._processes import lineage
from foothill._report.findings import Findings
from foothill._report.news import News
from foothill._report.processes import Family
from foothill._report.suppression import Suppressions
from foothill._run.outcome import Outcome


class Notebook:
    def __init__(self) -> None:
        self._suppressions = Suppressions.find([Path.cwd()])
        build.backend(retry=True)
        self._family = Family(check=True, trace=True, variables={decision.VARIABLE: decision.FORCE})
        self._pid = os.getpid()
        atexit.register(self._close)  # before the device's own, so that it runs after them
        was_loaded = "foothill._device" in sys.modules
        os.environ.update(self._family.variables)
        lineage.carry(self._family.tag)
        _switch.force()
        _switch.load()
        from foothill import _device

        self._machine = _device.machine
        is_late = self._machine.launches() > 0 and not self._machine.checking
        self._unchecked = ["launches before `%load_ext foothill`; put that in the first cell"] * is_late
        if was_loaded:
            _device.observer.record_where_asked()
        self._news = News(self._machine)
        for gap in self._unchecked:
            terminal.tell(f"not checked: {gap}")

    def _close(self) -> None:
        if os.getpid() == self._pid:
            self._family.close()

    def show_findings(self, _result: object) -> None:
        for finding in Findings.of(self._news.take(), self._suppressions).shown:
            terminal.tell("\n".join(finding.explain()))

    def report(self, line: str) -> Report:
        """The report of all cells so far: findings, predicted time and memory, and advice."""
        if line.strip():
            raise InputError("%foothill takes no arguments; set FOOTHILL_DEVICE before `%load_ext foothill`")
        self._machine.end_record()
        about = {
            "command": ["notebook"],
            "calibration": store.chosen(None),
            "exit_status": 0,
            "checked": True,
            "values": not environment.skips_values(),
        }
        outcome = Outcome.of(self._family, self._machine.settings.costs, self._suppressions, about, self._unchecked)
        return Report(outcome.report, outcome.page)


def attach(shell: Any) -> None:
    if shell.find_line_magic("foothill") is None:
        notebook = Notebook()
        shell.events.register("post_run_cell", notebook.show_findings)
        shell.register_magic_function(notebook.report, "line", "foothill")
