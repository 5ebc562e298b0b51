"""Fails the test that races."""

import os
import shutil
import tempfile
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from foothill import _build, _environment, _files, _switch
from foothill._calibration import store
from foothill._errors import BuildError, InputError
from foothill._files import Json
from foothill._recording import Recording
from foothill._report.findings import Findings, explain
from foothill._report.news import News
from foothill._report.record import Record
from foothill._report.sarif import sarif
from foothill._report.suppression import Suppressions


def _text(findings: list[Json]) -> str:
    return "\n".join(line for finding in findings for line in explain(finding))


class Checker:
    def __init__(self, root: Path, device: str | None, strict: bool, sarif_file: str | None) -> None:
        try:
            _environment.machine_settings(device)
            os.environ.update(store.environment(device, None))
            if sarif_file is not None:
                _files.check_writable(sarif_file, "--foothill-sarif")
            self._suppressions = Suppressions.find([root])
            if "PYTEST_XDIST_WORKER" in os.environ:  # it reports for itself, not as the controller's child
                Recording.cancel()
            _switch.force()
            _build.backend(retry=True)
            import torch_npu  # noqa: F401
            from foothill import _device
        except (InputError, BuildError) as error:
            raise pytest.UsageError(f"foothill: {error}") from None

        _device.observer.check()
        self._own = News(_device.machine)
        self._strict = strict
        self._sarif_file = sarif_file if sarif_file in (None, "-") else os.path.abspath(str(sarif_file))
        # Processes that tests start leave their records here.
        self._folder = tempfile.mkdtemp(prefix="foothill-")
        os.environ.update(Recording(self._folder, check=True, trace=False).environment())
        self._all: list[Record] = []
        self._outside: list[Json] = []

    def _news(self) -> list[Json]:
        records = self._own.take()
        for path in sorted(Path(self._folder).glob("*.json")):
            records.append(Record.read(path))
            path.unlink()
        self._all += records
        return Findings.of(records, self._suppressions).failing(self._strict) if records else []

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logstart(self) -> None:
        self._outside += self._news()  # from imports and collection

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if findings := self._news():
            if report.failed and hasattr(report.longrepr, "addsection"):
                report.longrepr.addsection("foothill", _text(findings))  # type: ignore[union-attr]
            else:
                report.longrepr = (f"{report.longrepr}\n" if report.failed else "") + _text(findings)
            report.outcome = "failed"
            vars(report).pop("wasxfail", None)
        return report

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        self._outside += self._news()
        if self._outside and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
        # A worker of pytest-xdist hands its records to the controller, which writes the one file.
        if (handover := getattr(session.config, "workeroutput", None)) is not None:
            handover["foothill"] = [record.data for record in self._all], self._outside
        elif self._sarif_file is not None:
            _files.write_text(self._sarif_file, sarif(Findings.of(self._all, self._suppressions)))

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        records, outside = getattr(node, "workeroutput", {}).get("foothill", ([], []))
        self._all += map(Record, records)
        self._outside += outside

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        findings = Findings.of(self._all, self._suppressions)
        warnings = [] if self._strict else findings.warnings + findings.portability
        for title, shown in (("foothill warnings", warnings), ("foothill findings outside any test", self._outside)):
            if shown:
                terminalreporter.section(title)
                terminalreporter.line(_text(shown))

    def pytest_unconfigure(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
