"""`foothill tune`: the answer, and that it does not depend on where or in how many goes it was found."""

import contextlib
import itertools
import json
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
import time
from pathlib import Path

import optuna
import pytest

from foothill._serving.simulation import simulate
from foothill._tuning import goal
from foothill._tuning.tuning import tune
from mutation import survives
from serving.common import DEEPSEEK, QWEN, document, refusal
from support import FOOTHILL, environment, execute
from tuning import ray_nodes

LOAD = {"input_len": 600, "output_len": 24, "requests": 120}
GOAL = {"cards": 8, "ttft_ms": 900, "tpot_ms": 70, **LOAD}


def flags(**options):
    return [word for name, value in options.items() for word in (f"--{name.replace('_', '-')}", str(value))]


def meets(found, bounds=GOAL):
    return found["mean_ttft_ms"] <= bounds["ttft_ms"] and found["mean_tpot_ms"] <= bounds["tpot_ms"]


def answer(found):
    return {key: value for key, value in found.items() if key != "resumed_trials"}


@pytest.fixture(scope="module")
def tuned():
    return tune(QWEN, **GOAL, trials=40, jobs=1)


def test_it_comes_close_to_the_best_of_every_setting_at_every_load():
    load = LOAD | {"requests": 48, "graph_mode": "full_decode_only"}
    space = {"tp": [2, 4, 8], "max_num_seqs": [4, 8, 32], "max_num_batched_tokens": [256, 512, 1024, 4096]}
    every = (
        simulate(
            QWEN, **load, tp=tp, replicas=8 // tp, max_num_seqs=seqs, max_num_batched_tokens=tokens, concurrency=clients
        )
        for tp, seqs, tokens, clients in itertools.product(*space.values(), range(8, 33, 2))
    )
    optimum = max(found["output_throughput"] for found in every if meets(found))
    found = tune(QWEN, **GOAL | load, vary=space, split=False, trials=20)
    assert len(found["trials"]) == 20
    assert found["best"]["output_throughput"] >= 0.98 * optimum


def test_the_printed_command_gives_the_promised_figures():
    found = tune(QWEN, **GOAL, tp=2, split=False, trials=5)
    again = simulate(serve_command=found["command"], **found["best"]["load"])
    assert meets(again) and again["cards"] == 8
    assert again["output_throughput"] == pytest.approx(found["best"]["output_throughput"], rel=1e-3)


def test_the_printed_config_gives_the_promised_figures():
    found = tune(QWEN, **GOAL, engine="mindie", trials=8)
    Path("config.json").write_text(json.dumps(found["mindie_config"]))
    again = simulate(mindie_config="config.json", **found["best"]["load"])
    assert meets(again) and again["output_throughput"] == found["best"]["output_throughput"]


def test_the_frontier_and_the_reason(tuned):
    best, frontier = tuned["best"], tuned["frontier"]
    assert best["output_throughput"] == max(
        each["output_throughput"] for each in tuned["trials"] if each["meets_bounds"]
    )
    assert best["label"] in [point["label"] for point in frontier]
    for slower, faster in itertools.pairwise(frontier):
        assert slower["tpot_ms"] < faster["tpot_ms"] and slower["output_throughput"] < faster["output_throughput"]
    assert "concurrency" in tuned["limit"]["text"]
    assert any("prefill" in each["settings"] for each in tuned["trials"])
    assert all(each["cards"] <= 8 for each in tuned["trials"])


def test_the_nearest_miss(foothill):
    arguments = ["tune", QWEN, *flags(**GOAL | {"tpot_ms": 2}, trials=6)]
    found = document(foothill, *arguments)
    assert found["best"] is None and not found["nearest_miss"]["meets_bounds"]
    assert found["nearest_miss"]["tpot_ms"] == min(each["tpot_ms"] for each in found["trials"])
    assert "against a bound of 2" in found["limit"]["text"]
    assert "Nearest miss" in foothill(*arguments, "--html", "page.html").out


def test_a_rate_is_searched_up_to_the_bound():
    found = tune(QWEN, **GOAL, arrival="poisson", tp=4, split=False, trials=3)
    load = found["best"]["load"]
    assert not meets(simulate(serve_command=found["command"], **load | {"rate": 1.05 * load["rate"]}))


