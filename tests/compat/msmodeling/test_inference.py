"""The four `inference` commands."""

import importlib
import json
import re
import sys
import types
from pathlib import Path

import pytest

from foothill import estimate, simulate
from mutation import survives
from serving.common import DEEPSEEK, QWEN
from support import ROOT, execute, write

WAN = str(ROOT / "examples/models/wan2.1-14b")
SEARCH = f"{QWEN} --num-devices 4 --input-length 600 --output-length 40 --compile"


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    vendors = types.ModuleType("cli")  # here that is a folder of tests
    vendors.__path__ = [str(ROOT / "python/compat/cli")]
    monkeypatch.setitem(sys.modules, "cli", vendors)

    def call(name, words):
        importlib.import_module(f"cli.inference.{name}").main(words.split())
        return capsys.readouterr()

    return call


def figure(text, label):
    return float(re.search(re.escape(label) + r": +(-?[\d.]+)", text)[1])


def total(text):
    number, unit = re.search(r"Total time for analytic: ([\d.]+)(m?s)", text).groups()
    return float(number) / (1e3 if unit == "ms" else 1)


def rows(text):
    lines = [
        re.split(r"\s*\|\s*", re.sub(r"(=\d+) \| (?=[A-Z])", r"\1,", line))
        for line in text.splitlines()
        if line[:1] == "|"
    ]
    return [dict(zip(lines[0], line, strict=True)) for line in lines[1:]]


def test_a_step_is_estimates(command):
    words = f"{QWEN} --num-devices 8 --tp-size 4 --num-queries 6 --query-length 1000 --prefix-cache-hit-rate 0.25"
    out, err = command("text_generate", f"{words} --word-embedding-tp row --chrome-trace t.json --device 910B3")
    own = estimate(QWEN, tp=4, dp=2, batch=6, input_len=750, context_len=250, output_len=0, quant="w8a8")
    seconds = figure(out, "[analytic] Execution time")
    assert seconds == pytest.approx(own["prefill_seconds"], rel=1e-4)
    assert figure(out, "TPS/Device") == pytest.approx(6000 / 8 / seconds, rel=1e-3)
    assert figure(out, "KV cache") == pytest.approx(own["kv_cache_bytes"] / 2**30, abs=1e-3)
    spans = [event["dur"] for event in json.loads(Path("t.json").read_text())["traceEvents"] if event["ph"] == "X"]
    assert sum(spans) / 1e6 == pytest.approx(seconds, rel=1e-3)
    assert "predicted" in err and "--compile" in err and "foothill" not in out


@pytest.mark.parametrize(
    "flag",
    [
        "--quantize-lmhead",
        "--quantize-non-expert-linear-action w4a8_dynamic",
        "--quantize-attention-action int8",
        "--num-mtp-tokens 1",
        "--num-hidden-layers-override 2",
        "--dcp-size 2",
        "--o-proj-tp-size 4 --o-proj-dp-size 8",
        "--mlp-tp-size 8",
        "--lmhead-tp-size 16",
        "--ep-size 8 --moe-dp-size 2",
        "--word-embedding-tp col",
        "--enable-redundant-experts",
        "--enable-shared-expert-tp",
        "--enable-external-shared-experts",
        "--host-external-shared-experts",
        "--mxfp4-group-size 64",
        "--compilation-config enable_multistream",
    ],
)
def test_a_flag_changes_the_answer_or_is_named(command, flag):
    words = f"{DEEPSEEK} --num-devices 32 --tp-size 2 --ep-size 32 --num-queries 64 --query-length 2 --decode"
    plain, changed = (command("text_generate", f"{words} --context-length 900 {more}") for more in ("", flag))
    assert (total(plain.out) != total(changed.out)) != (flag.split()[0] in changed.err)


