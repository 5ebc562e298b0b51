"""What an engine refuses to start, and the nearest thing that it takes."""

import json
from pathlib import Path

import pytest

from foothill._serving.options import given_by
from foothill._serving.settings import make_settings
from foothill._serving.simulator import Simulator
from serving.common import DEEPSEEK, QWEN

MTP = """-sc '{"method": "mtp", "num_speculative_tokens": 1}'"""


def refusals(model=QWEN, device=None, **options):
    given = given_by(options)
    simulator = Simulator.load(str(model), device, None, given=given)
    return simulator.refusals(simulator.complete(make_settings(given.values), 1))


def split(prefill, decode, connector="MooncakeConnectorV1"):
    sides = {"kv_producer": prefill, "kv_consumer": decode}
    transfers = {role: json.dumps({"kv_connector": connector, "kv_role": role}) for role in sides}
    return "\nvllm serve m ".join(f"{own} --kv-transfer-config '{transfers[role]}'" for role, own in sides.items())


@pytest.mark.parametrize(
    ("model", "refused", "taken", "words"),
    [
        (QWEN, "--max-num-seqs 257 --max-num-batched-tokens 256", "--max-num-batched-tokens 128", "--max-num-seqs 257"),
        (QWEN, "--no-enable-chunked-prefill --max-num-batched-tokens 8192", "--no-enable-chunked-prefill", "chunked"),
        (QWEN, "--max-model-len 40961", "--max-model-len 40960", "40,960 positions"),
        (QWEN, "--swap-space 4", "--seed 4", "--swap-space"),
        (QWEN, MTP, MTP.replace("mtp", "ngram"), "no MTP layer"),
        (QWEN, split("-tp 2", "-tp 4"), split("-tp 8", "-tp 4"), "multiple of the decode tp (4)"),
        (DEEPSEEK, split("-tp 2", "-tp 4"), split("-tp 2", "-tp 4", "MooncakeConnectorV2"), "multiple"),
        (QWEN, split("-tp 2", "-tp 2 -pp 2"), split("-tp 2 -pp 2", "-tp 2"), "pipeline"),
        (QWEN, "-tp 8 -dcp 2", "-tp 16 -dcp 2", "8 KV heads"),
        (DEEPSEEK, "-tp 4 -dcp 8", "-tp 8 -dcp 8", "divides tp (4)"),
    ],
)
def test_a_command(model, refused, taken, words):
    (reason,) = refusals(model, serve_command=f"vllm serve m {refused}")
    assert words in reason
    assert not refusals(model, serve_command=f"vllm serve m {taken}")


def test_the_310p():
    assert not refusals(device="310P3", tp=4, quant="w8a8")
    assert "w4a8 kernels" in refusals(device="310P3", quant="w4a8")[0]
    assert "transfer" in refusals(device="310P3", prefill_tp=2)[0]
    assert "MLA" in refusals(DEEPSEEK, "310P3")[0]


def test_each_side_has_its_own_exports():
    script = "VLLM_ALLOW_LONG_MAX_MODEL_LEN=1 vllm serve m " + split("--max-model-len 50000", "--max-model-len 60000")
    (reason,) = refusals(serve_command=script)
    assert "60000" in reason


@pytest.mark.parametrize(
    ("options", "refusing"),
    [(f"-pp 2 {MTP}", ["0.23"]), ("-dp 2 -pcp 2", ["0.23"]), ("--calculate-kv-scales", ["0.35.0rc1"])],
)
def test_a_rule_of_one_release(options, refusing):
    versions = ("0.13", "0.23", "0.35.0rc1", None)
    command = f"vllm serve m {options}"
    assert [each for each in versions if refusals(DEEPSEEK, serve_command=command, engine_version=each)] == refusing


@pytest.mark.parametrize(
    ("quantisation", "on_a_950"),
    [({"quant_method": "awq", "bits": 4}, True), ({"quant_method": "fp8", "weight_block_size": [128, 128]}, False)],
)
def test_a_checkpoint_that_cannot_load_unless_it_stands_for_another(tmp_path, quantisation, on_a_950):
    path = tmp_path / "config.json"
    path.write_text(
        json.dumps(json.loads(Path(QWEN, "config.json").read_text()) | {"quantization_config": quantisation})
    )
    (reason,) = refusals(path, "A3")
    assert quantisation["quant_method"] in reason and "--quant w8a8" in reason
    assert bool(refusals(path, "950PR_9579")) == on_a_950
    assert not refusals(path, "A3", quant="w8a8")
    assert not refusals(path, "A3", serve_command="vllm serve /weights/m --quantization ascend")


@pytest.mark.parametrize(
    ("schedule", "plugin", "words"),
    [
        ({"maxBatchSize": 8, "maxPrefillBatchSize": 9}, "", "maxPrefillBatchSize"),
        ({"cacheBlockSize": 256}, "", "cacheBlockSize"),
        ({"templateType": "Standard"}, '{"plugin_type": "splitfuse"}', "Mix"),
    ],
)
def test_mindie(tmp_path, schedule, plugin, words):
    deploy = {"ModelConfig": [{"worldSize": 4, "plugin_params": plugin}]}
    path = tmp_path / "config.json"
    path.write_text(json.dumps({"BackendConfig": {"ScheduleConfig": schedule, "ModelDeployConfig": deploy}}))
    (reason,) = refusals(mindie_config=str(path))
    assert words in reason