def test_a_long_trace_is_screened_on_a_part_and_answered_on_the_whole(monkeypatch):
    monkeypatch.setattr(goal, "_ABRIDGED_TOKENS", 1)
    rows = (
        {"timestamp": 100 * at, "input_length": 600, "output_length": 4, "hash_ids": [at // 2]} for at in range(900)
    )
    Path("trace").write_text("\n".join(map(json.dumps, rows)))
    found = tune(QWEN, cards=8, ttft_ms=400, workload="trace", split=False, trials=8)
    assert [{each["load"]["requests"] for each in found[key]} for key in ("screened", "trials")] == [{400}, {900}]
    again = simulate(serve_command=found["command"], **found["best"]["load"])
    assert again["mean_ttft_ms"] == pytest.approx(found["best"]["ttft_ms"], rel=0.01)


def test_how_few_cards():
    options = GOAL | {"rate": 25, "trials": 12, "split": False}
    fewest = tune(QWEN, **options | {"cards": None})["fewest_cards"]
    assert 2 < fewest < 32
    assert tune(QWEN, **options | {"cards": fewest})["best"]
    assert not tune(QWEN, **options | {"cards": fewest - 1})["best"]


def test_a_split_is_two_commands_and_experts_are_spread():
    found = tune(
        DEEPSEEK, **LOAD, device="A3", quant="w8a8", cards=32, concurrency=16, ep=16, prefill_replicas=1, trials=4
    )
    commands = [line for line in found["command"].splitlines() if not line.startswith("#")]
    assert ["kv_producer" in each for each in commands] == [True, False]
    assert "--enable-expert-parallel" in commands[1] and found["best"]["cards"] == 32
    again = simulate(serve_command=found["command"], device="A3", **found["best"]["load"])
    assert again["output_throughput"] == found["best"]["output_throughput"]


def kept_trials():
    with (
        contextlib.suppress(sqlite3.Error),
        contextlib.closing(sqlite3.connect("file:foothill-tune.db?mode=ro", uri=True)) as study,
    ):
        return study.execute("select count(*) from trials").fetchone()[0]
    return 0


def test_killed_midway_it_resumes_with_no_trial_lost(foothill, tuned):
    arguments = ["tune", QWEN, *flags(**GOAL, trials=40)]
    with subprocess.Popen([*FOOTHILL, *arguments], stdout=subprocess.DEVNULL) as child:
        while (seen := kept_trials()) < 15 and child.poll() is None:
            time.sleep(0.01)
        child.kill()
    assert child.returncode == -signal.SIGKILL
    found = document(foothill, *arguments)
    assert seen <= found["resumed_trials"] < 40 == kept_trials()
    assert answer(found) == answer(json.loads(json.dumps(tuned)))


def test_another_question_does_not_reuse_the_trials():
    counts = [
        tune(QWEN, **GOAL | more, trials=2, study="a b?.db")["resumed_trials"] for more in ({}, {"tpot_ms": 60}, {})
    ]
    assert counts == [0, 0, 2] and Path("a b?.db").exists()


def test_a_study_that_is_newer_or_no_study_is_refused_and_kept(foothill):
    arguments = ["tune", QWEN, *flags(**GOAL, trials=1)]
    document(foothill, *arguments)
    optuna.load_study(study_name=None, storage="sqlite:///foothill-tune.db").set_user_attr("format", 2)
    assert "format 2 is from a newer" in refusal(foothill, *arguments, "--seed", 1)
    with contextlib.closing(sqlite3.connect("other.db")) as other:
        other.execute("create table letters (text)")
    before = Path("other.db").read_bytes()
    assert "something else" in refusal(foothill, *arguments, "--study", "other.db")
    assert Path("other.db").read_bytes() == before
    Path("notes").write_text("not a database, and long enough to show it")
    assert "--study notes" in refusal(foothill, *arguments, "--study", "notes")
    assert Path("notes").read_text().startswith("not a database")


def test_a_damaged_study_is_used_or_refused():
    def resume():
        tune(QWEN, cards=4, input_len=9, output_len=2, requests=2, trials=1, study="study.db")

    resume()
    survives(Path("study.db"), resume, 40)


def test_two_ray_nodes_give_the_same_answer(tuned):
    shutil.copytree(QWEN, "qwen3-32b")  # which the nodes, in another folder, cannot see
    start = [sys.executable, ray_nodes.__file__]
    with subprocess.Popen(
        start, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, cwd="/", env=environment()
    ) as nodes:
        address = nodes.stdout.readline().strip()
        assert address.startswith("127.0.0.1:")
        done = execute(
            [*FOOTHILL, "tune", "qwen3-32b", *flags(**GOAL, trials=40, ray=address, json="-")], **ray_nodes.ENVIRONMENT
        )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == json.loads(json.dumps(tuned).replace(QWEN, "qwen3-32b"))


def test_a_cluster_that_does_not_answer_is_refused_at_once(foothill):
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unlistening.getsockname()[1]}"
        assert f"--ray {address}" in refusal(foothill, "tune", QWEN, *flags(**GOAL, ray=address))


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"cards": 1}, "does not fit"),
        ({"cards": 0}, "--cards 0"),
        ({"tp": 16}, "no layout of 8 cards"),
        ({"tpot_ms": -1}, "tpot_ms"),
        ({"statistic": "best"}, "statistic"),
        ({"vary": "speed=1,2"}, "--vary speed"),
        ({"vary": "max_num_seqs=8,many"}, "--vary max_num_seqs"),
        ({"max_model_len": 100}, "against a limit of 100; see --max-model-len"),
        ({"server_command": "server {port}"}, "need --verify"),
        ({"csv": "absent/trials.csv"}, "--csv"),
        ({"csv": "x", "study": "x"}, "also --study"),
    ],
)
def test_bad_input_is_named(foothill, changes, words):
    assert words in refusal(foothill, "tune", QWEN, *flags(**GOAL | {"trials": 2} | changes))
