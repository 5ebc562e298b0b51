"""`foothill tune --verify`, against llama.cpp's server on loopback."""

import json
import shlex
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

import numpy as np
import psutil
import pytest

from foothill._serving.workload import Trace
from foothill._tuning.client import prompt_ids
from foothill._tuning.rig import Rig
from serving.common import QWEN, document, refusal
from support import FOOTHILL, ROOT, execute, write
from tuning import tiny_model

TUNE = [
    "tune",
    QWEN,
    "--cards",
    4,
    "--tp",
    4,
    "--input-len",
    24,
    "--output-len",
    12,
    "--concurrency",
    4,
    "--requests",
    12,
]
TUNE += ["--vary", "max_num_seqs=1,4", "--max-num-batched-tokens", 512, "--tpot-ms", 500]
PYTHON = shlex.quote(sys.executable)


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    """A command that starts the server."""
    found = execute([ROOT / "tools/llama-server-path"])
    if found.returncode == 3:
        pytest.skip(found.stderr.strip())
    assert found.returncode == 0, found.stderr
    model = tmp_path_factory.mktemp("llama") / "tiny.gguf"
    tiny_model.write(model)
    start = shlex.join(
        [found.stdout.strip(), "--model", str(model), "--offline", "--threads", "1", "--ctx-size", "4096"]
    )
    return start + " --host {host} --port {port} --parallel {max_num_seqs}"


def has_ended(pid):
    try:
        psutil.Process(pid).wait(5)
    except psutil.NoSuchProcess:
        pass
    except psutil.TimeoutExpired:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    return True


def test_the_best_are_measured_and_the_simulator_learns_from_them(foothill, llama):
    found = document(
        foothill, *TUNE, "--verify", 2, "--server-command", llama, "--save-calibration", "fit", "--html", "page.html"
    )
    checks = found["verification"]
    assert sorted(check["command"][-1] for check in checks) == ["1", "4"]
    for check in checks:
        measured = check["measured"]
        assert (check["error"], measured["completed"], measured["meets_bounds"]) == (None, 12, True)
        assert (measured["total_input_tokens"], measured["total_output_tokens"]) == (12 * 24, 12 * 12)
    assert checks[0]["measured"]["output_throughput"] >= checks[1]["measured"]["output_throughput"]

    def miss(kind):
        return sum(
            abs(np.log(check[kind]["output_throughput"] / check["measured"]["output_throughput"])) for check in checks
        )

    assert miss("recalibrated") < miss("predicted")
    assert found["best"]["output_throughput"] == max(check["recalibrated"]["output_throughput"] for check in checks)
    again = document(foothill, "simulate", "--serve-command", found["command"], *TUNE[6:14], "--calibration", "fit")
    assert again["output_throughput"] == found["best"]["output_throughput"]
    assert not psutil.Process().children()


def test_by_default_the_printed_command_is_run(foothill, llama, monkeypatch):
    start = llama.replace("{host}", '"${@: -3:1}"').replace("{port}", '"${@: -1}"').replace("{max_num_seqs}", "4")
    write(Path("bin/vllm"), f"#!/bin/bash\nexec {start}").chmod(0o755)
    monkeypatch.setenv("PATH", str(Path("bin").resolve()), prepend=":")
    (check,) = document(foothill, *TUNE, "--verify", 1)["verification"]
    assert check["command"][:5] == ["vllm", "serve", QWEN, "--tensor-parallel-size", "4"]
    assert check["measured"]["completed"] == 12


def test_real_trials_are_kept_through_an_interruption_and_after_it(foothill, monkeypatch):
    measured = {
        "completed": 12,
        "failed": 0,
        "total_input_tokens": 288,
        "total_output_tokens": 144,
        "output_throughput": 50,
    }
    record = {"command": [], "measured": measured, "error": None, "log_tail": None}
    measure = mock.Mock(side_effect=[record, KeyboardInterrupt, record, record, record])
    monkeypatch.setattr(Rig, "measure", measure)
    done = foothill(*TUNE, "--verify", 2)
    assert done.status == 130 and "same command" in done.err
    for kept in ([True, False], [True, True]):
        assert [check["from_study"] for check in document(foothill, *TUNE, "--verify", 2)["verification"]] == kept
        assert measure.call_count == 3


