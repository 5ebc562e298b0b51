"""The probe's round trip, with the virtual NPU as the device."""

import copy
import fnmatch
import json
import sys

import pytest

from foothill import InputError, _core, calibrate, compare, probe
from foothill._calibration import store
from foothill._probe import rules
from mutation import survives
from support import MARKUP, execute


@pytest.fixture(scope="module")
def probed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("probe")
    script = probe(str(folder / "script.py"))["out"]
    done = execute([sys.executable, script, "--ranks", 2], cwd=folder, FOOTHILL_DEVICE="910B4")
    assert done.returncode == 0 and "no measurement" in done.stdout, done.stderr
    return json.loads((folder / "probe.json").read_text())


@pytest.fixture
def result(probed):
    return copy.deepcopy(probed)


@pytest.fixture
def known_outcomes(probed, monkeypatch):
    """Saves trying the rules again."""
    own = {(each["rule"], each["trial"]): each["outcome"] for each in probed["rules"]}
    monkeypatch.setattr(rules, "own_outcomes", lambda *_: own)


def saved(folder, result):
    (path := folder / "probe.json").write_text(json.dumps(result))
    return path


def test_every_rule_is_tried_or_left_out_for_a_reason(result):
    assert result["problems"] == []
    names = " ".join([*(each["rule"] for each in result["rules"]), *result["left_out"].values()]).split()
    known = [rule.id for rule in _core.rules()]
    assert [rule for rule in known if not any(fnmatch.fnmatch(rule, name) for name in names)] == []
    assert {name for name in names if not fnmatch.filter(known, name)} == {"autocast", "allocator"}


def test_no_trial_raises_by_a_slip_of_its_own(result):
    errors = {
        each["rule"]: each["error"] for each in result["rules"] if each.get("error") not in (None, "RuntimeError")
    }
    assert errors == {
        "cuda-only": "AttributeError",
        "module-device": "TypeError",
        "fused-step-with-scaler": "TypeError",
        "cuda-scaler-state": "KeyError",
    }


def test_foothill_agrees_with_itself_and_says_that_this_shows_nothing(result, tmp_path, foothill):
    done = foothill("compare", saved(tmp_path, result), "--json", "report.json")
    report = json.loads((tmp_path / "report.json").read_text())
    assert report["probes"][0]["differences"] == [] and report["probes"][0]["trials"] == len(result["rules"])
    assert "no measurement" in done.out + done.err and "Ascend910B4" in done.out
    assert len(report["rows"]) == len(result["kernels"])
    assert report["summary"]["median_error"] < 0.01
    for row in report["rows"]:  # a row does not say all that was in L2
        assert row["predicted"]["duration_us"] == pytest.approx(row["measured"]["duration_us"], rel=0.25), row


def test_it_is_no_calibration(result, tmp_path):
    with pytest.raises(InputError, match="no measurement"):
        calibrate([str(saved(tmp_path, result))], out=str(tmp_path / "calibration"))
    assert not (tmp_path / "calibration").exists()


def test_a_rule_that_differs_is_listed(result, tmp_path, foothill, known_outcomes):
    next(each for each in result["rules"] if each["rule"] == "hccl-bitwise")["outcome"] = MARKUP
    result["rules"].append({"rule": "later", "trial": "of another release", "outcome": "runs"})
    done = foothill("compare", saved(tmp_path, result), "--html", "page.html")
    assert ["hccl-bitwise", "BAND", *MARKUP.split(), "raises"] in [line.split() for line in done.out.splitlines()]
    assert "Not compared: 1 trial" in done.out
    page = (tmp_path / "page.html").read_text()
    assert "hccl-bitwise" in page and MARKUP not in page


def test_a_slower_device_is_learnt(result, tmp_path, known_outcomes):
    result |= {"is_measurement": True, "host": {"host_dispatch_seconds": 5e-5, "host_bytes_per_second": 1e10}}
    for kernel in result["kernels"]:
        kernel["duration_us"] *= 2
    path, out = str(saved(tmp_path, result)), str(tmp_path / "calibration")
    calibrate([path], out=out)
    for row in compare([path], calibration=out)["rows"]:
        assert row["predicted"]["duration_us"] == pytest.approx(row["measured"]["duration_us"], rel=0.01), row
    chip = store.cost_model(None, out).chip
    assert (chip.name, chip.host_dispatch_seconds, chip.host_bytes_per_second) == ("Ascend910B4", 5e-5, 1e10)


def test_a_damaged_result_gives_a_report_or_a_clear_error(result, tmp_path, known_outcomes):
    path = saved(tmp_path, result | {"rules": result["rules"][:2], "kernels": result["kernels"][::50]})
    survives(path, lambda: compare([str(path)]))
