"""SARIF, as GitHub reads it."""

import json

from foothill import _core
from foothill._report.finding import Finding, Place
from foothill._report.findings import Findings
from foothill._report.sarif import sarif


def finding(kind, effect, file):
    write, read = (
        Place(role, {"file": str(file), "line": 3, "source": ""}, role, "x[0]") for role in ("write", "read")
    )
    return Finding(kind, effect, [write, read], read)


def run_of(shown, suppressed=()):
    return json.loads(sarif(Findings(shown, list(suppressed)), []))["runs"][0]


def test_every_rule_has_its_texts():
    rules = run_of([finding(rule.id, rule.effect, "a.py") for rule in _core.rules()])["tool"]["driver"]["rules"]
    assert len(rules) == len(_core.rules())
    for rule in rules:
        assert all(0 < len(rule[key]["text"]) <= 1024 for key in ("shortDescription", "fullDescription", "help"))


def test_paths_start_at_the_repository_and_what_is_suppressed_is_left_out(tmp_path, monkeypatch):
    (tmp_path / ".git").mkdir()
    (tmp_path / "tests").mkdir()
    monkeypatch.chdir(tmp_path / "tests")
    run = run_of([finding("read-after-write", "race", "../src/a b.py")], [finding("memory-reuse", "race", "c.py")])
    (result,), (rule,) = run["results"], run["tool"]["driver"]["rules"]
    (related,) = result["relatedLocations"]
    assert rule["id"] == result["ruleId"] == "read-after-write"
    for location in (*result["locations"], related):
        assert location["physicalLocation"]["artifactLocation"]["uri"] == "src/a%20b.py"
    assert result["message"]["text"].endswith(rf"[write x\[0\]]({related['id']})")