def test_measured_kernels_are_a_second_model(command, tmp_path):
    head = "Type,Input Shapes,Input Data Types,Output Shapes,Output Data Types,Duration(us)"
    write(
        tmp_path / "db/kernel_details.csv",
        f'{head}\nMatMulV2,"1,5120;151936,5120",DT_BF16;DT_BF16,"1,151936",DT_BF16,9000\n',
    )
    models = "--performance-model analytic --performance-model profiling --profiling-database-path db"
    out, _ = command("text_generate", f"{QWEN} --num-queries 1 --query-length 1 --decode {models}")
    assert figure(out, "[empirical] Execution time") > figure(out, "[analytic] Execution time") + 0.005


@pytest.mark.parametrize(
    ("name", "words", "named"),
    [
        (
            "text_generate",
            f"{QWEN} --num-queries 1 --query-length 1 --num-devices 8 --tp-size 2 --dp-size 2",
            "dp_size",
        ),
        ("text_generate", f"{QWEN} --num-queries 1 --query-length 1 --speculative-method dflash", "dflash"),
        ("text_generate", f"{QWEN} --num-queries 1 --query-length 1 --fusion-plugin x", "--fusion-plugin"),
        ("throughput_optimizer", f"{SEARCH} --batch-range 4 2", "--batch-range"),
        ("throughput_optimizer", f"{SEARCH} --enable-optimize-prefill-decode-ratio", "per-instance"),
        ("video_generate", f"{WAN} --batch-size 1 --seq-len 8 --ulysses-size 2", "multiple of 2"),
        ("image_generate", f"{WAN} --batch-size 1 --text-seq-len 8 --output-image-size 64 64", "video"),
    ],
)
def test_what_cannot_be_answered_is_named(command, capsys, name, words, named):
    with pytest.raises(SystemExit) as ending:
        command(name, words)
    assert ending.value.code and named in capsys.readouterr().err


def test_the_best_row_is_what_simulate_gives_and_one_more_breaks_the_limit(command):
    out, _ = command("throughput_optimizer", f"{SEARCH} --device 910B3 --tpot-limit 60 --max-batched-tokens 2048")
    found = rows(out)
    assert [row["parallel"] for row in sorted(found, key=lambda row: row["parallel"])] == [
        f"TP={tp},PP=1,DP={4 // tp}" for tp in (1, 2, 4)
    ]
    assert figure(out, "Best Throughput") == max(float(row["Throughput (token/s)"]) for row in found)
    row = next(row for row in found if row["parallel"].startswith("TP=4"))
    server = {"tp": 4, "quant": "w8a8", "graph_mode": "full_decode_only", "max_num_batched_tokens": 2048}

    def at(clients):
        load = {"input_len": 600, "output_len": 40, "concurrency": clients, "requests": 10 * clients}
        return simulate(QWEN, **server, **load)

    assert at(int(row["concurrency"]))["output_throughput"] == pytest.approx(
        float(row["Throughput (token/s)"]), rel=0.05
    )
    assert at(int(row["concurrency"]) + 4)["mean_tpot_ms"] > 60


def test_the_batch_is_bounded_by_memory_and_by_its_range(command):
    (full,) = rows(command("throughput_optimizer", f"{SEARCH} --tp-sizes 1").out)
    assert 0 < float(full["avail_GB"]) < 2
    (few,) = rows(command("throughput_optimizer", f"{SEARCH} --tp-sizes 1 --batch-range 3").out)
    assert (few["batch_size"], few["concurrency"]) == ("3", "12")
    out, err = command("throughput_optimizer", f"{SEARCH} --tpot-limit 1")
    assert "No configurations satisfy" in out and "times the limit" in err


