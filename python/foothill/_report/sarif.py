"""Findings as SARIF 2.1.0, for code-scanning services."""

import importlib.metadata
import json
import os
import re
import urllib.parse
from collections.abc import Sequence
from pathlib import Path

from foothill import _core
from foothill._io.reading import Json
from foothill._io.terminal import inert
from foothill._report.finding import Finding
from foothill._report.findings import Findings

FORMAT = 1

_EFFECTS = {
    "race": "Two streams use the same memory, and nothing orders them",
    "error": "The program goes wrong on an NPU",
    "refused": "An NPU refuses this",
    "warning": "The program may go wrong on an NPU",
    "changed": "An NPU does something else here",
    "suspect": "This runs, and is probably not what is meant",
    "slow": "This is slow on an NPU",
    "unverified": "This is not known to work on an NPU",
}


def _root() -> Path:
    """Of the repository, from which the services expect paths."""
    here = Path.cwd()
    return next((folder for folder in (here, *here.parents) if os.path.exists(folder / ".git")), here)


def _location(place: Json, root: Path) -> Json:
    path = Path(os.path.abspath(place["file"]))
    inside = next((each for each in (path, Path(os.path.realpath(path))) if each.is_relative_to(root)), None)
    uri = urllib.parse.quote(inside.relative_to(root).as_posix()) if inside else path.as_uri()
    region = {"region": {"startLine": place["line"]}} if place["line"] > 0 else {}
    return {"physicalLocation": {"artifactLocation": {"uri": uri}, **region}}


def _message(text: str) -> Json:
    """In SARIF, [text](target) is a link and {0} a placeholder."""
    return {"text": re.sub(r"[\\\[\]]", r"\\\g<0>", text).replace("{", "{{").replace("}", "}}")}


def _rule(finding: Finding) -> Json:
    rule = next(rule for rule in _core.rules() if rule.id == finding.kind)
    effect = _EFFECTS[finding.effect]
    return {
        "id": rule.id,
        "shortDescription": _message(f"{effect} ({rule.id})"),
        "fullDescription": _message(": ".join(filter(None, [effect, rule.reason])) + "."),
        "help": _message(f"Fix: {rule.remedy}." if rule.remedy else "The finding's message says what to change."),
        "defaultConfiguration": {"level": finding.severity},
    }


def _result(finding: Finding, root: Path) -> Json:
    result: Json = {
        "ruleId": finding.kind,
        "level": finding.severity,
        "message": _message("\n".join(map(inert, finding.explain()))),
        "locations": [_location(finding.at.about, root)],
        "occurrenceCount": finding.count,
    }
    if others := [place for place in finding.places if place is not finding.at]:
        related = result["relatedLocations"] = [
            {"id": at, "message": _message(inert(f"{each.label} {each.what}".strip())), **_location(each.about, root)}
            for at, each in enumerate(others)
        ]
        # GitHub shows a related location only where the message links to it.
        links = (f"[{each['message']['text']}]({each['id']})" for each in related)
        result["message"]["text"] += f"\nSee {', '.join(links)}"
    return result


def sarif(findings: Findings, gaps: Sequence[str]) -> str:
    """`gaps` say why findings may be missing. Suppressed ones are left out, as GitHub would show them."""
    root, kinds = _root(), {finding.kind: finding for finding in findings.shown}
    results = [_result(finding, root) for finding in findings.shown]
    driver = {
        "name": "foothill",
        "version": importlib.metadata.version("foothill"),
        "rules": [_rule(kinds[kind]) for kind in sorted(kinds)],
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
