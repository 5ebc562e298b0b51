"""Fails the test that has a race or another error, or of which a part goes unchecked."""

from __future__ import annotations  # pytest 6 lacks some names

import collections
import os
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from foothill import _switch
from foothill._calibration import store
from foothill._install import build, decision, environment
from foothill._io.errors import BAD_INPUT, BuildError, InputError
from foothill._io.outputs import Destinations
from foothill._io.terminal import inert
from foothill._processes import lineage
from foothill._report.findings import Findings
from foothill._report.news import News, Tally
from foothill._report.processes import Family, name_of
from foothill._report.record import Record
from foothill._report.sarif import sarif
from foothill._report.saved import SAVED
from foothill._report.suppression import Suppressions


class Checker:
    def __init__(self, root: Path, device: str | None, strict: bool, sarif_file: str | None) -> None:
        try:
            environment.machine_settings(device)
            variables = {**store.environment(device, None), decision.VARIABLE: decision.FORCE}
            os.environ.update(variables)
            path = sarif_file if sarif_file in (None, "-", "") else os.path.abspath(str(sarif_file))
            self._destinations = Destinations.checked({"--foothill-sarif": path})
            self._suppressions = Suppressions.find([root])
            if "PYTEST_XDIST_WORKER" in os.environ:  # it reports for itself, not as the controller's child
                decision.leave_run()
            _switch.force()
            build.backend(retry=True)
            _switch.load()
            self._family = Family(check=True, trace=False, variables=variables)
        except (InputError, BuildError) as error:
            raise pytest.UsageError(f"foothill: {error}") from None
        from foothill import _device

        _device.observer.check()
        os.environ.update(self._family.variables)
        lineage.carry(self._family.tag)
        self._pid = os.getpid()
        self._own = News(_device.machine)
        self._children: dict[Path, Tally] = collections.defaultdict(Tally)
        self._sizes: dict[Path, int] = {}  # of their logs, when last read
        self._strict = strict
        self._all: list[Record] = []
        self._gaps: list[str] = []  # why findings may have been lost
        self._remarks: list[str] = []
        self._outside: list[str] = []

    def _new_gaps(self, gaps: list[str]) -> list[str]:
        fresh = [gap for gap in dict.fromkeys(gaps) if gap not in self._gaps]
        self._gaps += fresh
        return [f"not checked: {gap}" for gap in fresh]

    def _news(self) -> list[str]:
        """What must fail, since the last call, as lines of text."""
        records = self._own.take()
        gaps = [gap for record in records for gap in record.gaps("the tests' own process")]
        for log in self._family.logs():
            size = log.stat().st_size
            if size != self._sizes.get(log) and (record := Record.read(log)):
                self._sizes[log] = size
                records.append(self._children[log].new_in(record))
                if record.data.has_lapsed:
                    gaps += record.gaps(name_of(record.life.pid, record.life.command, record.rank))
        records = [record for record in records if record.data.findings]
        self._all += records
        findings = Findings.of(records, self._suppressions).failing(self._strict)
        lines = [line for finding in findings for line in finding.explain()]
        return list(map(inert, lines + self._new_gaps(gaps + self._family.failures())))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logstart(self) -> None:
        self._outside += self._news()  # from imports and collection

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self) -> Generator[None, Any, None]:
        report: pytest.TestReport = (yield).get_result()
        if text := "\n".join(self._news()):
            if report.failed and hasattr(report.longrepr, "addsection"):
                report.longrepr.addsection("foothill", text)  # type: ignore[union-attr]
            else:
                report.longrepr = (f"{report.longrepr}\n" if report.failed else "") + text
            report.outcome = "failed"
            vars(report).pop("wasxfail", None)

    @pytest.hookimpl(trylast=True)  # after the session's fixtures have been torn down
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        self._family.wait()
        self._outside += self._news()
        has_findings = bool(self._outside)
        gaps, remarks = self._family.account(self._family.records())
        self._outside += map(inert, self._new_gaps(gaps))
        self._remarks += map(inert, remarks)
        # A worker of pytest-xdist hands its records to the controller, which writes the one file.
        if (handover := getattr(session.config, "workeroutput", None)) is not None:
            handover["foothill"] = (
                [SAVED.dump_python(record.data, mode="json") for record in self._all],
                self._outside,
                self._gaps,
                self._remarks,
            )
        else:
            findings = Findings.of(self._all, self._suppressions)
            self._outside += self._destinations.write({"--foothill-sarif": lambda: sarif(findings, self._gaps)})
        if self._outside and session.exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED):
            session.exitstatus = pytest.ExitCode.TESTS_FAILED if has_findings else BAD_INPUT

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        lost = ["a worker of pytest-xdist died, and its findings with it"]
        records, outside, gaps, remarks = getattr(node, "workeroutput", {}).get("foothill", ([], lost, lost, []))
        self._all += (Record(SAVED.validate_python(raw)) for raw in records)
        self._outside += outside
        self._gaps += gaps
        self._remarks += remarks

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        findings = Findings.of(self._all, self._suppressions)
        warnings = [] if self._strict else findings.with_severity("warning")
        lines = [inert(line) for finding in warnings for line in finding.explain()] + self._remarks
        for title, shown in (("foothill warnings", lines), ("foothill findings outside any test", self._outside)):
            if shown:
                terminalreporter.section(title)
                terminalreporter.line("\n".join(shown))

    def pytest_unconfigure(self) -> None:
        if os.getpid() == self._pid:
            self._family.close()
