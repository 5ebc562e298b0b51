"""`msmodeling optix`."""

import csv
import json
import runpy
import shlex
import sys
from pathlib import Path

import pytest

from serving.common import QWEN
from support import ROOT

main = runpy.run_path(str(ROOT / "python/compat/cli/optix.py"))["main"]  # here `cli` is a folder of tests
CONFIG = f"""
ttft_slo = 2
tpot_slo = 0.1
[vllm.command]
port = "port"
model = "{QWEN}"
served_model_name = "model_name"
others = "-tp 4"
[vllm_benchmark.command]
others = "--num-prompts 16 --random-input-len 64 --random-output-len 8"
[[vllm.target_field]]
name = "MAX_NUM_SEQS"
min = 1
max = 500
dtype = "int"
value = 1
[[mindie.target_field]]
name = "max_batch_size"
config_position = "BackendConfig.ScheduleConfig.maxBatchSize"
dtype = "enum"
dtype_param = [60, 80]
"""


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    for name in ("home", "work"):
        (tmp_path / name).mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("MIES_INSTALL_PATH", str(tmp_path))
    monkeypatch.chdir(tmp_path / "work")
    Path("config.toml").write_text(CONFIG)


@pytest.fixture
def optix(capsys):
    """Gives the rows of the table that the output names, and both streams."""

    def call(*words, trials=2):
        main(["--trials", str(trials), *words])
        out, err = capsys.readouterr()
        path = out.partition("The trials are in ")[2].splitlines()[0]
        return list(csv.DictReader(Path(path).read_text().splitlines())), out, err

    return call


def files():
    return sorted(str(path) for path in Path().rglob("*") if path.is_file())


def test_it_simulates_vllm_and_leaves_only_its_table(optix):
    rows, out, err = optix()
    assert {(row["num_prompts"], row["real_evaluation"]) for row in rows} == {("16", "False")}
    assert rows[0]["MAX_NUM_SEQS"] == "1" and len(rows) == 2
    assert len(files()) == 2 and files()[1].startswith("result/store/data_storage_")
    assert "vllm serve" in out and "--port" not in out and "model_name" not in out and "Warning" not in out
    assert "No server was started" in err and "taken to be Ascend910B3" in err


def test_mindie_without_its_config_gets_a_model_and_enough_cards(optix):
    rows, out, err = optix("-e", "mindie")
    assert {row["max_batch_size"] for row in rows} == {"60", "80"} and "on 2 x" in out
    assert "tp is 2, the least that fits" in err and "names no model" in err


def test_a_file_of_placeholders_needs_only_a_model(optix, capsys):
    Path("config.toml").write_text(
        '[vllm.command]\nmodel = "model_path"\n[ais_bench.command]\ndatasets = "datasets"\nnum_prompts = 4'
    )
    with pytest.raises(SystemExit):
        main([])
    assert "[vllm.command] model is missing or a placeholder" in capsys.readouterr().err
    (row,), out, err = optix(QWEN, "--cards", "2", trials=1)
    assert row["num_prompts"] == "4" and f"vllm serve {QWEN}" in out and "--input-len 1024" in err
    assert "only the load is searched" in optix("--model", QWEN)[2]


def test_later_files_replace_the_keys_of_earlier_ones(optix, monkeypatch):
    Path("config.toml").rename("../home/config.toml")
    Path("config.toml").write_text('title = "of another program"')
    Path("a.toml").write_text('ttft_slo = 3\ntpot_slo = 0.3\n[data_storage]\nstore_dir = "kept/here"')
    Path("b.toml").write_text("tpot_slo = 0.4")
    monkeypatch.setenv("MODEL_EVAL_STATE_CONFIG_PATH", "a.toml")
    monkeypatch.setenv("model_eval_state_iters", "3")
    _, out, err = optix("-c", "b.toml")
    assert "TTFT 3,000 ms, TPOT 400 ms" in out and "in kept/here/data_storage_" in out
    assert "model_eval_state_iters is not read" in err and not Path("result").exists()


def test_a_breakpoint_starts_from_the_fittest_stored_trial(optix):
    assert len(optix("-lb")[0]) == 2
    header = "generate_speed,MAX_NUM_SEQS,fitness,real_evaluation\n"
    Path("result/store/data_storage_1.csv").write_text(header + "1,77,9e99,True\n,78,inf,True\n9,333,1e-9,True\n")
    assert optix("--load-breakpoint", trials=4)[0][1]["MAX_NUM_SEQS"] == "333"
    assert "333" not in {row["MAX_NUM_SEQS"] for row in optix(trials=4)[0]}
    assert len(list(Path("result/store").iterdir())) == 4


def test_a_backup_has_every_trial(optix):
    Path("config.toml").write_text('output = "out"' + CONFIG)
    rows, *_ = optix("--backup")
    (backup,) = Path("out/bak").iterdir()
    trials = json.loads(backup.read_text())["trials"]
    assert [str(each["settings"]["max_num_seqs"]) for each in trials] == [row["MAX_NUM_SEQS"] for row in rows]


def test_a_real_trial_that_fails_is_stored_as_one(capsys):
    server = f"{shlex.quote(sys.executable)} -S -c pass {{port}}"
    with pytest.raises(SystemExit) as ending:
        main(["--trials", "1", "--verify", "1", "--server-command", server])
    assert ending.value.code == 1 and "every real trial failed" in capsys.readouterr().err
    simulated, real = csv.DictReader(next(Path("result/store").glob("*.csv")).read_text().splitlines())
    assert (real["real_evaluation"], real["fitness"], real["MAX_NUM_SEQS"]) == ("True", "inf", "1")
    assert "before it was ready" in real["error"] and not simulated["error"]


@pytest.mark.parametrize(
    ("words", "start", "problem"),
    [
        (["-e", "sglang"], "", "invalid choice"),
        (["--particles"], "", "unrecognized"),
        (["-c", "absent.toml"], "", "absent.toml: No such file"),
        (["--device", "H100"], "", "unknown device"),
        ([], "iters = 0", "config.toml: iters"),
        ([], 'output = "config.toml"', "is not a folder"),
    ],
)
def test_every_failure_exits_1_and_leaves_nothing(capsys, words, start, problem):
    Path("config.toml").write_text(start + CONFIG)
    with pytest.raises(SystemExit) as ending:
        main(words)
    assert ending.value.code == 1 and problem in capsys.readouterr().err
    assert [path.name for path in Path().iterdir()] == ["config.toml"]
