"""What `foothill setup vllm` and `tune --vllm` refuse. tests/stacks runs the environment itself."""

import json
import sys

import pytest

from serving.common import QWEN

pytestmark = pytest.mark.skipif(sys.version_info[:2] not in ((3, 11), (3, 12)), reason="vllm-ascend has no wheel")
TUNE = "tune", QWEN, "--cards", 2, "--input-len", 8, "--output-len", 8


def test_it_leaves_a_folder_of_the_users_alone(foothill, tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/notes").write_text("kept")
    for folder, words in (("mine", "not empty"), ("mine/notes", "mine/notes"), (None, "needs a folder")):
        done = foothill("setup", "vllm", *filter(None, [folder]))
        assert done.status == 2 and words in done.err
    assert [(each.name, each.read_text()) for each in (tmp_path / "mine").iterdir()] == [("notes", "kept")]


def test_a_failed_step_is_shown_and_leaves_nothing_outside_and_no_engine(foothill, tmp_path, monkeypatch):
    for name in ("HOME", "TMPDIR", "PIP_TARGET"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    done = foothill("setup", "vllm", "an engine")
    assert done.status == 2 and "2 of 4" in done.err and "vllm==0.35.0" in done.err and "setup.log" in done.err
    assert [each.name for each in tmp_path.iterdir()] == ["an engine"]
    refused = foothill(*TUNE, "--verify", 1, "--vllm", "an engine")
    assert refused.status == 2 and "foothill setup vllm" in refused.err


def test_predicted_figures_are_never_taken_for_measurements(foothill, tmp_path):
    from foothill._clock import vllm_labels

    assert "measures nothing" in foothill(*TUNE, "--verify", 1, "--vllm", "x", "--save-calibration", "y").err
    totals = {"completed": 2, "total_input_tokens": 20, "total_output_tokens": 20, "mean_tpot_ms": 30}
    (tmp_path / "run.json").write_text(json.dumps({**totals, "request_rate": 1, "clock": "predicted"}))
    table = "===== Serving Benchmark Result =====\nSuccessful requests: 2\nTotal input tokens: 20\nMean TPOT (ms): 30\n"
    (tmp_path / "run.log").write_text(f"{table}=====\n{vllm_labels.PRINTED}\n")
    for name in ("run.json", "run.log"):
        done = foothill("calibrate", name, "--model", QWEN, "--tp", 2, "--out", "fit")
        assert done.status == 2 and "no measurements" in done.err
