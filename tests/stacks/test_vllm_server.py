"""`vllm serve` on the virtual NPU: with a pretrained model, and at full size on the predicted clock."""

import contextlib
import json
import subprocess
import sys

import httpx
import psutil
import pytest

import foothill
from stacks.engine.running import ENGINE, PROGRAMS, SHARED_DEVICE, engine_run, in_engine, serving
from support import FOOTHILL, ROOT, execute, write

CHAT = "HuggingFaceTB/SmolLM2-135M-Instruct"
QWEN = str(ROOT / "examples/models/qwen3-32b")
PREDICTED = "--no-values", "--clock", "predicted"
LIMITS = {"max_model_len": 4096, "max_num_seqs": 32}


@pytest.mark.long
def test_a_pretrained_model_answers_a_chat_request(tmp_path):
    question = [{"role": "user", "content": "What is the capital of France?"}]
    with serving(tmp_path, [], CHAT) as port:
        request = {"model": CHAT, "messages": question, "temperature": 0, "max_tokens": 16}
        answer = httpx.post(f"http://127.0.0.1:{port}/v1/chat/completions", json=request, timeout=600, trust_env=False)
    assert "Paris" in answer.json()["choices"][0]["message"]["content"]
    report = json.loads((tmp_path / "server.json").read_text())
    assert report["complete"] and report["launches"] and report["races"] + report["errors"] == []


@pytest.mark.long
@pytest.mark.parametrize(("tp", "mode"), [(1, "full_and_piecewise"), (2, "full_and_piecewise"), (2, "none")])
def test_a_full_size_step_takes_what_the_simulator_says(tp, mode, tmp_path):
    """One card needs more memory than a 910B3 has."""
    device = write(tmp_path / "chip.toml", f'format = 1\nbase = "910B3"\nmemory_bytes = {(128 << 30) // tp}')
    options = {"tensor_parallel_size": tp, "compilation_config": {"cudagraph_mode": mode.upper()}, **LIMITS}
    run = engine_run(tmp_path, *PREDICTED, "--device", device, ENGINE / "time_steps.py", QWEN, json.dumps(options))
    assert run.status == 0, run.stderr[-6000:]
    [found] = [json.loads(line) for line in run.stdout.splitlines() if line.startswith('{"step')]
    server = {"device": str(device), "tp": tp, "graph_mode": mode, "input_len": 256, "output_len": 20, **LIMITS}
    simulated = {
        batch: foothill.simulate(QWEN, **server, requests=int(batch), arrival="burst")["median_itl_ms"] / 1e3
        for batch in found["step_seconds"]
    }
    print(found, simulated)
    assert found["step_seconds"] == pytest.approx(simulated, rel=0.15) and found["host_bytes"] < 4e9


@contextlib.contextmanager
def busy_host():
    hogs = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(psutil.cpu_count())]
    try:
        yield
    finally:
        for hog in hogs:
            hog.kill(), hog.wait()


@pytest.mark.long
def test_its_benchmark_repeats_on_a_busy_host_and_agrees_with_the_simulator(tmp_path):
    def benchmark():
        load = "--random-input-len=512", "--random-output-len=32", "--num-prompts=12", "--request-rate=1.5"
        options = (
            "--dataset-name=random",
            "--burstiness=inf",
            "--ignore-eos",
            "--save-result",
            "--result-filename=b.json",
        )
        words = ["vllm", "bench", "serve", f"--port={port}", f"--model={QWEN}", f"--tokenizer={CHAT}", *load, *options]
        done = in_engine(["foothill", "run", "--clock=predicted", *words], tmp_path)
        result = json.loads((tmp_path / "b.json").read_text())
        assert "predicted by foothill" in done.stdout and (result["clock"], result["completed"]) == ("predicted", 12)
        return {name: result[name] for name in ("mean_ttft_ms", "mean_tpot_ms")}

    limits = [f"--{name.replace('_', '-')}={value}" for name, value in LIMITS.items()]
    with serving(
        tmp_path, PREDICTED, QWEN, "-tp=2", f"--tokenizer={CHAT}", "--no-enable-prefix-caching", *limits
    ) as port:
        quiet = benchmark()
        with busy_host():
            busy = benchmark()
    simulated = foothill.simulate(
        QWEN, tp=2, input_len=512, output_len=32, requests=12, rate=1.5, arrival="constant", **LIMITS
    )
    print(quiet, busy, {name: simulated[name] for name in quiet})
    assert busy == pytest.approx(quiet, rel=0.02)
    assert quiet == pytest.approx({name: simulated[name] for name in quiet}, rel=0.2)
    assert "[predicted clock]" in (tmp_path / "server.log").read_text()


def test_tune_starts_its_winner_and_times_it(tmp_path):
    config = json.loads((ROOT / QWEN / "config.json").read_text()) | {"num_hidden_layers": 8}
    (tmp_path / "model").mkdir()
    (tmp_path / "model/config.json").write_text(json.dumps(config))
    load = "--input-len=512", "--output-len=16", "--rate=4", "--arrival=constant", "--requests=8"
    command = [*FOOTHILL, "tune", "model", "--cards=1", *load, "--verify=1", "--vllm", PROGRAMS.parent, "--json=-"]
    done = execute(command, tmp_path, 1200, **SHARED_DEVICE)
    assert done.returncode == 0, done.stderr
    document = json.loads(done.stdout)
    [check] = document["verification"]
    assert check["measured"] is None and document["recalibration"] is None and "predicted on engine" in done.stderr
    # The simulator hides the host's part of a first step, which is a fifth of so small a model's.
    for figure, share in (("ttft_ms", 0.5), ("tpot_ms", 0.2)):
        assert check["predicted_on_engine"][figure] == pytest.approx(check["predicted"][figure], rel=share)
