import json

import pytest

from foothill._diff.changes import diff
from foothill._io.errors import InputError
from mutation import survives
from support import ROOT

BASE = {"format": 1, "predicted_seconds": 0.3, "peak_memory_bytes": 1000, "launches": 10}


def save(path, **changes):
    path.write_text(json.dumps(BASE | changes))
    return path


def test_the_same_program_gives_the_same_files(racy_again):
    assert len(racy_again) == 2
    assert all(path.read_bytes() == earlier for path, earlier in racy_again.items())


def test_only_what_changed_is_listed_though_every_line_moved(foothill, racy, long):
    done = foothill("diff", racy / "report.json", long / "report.json", "--json", "-")
    report = json.loads(done.out)
    rows = {breakdown["name"]: [row["name"] for row in breakdown["rows"]] for breakdown in report["breakdowns"]}
    assert (done.status, rows["ops"]) == (0, ["aten::zero_"])
    assert [name.rpartition("  ")[2] for name in rows["lines"]] == ["row.zero_()"]
    assert (len(report["gone_findings"]), report["new_findings"]) == (1, [])
    assert report["notes"] == [f"{racy / 'report.json'}: the program has a race"]
    assert "row.zero_()" in done.err


@pytest.mark.parametrize(
    ("changes", "limit", "failures"),
    [
        ({}, "0", []),
        ({"predicted_seconds": 0.33}, "10", []),
        ({"predicted_seconds": 0.331}, "10%", ["predicted time"]),
        ({"predicted_seconds": 0.1, "peak_memory_bytes": 1101}, "10", ["peak memory"]),
        ({"predicted_seconds": 0.1, "peak_memory_bytes": 1, "launches": 99}, "0", []),
        ({"predicted_seconds": 0.1, "exit_status": 1}, "10", ["the program failed with exit status 1"]),
        ({"predicted_seconds": 0, "launches": 0}, "10", ["nothing ran on the npu device"]),
    ],
)
def test_gate(foothill, tmp_path, changes, limit, failures):
    files = save(tmp_path / "a.json"), save(tmp_path / "b.json", **changes)
    done = foothill("diff", *files, "--fail-above", limit, "--json", "out.json")
    assert (done.status, json.loads((tmp_path / "out.json").read_text())["failures"]) == (3 * bool(failures), failures)
    assert all(failure in done.out.splitlines()[-1] for failure in failures)
    assert foothill("diff", *files).status == 0


PLACE = {"file": "a.py", "line": 1}
SERVED = {"format": 1, "output_throughput": 100, "mean_ttft_ms": 5, "mean_tpot_ms": None, "completed": 9}


@pytest.mark.parametrize(
    ("report", "words"),
    [
        (BASE | {"exit_status": 1}, "failed"),
        (BASE | {"races": [{"kind": "read-after-write", "first": PLACE, "second": PLACE}]}, "race"),
        (BASE | {"complete": False}, "not checked"),
        (BASE | {"processes": [{"times_cut_short": True}]}, "cut short"),
        (SERVED | {"warnings": [{"name": "will_not_start"}]}, "will not start"),
        (SERVED | {"completed": 0}, "no request"),
    ],
)
def test_what_is_broken_fails_though_the_baseline_was_too(report, words):
    (failure,) = diff(report, report, fail_above=5)["failures"]
    assert words in failure


def test_growth_from_nothing_fails_any_limit():
    report = diff(BASE | {"peak_memory_bytes": 0}, BASE, fail_above=1e9)
    assert (report["failures"], report["figures"][1]["change_percent"]) == (["peak memory"], None)


def test_loading_does_not_hide_a_slower_step():
    before, after = (BASE | {"steps": {"steady": {"predicted_seconds": step}}} for step in (0.001, 0.002))
    assert diff(before, after, fail_above=50)["failures"] == ["predicted step"]


def test_a_report_without_ranges_is_noted_as_of_another_cost_model():
    report = diff(BASE, BASE | {"predicted_range_seconds": [0.2, 0.5]}, fail_above=1)
    assert report["passed"] and "differ in cost model" in report["notes"][0]


def test_less_throughput_is_worse():
    slower = SERVED | {"output_throughput": 80}
    assert diff(SERVED, slower, fail_above=10)["failures"] == ["predicted output"]
    assert diff(slower, SERVED, fail_above=10)["passed"]


def test_estimates(foothill):
    for name, device in (("a", "910B3"), ("b", "910B4")):
        foothill("estimate", ROOT / "examples/models/qwen3-32b", "--tp", 2, "--device", device, "--json", name)
    report = diff("a", "b", fail_above=10)
    assert {"predicted decode step", "the model does not fit"} <= set(report["failures"])
    assert report["notes"][-1] == 'the reports differ in device: "Ascend910B3", then "Ascend910B4"'
    with pytest.raises(InputError, match="`run`, but b is one of `estimate`"):
        diff(BASE, "b")


@pytest.mark.parametrize(
    ("text", "options", "named"),
    [
        (None, [], "b.json: No such file"),
        ('{"format": 1,\n"launches": ', [], "b.json: line 2"),
        ("[]", [], "b.json: not a report"),
        ('{"format": 1, "devices": []}', [], "b.json: not what --json writes"),
        (json.dumps(BASE | {"format": 2}), [], "b.json: format 2 is from a newer foothill"),
        (json.dumps(BASE | {"predicted_seconds": float("nan")}), [], "b.json: predicted_seconds"),
        (json.dumps(BASE | {"ops": [{"name": "mm"}]}), [], "b.json: ops.1.predicted_seconds"),
        (json.dumps(BASE), ["--fail-above", "nan"], "--fail-above nan"),
        (json.dumps(BASE), ["--fail-above", "-1"], "--fail-above -1"),
        (json.dumps(BASE), ["--json", "a.json"], "also an input"),
    ],
)
def test_bad_input_is_one_line(foothill, tmp_path, text, options, named):
    save(tmp_path / "a.json")
    if text is not None:
        (tmp_path / "b.json").write_text(text)
    done = foothill("diff", "a.json", "b.json", *options)
    assert (done.status, done.out, done.err.count("\n")) == (2, "", 1) and named in done.err


def test_size_limit(tmp_path):
    with (tmp_path / "large.json").open("wb") as file:
        file.truncate(1 << 32)
    with pytest.raises(InputError, match="at most 64 MiB"):
        diff(BASE, tmp_path / "large.json")


@pytest.mark.parametrize("order", [1, -1])
def test_mutated_reports_give_clear_errors_only(foothill, racy, tmp_path, order):
    (path := tmp_path / "b.json").write_bytes((racy / "report.json").read_bytes())

    def read():
        done = foothill("diff", *[racy / "report.json", path][::order], "--fail-above", 1)
        assert done.err.count("\n") == ("b.json" in done.err) == (done.status == 2)
        if done.status == 2:
            raise InputError(done.err)

    survives(path, read, 100)
