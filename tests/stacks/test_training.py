"""Real training frameworks, from build/training: their losses on two ranks, and their own commands under --ranks."""

import csv
import json
import os
import re
import sys

import pytest

from support import ROOT, execute, write

BIN, PROGRAMS = ROOT / "build/training/bin", ROOT / "tests/stacks/training"
ALONE = {
    "FOOTHILL_CACHE_DIR": os.environ.get("FOOTHILL_CACHE_DIR", f"{sys.prefix}/var/foothill"),
    "PATH": f"{BIN}:{os.path.dirname(sys.executable)}:{os.environ['PATH']}",
    "PYTHON_EXEC": str(BIN / "python"),  # for torchrun
    "GLOO_SOCKET_IFNAME": "lo",
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "DISABLE_VERSION_CHECK": "1",  # LLaMA-Factory and ms-swift ask for different releases of datasets
    "OMP_NUM_THREADS": "1",
}
# True of these libraries on the device: transformers' masks run on the AI CPU, and DeepSpeed's norms ask for float64.
TRUE_FINDINGS = {("ai-cpu", "masking_utils.py"), ("float64-cast", "stage_1_and_2.py"), ("float64-cast", "stage3.py")}


def call(folder, *words, **changes):
    done = execute([BIN / "python", *words], folder, **ALONE, HOME=str(folder), **changes)
    assert done.returncode == 0, done.stderr[-6000:]
    return done


def run(folder, *words):
    call(folder, "-m", "foothill", "run", "--json", "report.json", *words)
    report = json.loads((folder / "report.json").read_text())
    findings = [each for key in ("races", "errors", "warnings", "portability") for each in report[key]]
    assert {(each["kind"], os.path.basename(each.get("library", each)["file"])) for each in findings} <= TRUE_FINDINGS
    return report


@pytest.mark.parametrize(
    ("program", "recipes"),
    [
        ("parallel", "zero1 zero2 zero3 fsdp tensor context pipeline"),
        ("titan", "titan-fsdp titan-tensor titan-context titan-pipeline"),
        ("trainers", "trl"),
        ("trainers", "llamafactory"),
        ("trainers", "swift"),
    ],
)
def test_two_ranks_give_the_losses_of_the_cpu(tmp_path, program, recipes):
    words = [PROGRAMS / f"{program}.py", *recipes.split()]
    if program == "trainers":
        call(tmp_path, *words, FOOTHILL="0")
    report = run(tmp_path, "--arithmetic", "cpu", *words)
    for name in recipes.split():
        ours, expected = (json.loads((tmp_path / f"{name}.{device}.json").read_text()) for device in ("npu", "cpu"))
        assert len(set(expected)) == 3
        assert ours == pytest.approx(expected, rel=1e-6), name
    if program == "trainers":  # the user's code is one call
        assert report["steps"]["count"] == 3
        assert all(line["called_from"]["file"].endswith("trainers.py") for line in report["lines"][:3])


def test_llamafactory_sizes_zero_3_from_a_config(tmp_path):
    call(tmp_path, PROGRAMS / "trainers.py", FOOTHILL="0")
    (tmp_path / "model/model.safetensors").unlink()
    config = json.loads((tmp_path / "model/config.json").read_text()) | {
        "hidden_size": 4096,
        "intermediate_size": 65536,
    }
    (tmp_path / "model/config.json").write_text(json.dumps(config))
    zero = {"train_micro_batch_size_per_gpu": "auto", "bf16": {"enabled": True}, "zero_optimization": {"stage": 3}}
    (tmp_path / "zero.json").write_text(json.dumps(zero))
    recipe = {"model_name_or_path": "model", "do_train": True, "finetuning_type": "full", "deepspeed": "zero.json"}
    recipe |= {"dataset": "texts", "dataset_dir": ".", "template": "qwen", "output_dir": "out", "report_to": "none"}
    (tmp_path / "recipe.yaml").write_text(
        json.dumps(recipe | {"max_steps": 3, "bf16": True, "per_device_train_batch_size": 1})
    )

    report = run(tmp_path, "--ranks", "16", "llamafactory-cli", "train", "recipe.yaml")
    job, share = report["training"], 2 * 3 * 4096 * 65536 / 16
    assert (job["ranks"], report["steps"]["count"]) == (16, 3)
    assert job["memory_bytes"]["weights"] == pytest.approx(2 * share, rel=0.02)
    assert job["memory_bytes"]["gradients"] >= 2 * share
    assert job["memory_bytes"]["optimizer"] >= 12 * share
    assert report["not_loaded"] and report["not_saved"]
    assert sum(each.stat().st_size for each in (tmp_path / "out").rglob("*")) < 1 << 20


def test_torchtitan_counts_the_same_tokens_a_second(tmp_path):
    layout = "--parallelism.tensor_parallel_degree 2 --parallelism.context_parallel_degree 2"
    program = f"""
        import runpy, sys
        sys.path.insert(0, {str(PROGRAMS)!r})
        import datasets, harness, torchtitan_npu
        from torchtitan.hf_datasets.text_datasets import DATASETS
        DATASETS["c4_test"].loader = lambda _: datasets.Dataset.from_dict({{"text": harness.TEXTS * 100}})
        harness.save_tokenizer("tokenizer")
        runpy.run_module("torchtitan_npu.entry", run_name="__main__")
    """
    options = f"""--model.name llama3 --model.flavor 8B --model.hf_assets_path tokenizer --training.steps 3 {layout}
        --training.local_batch_size 1 --metrics.log_freq 1 --metrics.disable_color_printing"""
    words = ["-m", "foothill", "run", "--json", "report.json", "--ranks", "32", write(tmp_path / "train.py", program)]
    log = call(tmp_path, *words, *options.split())
    theirs = float((log.stdout + log.stderr).rpartition("tps: ")[2].split()[0].replace(",", ""))
    job = json.loads((tmp_path / "report.json").read_text())["training"]
    assert job["tokens_per_step"] == 8 * 2048
    assert job["tokens_per_second_per_device"] == pytest.approx(theirs, rel=0.01)


def test_msprobe_finds_where_a_dump_leaves_foothills(tmp_path):
    """The dump that stands for a device's has a fault put into one operator."""
    example = ROOT / "examples/dump.py"
    faulty = f"""
        import runpy, torch, torch_npu
        right = torch_npu.npu_swiglu
        torch_npu.npu_swiglu = lambda x, dim=-1: right(x, dim).roll(1, -1)
        runpy.run_path({str(example)!r})
    """
    run(tmp_path, example, "reference")
    run(tmp_path, write(tmp_path / "faulty.py", faulty), "device")
    (ours,), (theirs,) = (list(tmp_path.glob(f"{side}/step0/*/dump.json")) for side in ("reference", "device"))
    call(tmp_path, BIN / "msprobe", "compare", "-tp", theirs, "-gp", ours, "-o", "compared", FOOTHILL="0")
    with next(tmp_path.glob("compared/compare_result*.csv")).open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    apart = [row["NPU Name"] for row in rows if re.match(r"-?0\.[0-8]", row["Cosine"])]
    assert any(row["NPU Name"].startswith("NPU.npu_rms_norm.0.forward.output") for row in rows)
    assert apart[0].startswith("NPU.npu_swiglu.0.forward.output")