def test_a_server_that_fails_to_start(foothill, llama):
    # What the server's logging thread has yet to write is lost at its exit; a bad option is told directly.
    done = foothill(*TUNE, "--verify", 1, "--server-command", f"{llama} --absent", "--json", "out.json")
    (check,) = json.loads(Path("out.json").read_text())["verification"]
    assert (done.status, check["measured"]) == (3, None)
    assert "exited with status 1 before it was ready" in check["error"] and "--absent" in check["log_tail"]
    assert check["error"] in done.out


def test_a_server_that_dies_under_load_does_not_end_the_others(foothill, llama):
    write(
        Path("crash.py"),
        """
        import subprocess, sys
        server = subprocess.Popen(sys.argv[1:], stderr=subprocess.PIPE, text=True)
        started = 0
        for line in server.stderr:
            print(line, end="", flush=True)
            started += "processing task" in line
            if started == 3 and sys.argv[-1] == "4":
                server.kill()
        sys.exit(server.wait() and 9)
        """,
    )
    sound, dead = document(foothill, *TUNE, "--verify", 2, "--server-command", f"{PYTHON} crash.py {llama}")[
        "verification"
    ]
    assert (sound["settings"]["max_num_seqs"], sound["measured"]["completed"]) == (1, 12)
    assert (dead["measured"], dead["error"]) == (None, "the server exited with status 9 under load")
    assert "processing task" in dead["log_tail"]


