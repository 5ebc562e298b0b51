"""A calibration keeps what it had, and takes each measurement once."""

import json

import pytest

from calibration.test_kernel_calibration import HEADER, ROWS, matmul, profile
from foothill import InputError, calibrate, compare, simulate
from serving.common import QWEN
from serving.test_measured import real_run

SERVER = {"device": "910B3", "graph_mode": "piecewise"}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.glob("*.json")}


def saved_runs(folder, *loads):
    paths = [folder / f"{concurrency}-{length}.json" for concurrency, length in loads]
    for path, load in zip(paths, loads, strict=True):
        path.write_text(json.dumps(real_run(*load)))
    return paths


def test_profiles_add_up_as_if_given_together(tmp_path):
    files = profile(tmp_path, name="one.csv"), profile(tmp_path, [matmul(4096, 7000)], name="two.csv")
    calibrate(files, out=tmp_path / "together", device="910B2")
    for path in files:
        calibrate(path, out=tmp_path / "in turn", device="910B2")
    together, in_turn = (compare(files, calibration=tmp_path / name)["rows"] for name in ("together", "in turn"))
    assert together == in_turn
    assert {row["predicted"]["source"] for row in in_turn if row["predicted"]} == {"measured"}


def test_a_failure_changes_nothing(tmp_path):
    calibrate(profile(tmp_path), out=tmp_path / "cal", device="910B3")
    before = contents(tmp_path / "cal")
    (tmp_path / "runs.csv").write_text("model,input_len,output_len,concurrency,tpot_mean_ms\nnone,9,9,1,30\n")
    with pytest.raises(InputError):
        calibrate([profile(tmp_path, [matmul(8, 99)]), tmp_path / "runs.csv"], out=tmp_path / "cal")
    assert contents(tmp_path / "cal") == before


def test_runs_add_up_and_a_later_profile_is_not_counted_twice(tmp_path):
    runs, out = saved_runs(tmp_path, (1, 300), (8, 2000), (24, 600)), tmp_path / "cal"
    for path in runs:
        calibrate(path, out=out, **SERVER)
    slow = [matmul(rows, 2500, 5120, columns) for rows in (1024, 2048) for columns in (2560, 12800)]
    calibrate(profile(tmp_path, slow), out=out, device="910B3")
    assert compare(runs, calibration=out, **SERVER)["summary"]["tpot"]["p90_error"] < 0.1


def test_one_run_earns_no_narrower_error(tmp_path):
    calibrate(saved_runs(tmp_path, (4, 300)), out=tmp_path / "cal", **SERVER)
    plain, fitted = (
        simulate(QWEN, tp=4, input_len=9, output_len=9, calibration=folder, **SERVER)["error_band"]
        for folder in (None, tmp_path / "cal")
    )
    assert fitted["tpot"] >= plain["tpot"] > 0.2


def test_a_prediction_is_no_measurement(tmp_path):
    (tmp_path / "own.json").write_text(json.dumps(simulate(QWEN, tp=4, input_len=9, output_len=9, concurrency=4)))
    with pytest.raises(InputError, match="predict"):
        calibrate(tmp_path / "own.json", out=tmp_path / "cal", model=QWEN)
    assert not contents(tmp_path / "cal")


def test_each_file_of_a_folder_is_used_or_named(tmp_path):
    top, elsewhere = tmp_path / "top", tmp_path / "elsewhere"
    for folder in (top / "a", top / "b", elsewhere):
        folder.mkdir(parents=True)
    profile(top / "a", [matmul(1, 50)])
    profile(top / "b", [matmul(2, 60)], name="op_summary_1.csv")
    profile(elsewhere, [matmul(3, 70)])
    (top / "linked").symlink_to(elsewhere)
    (top / "loop").symlink_to(top)
    (top / "notes.txt").write_text("nothing\n")
    found = compare(top)
    assert len(found["rows"]) == 3
    assert list(found["left_out"].values()) == [[str(top / "notes.txt")]]


def test_a_kernel_without_a_type_is_not_priced_as_another(tmp_path):
    untyped = [["model/fc1", "", *ROWS[0][2:]]]
    assert compare(profile(tmp_path, untyped))["summary"]["skipped"] == {"no kernel type": 1}
    with pytest.raises(InputError, match="Type"):
        compare(profile(tmp_path, untyped, ["Name", "Other", *HEADER[2:]]))