def test_pools_alone_and_their_ratio(command):
    words = f"{SEARCH} --tp-sizes 2 --batch-range 16"
    (prefill,) = rows(command("throughput_optimizer", f"{words} --disagg --ttft-limit 900").out)
    (decode,) = rows(command("throughput_optimizer", f"{words} --disagg --tpot-limit 80").out)
    rates = [float(row["QPS (req/s)"]) for row in (prefill, decode)]
    assert rates[0] == pytest.approx(1e3 * int(prefill["concurrency"]) / float(prefill["TTFT (ms)"]), rel=0.05)
    assert float(prefill["Throughput (token/s)"]) == pytest.approx(600 * rates[0], rel=0.01)
    (slower,) = rows(command("throughput_optimizer", f"{words} --disagg --tpot-limit 80 --serving-cost 5").out)
    assert float(slower["TPOT (ms)"]) == pytest.approx(float(decode["TPOT (ms)"]) + 5, abs=0.3)
    sides = "--prefill-devices-per-instance 4 --decode-devices-per-instance 4 --num-devices 40"
    out, _ = command(
        "throughput_optimizer",
        f"{words} --enable-optimize-prefill-decode-ratio {sides} --ttft-limit 900 --tpot-limit 80",
    )
    assert figure(out, "PD Ratio") == pytest.approx(rates[1] / rates[0], abs=0.01)
    assert figure(out, "P Instances") + figure(out, "D Instances") == 10


def test_devices_are_ranked(command):
    devices = ["ATLAS_800_A2_280T_32G_PCIE", "ATLAS_800_A3_752T_128G_DIE"]
    out, _ = command("throughput_optimizer", f"{SEARCH} --tp-sizes 4 --batch-range 32 --device {' '.join(devices)}")
    assert [row["Device"] for row in rows(out.partition("Cross-hardware")[2])] == devices[::-1]


def test_lengths_in_bins_and_a_cached_prefix(command, tmp_path):
    def prefill(more):
        (row,) = rows(
            command(
                "throughput_optimizer", f"{SEARCH} --tp-sizes 4 --batch-range 32 --disagg --ttft-limit 9000 {more}"
            ).out
        )
        return float(row["QPS (req/s)"])

    bins = "bins:\n- {min_tokens: 0, max_tokens: 400, weight: 3}\n- {min_tokens: 1600, max_tokens: 2000, weight: 1}\n"
    file = write(tmp_path / "bins.yaml", bins)
    assert prefill("--input-length bins.yaml") == pytest.approx(prefill(""), rel=0.2)
    for lengths in ("bins.yaml", "3000"):
        assert prefill(f"--input-length {lengths} --prefix-cache-hit-rate 0.6") > 1.3 * prefill(
            f"--input-length {lengths}"
        )
    trace_of = importlib.import_module("cli.inference._lengths").trace_of
    assert trace_of(str(file), 1, 0).inputs[:200].mean() == pytest.approx(600, rel=0.03)
    survives(file, lambda: trace_of(str(file), 1, 0), count=40)


def test_a_videos_steps_guidance_and_cache(command):
    def seconds(more):
        return total(command("video_generate", f"{WAN} --batch-size 1 --seq-len 128 {more}").out)

    one = seconds("")
    assert seconds("--sample-step 10 --use-cfg") == pytest.approx(20 * one, rel=0.03)
    assert seconds("--use-cfg --cfg-parallel --num-devices 2") == pytest.approx(one, rel=0.01)
    cache = "--dit-cache --cache-step-range 2,7 --cache-step-interval 3"
    assert seconds(f"--sample-step 10 {cache}") == pytest.approx(6 * one, rel=0.02)
    assert seconds("--attention-backend block_sparse_attention --attention-sparsity 0.8") < 0.7 * one


def test_the_script_and_the_module_agree_and_a_users_own_cli_wins(tmp_path):
    write(tmp_path / "flux/transformer/config.json", '{"_class_name": "FluxTransformer2DModel"}')
    words = ["flux", "--batch-size", "1", "--output-image-size", "512", "512", "--text-seq-len", "64"]
    module = execute([sys.executable, "-m", "cli.inference.image_generate", *words], tmp_path)
    assert total(module.stdout) > 0
    write(tmp_path / "cli/__init__.py", "print('mine')")
    script = execute([Path(sys.executable).with_name("msmodeling"), "inference", "image-generate", *words], tmp_path)
    assert script.stdout == module.stdout
    assert execute([sys.executable, "-m", "cli.inference.image_generate"], tmp_path).stdout == "mine\n"
    assert execute([sys.executable, "-c", "import cli"], tmp_path / "flux").returncode == 1
