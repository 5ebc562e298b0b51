"""Findings as SARIF 2.1.0, for code-scanning services."""

import importlib.metadata
import json
import os
import re
import urllib.parse
from collections.abc import Sequence
from pathlib import Path

from foothill._io.reading import Json
from foothill._io.terminal import inert
from foothill._report.finding import Finding
from foothill._report.findings import Findings

FORMAT = 1


def _location(place: Json) -> Json:
    path = Path(os.path.abspath(place["file"]))
    inside = path.is_relative_to(Path.cwd())
    uri = urllib.parse.quote(path.relative_to(Path.cwd()).as_posix()) if inside else path.as_uri()
    region = {"region": {"startLine": place["line"]}} if place["line"] > 0 else {}
    return {"physicalLocation": {"artifactLocation": {"uri": uri}, **region}}


def _message(text: str) -> Json:
    """In SARIF, [text](target) is a link and {0} a placeholder."""
    return {"text": re.sub(r"[\\\[\]]", r"\\\g<0>", text).replace("{", "{{").replace("}", "}}")}


def _result(finding: Finding, suppressed: bool) -> Json:
    result = {
        "ruleId": finding.kind,
        "level": finding.severity,
        "message": _message("\n".join(map(inert, finding.explain()))),
        "locations": [_location(finding.at.about)],
        "occurrenceCount": finding.count,
    }
    if others := [place for place in finding.places if place is not finding.at]:
        result["relatedLocations"] = [
            {"id": at, "message": _message(inert(f"{place.label} {place.what}".strip())), **_location(place.about)}
            for at, place in enumerate(others)
        ]
    if suppressed:
        result["suppressions"] = [{"kind": "external"}]
    return result


def sarif(findings: Findings, gaps: Sequence[str]) -> str:
    """`gaps` say why findings may be missing."""
    results = [_result(finding, False) for finding in findings.shown]
    results += [_result(finding, True) for finding in findings.suppressed]
    driver = {
        "name": "foothill",
        "version": importlib.metadata.version("foothill"),
        "rules": [{"id": kind} for kind in sorted({result["ruleId"] for result in results})],
    }
    invocation = {
        "executionSuccessful": not gaps,
        "toolExecutionNotifications": [{"level": "error", "message": _message(inert(gap))} for gap in gaps],
    }
    document = {
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "properties": {"format": FORMAT},
        "runs": [{"tool": {"driver": driver}, "invocations": [invocation], "results": results}],
    }
    return json.dumps(document, indent=2) + "\n"