@pytest.mark.parametrize("tool", ["vllm", "ais_bench"])
def test_the_users_benchmark_command(foothill, llama, tool):
    write(
        Path("benchmark.py"),
        """
        import http.client, json, pathlib, sys
        tool, port, folder, clients = sys.argv[1:]
        connection = http.client.HTTPConnection("127.0.0.1", int(port))
        connection.request("GET", "/health")
        assert connection.getresponse().status == 200 and clients == "4"
        if tool == "vllm":
            figures = {"mean_tpot_ms": 600, "output_throughput": 6}
            totals = {"completed": 12, "total_input_tokens": 288, "total_output_tokens": 144}
            pathlib.Path(folder, "r.json").write_text(json.dumps(totals | figures))
        else:
            stem = pathlib.Path(folder, "today/performances/model/set")
            stem.parent.mkdir(parents=True)
            rows = ["Performance Parameters,Average", "TPOT,600 ms", "InputTokens,24", "OutputTokens,12"]
            stem.with_suffix(".csv").write_text("\\n".join(rows))
            totals = {"Total Requests": 12, "Success Requests": 12, "Output Token Throughput": "6.0 token/s"}
            stem.with_suffix(".json").write_text(json.dumps({key: {"total": value} for key, value in totals.items()}))
        """,
    )
    benchmark = f"{PYTHON} benchmark.py {tool} {{port}} {{result_dir}} $CONCURRENCY"
    found = document(foothill, *TUNE, "--verify", 1, "--server-command", llama, "--benchmark-command", benchmark)
    measured = found["verification"][0]["measured"]
    assert (measured["tpot_ms"], measured["output_throughput"], measured["meets_bounds"]) == (600, 6, False)
    assert found["best"] is None  # now that the simulator knows how slow the server is


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_stops_its_own_group_and_nothing_else(number):
    write(
        Path("server.py"),
        """
        import os, signal, sys, time
        if sys.argv[1] != "bystander" and (worker := os.fork()):
            open("draft", "w").write(f"{os.getpid()} {worker}")
            os.rename("draft", "pids")
        else:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
        time.sleep(60)
        """,
    )
    command = [*FOOTHILL, *map(str, TUNE), "--verify", "1", "--server-command", f"{PYTHON} server.py {{port}}"]
    with subprocess.Popen([sys.executable, "server.py", "bystander"]) as bystander:
        # A shell starts background jobs with Ctrl-C ignored.
        tuner = subprocess.Popen(command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
        while not Path("pids").exists() and tuner.poll() is None:
            time.sleep(0.05)
        tuner.send_signal(number)
        status, was_spared = tuner.wait(20), bystander.poll() is None
        bystander.kill()
    # Python ends by the signal itself if Ctrl-C struck in an `exec`, as during an import. To a shell that is the same.
    assert was_spared and status in (128 + number, -signal.SIGINT if number == signal.SIGINT else None)
    assert all(has_ended(int(pid)) for pid in Path("pids").read_text().split())


def test_values_are_arguments_and_the_users_config_is_only_read(foothill):
    name = "a b; touch pwned $(touch pwned)"
    text = json.dumps({"BackendConfig": {"ModelDeployConfig": {"ModelConfig": [{"modelWeightPath": name}]}}})
    Path("config.json").write_text(text)
    write(
        Path("echo.py"),
        "import os, sys; print(sys.argv[1:3], os.environ['SEQS'], open(sys.argv[3]).read()); sys.exit(1)",
    )
    command = f"SEQS={{max_num_seqs}} {PYTHON} echo.py {{model}} --tp={{tp}} {{config}}"
    found = document(
        foothill, *TUNE, "--mindie-config", "config.json", "--verify", 1, "--server-command", command, status=3
    )
    log = found["verification"][0]["log_tail"]
    assert log.startswith(f"{[name, '--tp=4']} 4") and '"maxBatchSize": 4' in log
    assert Path("config.json").read_text() == text and not Path("pwned").exists()


def test_one_server_is_never_measured_for_a_split(foothill):
    load = [*TUNE[6:14], "--cards", 8, "--trials", 14, "--verify", 1, "--server-command", "false {arguments}"]
    unasked, asked = (document(foothill, "tune", QWEN, *load, *more, status=3) for more in ([], ["--prefill-tp", 4]))
    assert not any("prefill" in trial["settings"] for trial in unasked["trials"])
    assert "several servers" in asked["verification"][0]["error"]


def test_a_server_that_is_already_there_is_left_alone(foothill):
    with socket.create_server(("127.0.0.1", 0)) as other:
        url = f"http://127.0.0.1:{other.getsockname()[1]}"
        found = document(
            foothill, *TUNE, "--verify", 1, "--server-command", "touch started", "--server-url", url, status=3
        )
    assert "already listens" in found["verification"][0]["error"] and not Path("started").exists()


@pytest.mark.parametrize(
    ("command", "words"),
    [("sleep 60 {port}", "the time ran out after 0.2 s"), ("./absent {arguments}", "could not start ./absent")],
)
def test_a_server_that_never_answers(foothill, command, words):
    found = document(foothill, *TUNE, "--verify", 1, "--server-command", command, "--start-timeout", 0.2, status=3)
    assert words in found["verification"][0]["error"]


@pytest.mark.parametrize(
    ("command", "words"),
    [("server {prot}", "{prot} is not one of"), ("server {port} > log", "no shell"), ("server", "--server-url")],
)
def test_a_bad_command_is_refused_before_the_search(foothill, command, words):
    assert words in refusal(foothill, *TUNE, "--verify", 1, "--server-command", command)
    assert not Path("foothill-tune.db").exists()


def test_prompts_share_what_the_trace_says():
    trace = Trace(np.full(2, 20), np.ones(2), None, np.array([5, 6, 5, 7]), np.array([0, 2, 4]), prefix_unit=8)
    first, second = (prompt_ids(trace, index) for index in range(2))
    assert first[:8] == second[:8] and first[8:16] != second[8:16] and len(first) == 20


def test_a_server_ends_with_a_tuner_that_is_killed():
    write(
        Path("server.py"),
        """
        import os, time
        if worker := os.fork():
            open("draft", "w").write(f"{os.getpid()} {worker}")
            os.rename("draft", "pids")
        else:
            os.setsid()
        time.sleep(60)
        """,
    )
    command = [*FOOTHILL, *map(str, TUNE), "--verify", "1", "--server-command", f"{PYTHON} server.py {{port}}"]
    with subprocess.Popen(command) as tuner:
        while not Path("pids").exists() and tuner.poll() is None:
            time.sleep(0.05)
        tuner.kill()
    assert all(has_ended(int(pid)) for pid in Path("pids").read_text().split())


def test_a_scripts_exports_are_kept_and_its_secrets_are_stored_nowhere(foothill):
    Path("serve.sh").write_text(
        "export HCCL_BUFFSIZE=512 HF_TOKEN=first-secret\n"
        f'vllm serve {QWEN} --port "$PORT" --api-key second-secret --otlp-traces-endpoint http://me:third-secret@db/\n'
    )
    server = f"{PYTHON} -c 'import sys; sys.exit(str(sys.argv))' {{port}} --password fourth-secret"
    more = ["--verify", 1, "--server-command", server, "--json", "out.json", "--html", "out.html", "--csv", "out.csv"]
    done = foothill(*TUNE, "--serve-command", "serve.sh", *more)
    command = json.loads(Path("out.json").read_text())["command"]
    assert "HCCL_BUFFSIZE=512" in command and '"$PORT"' in command and "--api-key" in command
    stored = [path.read_bytes() for pattern in ("out.*", "*.db") for path in Path().glob(pattern)]
    assert len(stored) == 4
    assert not any(b"-secret" in data for data in (*stored, done.out.encode(), done.err.encode()))
