"""The engines' own commands and files."""

import contextlib
import json
import shlex

import pytest

from foothill._errors import InputError
from foothill._serving import mindie_config, vllm_command
from foothill._serving.settings import make_settings
from foothill._serving.simulation import simulate
from serving.common import DATA, QWEN, document, mutated, needs_shared

COMMAND = """
export HCCL_OP_EXPANSION_MODE=AIV
# as deployed
nohup vllm serve /weights/Some-W8A8 --port 8004 \\
  -tp 4 --data_parallel_size=2 --enable-expert-parallel --quantization ascend \\
  --max-model-len 32K --max-num-seqs 48 --no-enable-prefix-caching \\
  --speculative-config '{"method": "mtp", "num_speculative_tokens": 2}' \\
  --compilation-config '{"cudagraph_mode": "FULL_DECODE_ONLY", "cudagraph_capture_sizes": [3, 48], "level": 3}' \\
  --additional-config '{"x": 1}' > log 2>&1 &
"""
CONFIG = {
    "ServerConfig": {"port": 1025, "maxLinkNum": 300},
    "BackendConfig": {
        "ModelDeployConfig": {
            "maxSeqLen": 4096,
            "maxInputTokenLen": 3000,
            "ModelConfig": [
                {
                    "modelWeightPath": QWEN,
                    "worldSize": 4,
                    "npuMemSize": 8,
                    "plugin_params": '{"plugin_type": "prefix_cache"}',
                }
            ],
        },
        "ScheduleConfig": {
            "maxBatchSize": 32,
            "maxPrefillBatchSize": 8,
            "maxIterTimes": 20,
            "supportSelectBatch": True,
        },
    },
}
LOAD = {"input_len": 100, "output_len": 50, "requests": 10}


def test_a_pasted_command():
    given = vllm_command.read_command(COMMAND)
    expected = {
        "tp": 4,
        "dp": 2,
        "ep": 8,
        "quant": "w8a8",
        "max_model_len": 32768,
        "max_num_seqs": 48,
        "draft_tokens": 2,
    }
    expected |= {"prefix_cache": False, "graph_mode": "full_decode_only", "graph_sizes": (3, 48)}
    assert make_settings(given.values) == make_settings(expected)
    assert (given.model, given.notes) == ("/weights/Some-W8A8", ["The simulation leaves out --additional-config."])


def test_a_written_command_reads_back_and_keeps_the_users_options():
    given = vllm_command.read_command(COMMAND)
    settings = make_settings(given.values | {"max_num_seqs": 96})
    written = shlex.join(vllm_command.write_command(given.model, settings, given.other_arguments))
    assert make_settings(vllm_command.read_command(written).values) == settings
    assert all(part in written for part in ("--port 8004", '{"x": 1}', '"level": 3'))


def test_flags_win_over_the_command_and_the_command_names_the_model(foothill):
    command = f"vllm serve {QWEN} --tensor-parallel-size 2 --enforce-eager"
    found = document(foothill, "simulate", "--serve-command", command, "--tp", 4, "--input-len", 9, "--output-len", 9)
    assert (found["model"], found["settings"]["tp"], found["settings"]["graph_mode"]) == ("qwen3-32b", 4, "none")


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("python app.py", "no `vllm serve`"),
        ("vllm serve m --max-num-seqs $SEQS", "--max-num-seqs needs a number"),
        ("vllm serve m --max-num-seqs lots", "max_num_seqs"),
        ("vllm serve m --compilation-config '{", "quotation"),
    ],
)
def test_a_bad_command_is_named(command, words):
    with pytest.raises(InputError, match=words):
        simulate(QWEN, serve_command=command, **LOAD)


@pytest.mark.parametrize(
    "data",
    [
        json.dumps(CONFIG).encode(),
        json.dumps(CONFIG, indent="\t").replace("\n", "\r\n").encode("utf-8-sig"),
        json.dumps(CONFIG).replace("maxBatchSize", "MAXBATCHSIZE").replace(": 4096", ': "4096"').encode("utf-16"),
    ],
    ids=["plain", "windows", "case and quotes"],
)
def test_mindies_config(tmp_path, data):
    (tmp_path / "config.json").write_bytes(data)
    found = simulate(mindie_config=str(tmp_path / "config.json"), **LOAD)
    expected = {
        "engine": "mindie",
        "tp": 4,
        "max_num_seqs": 32,
        "max_model_len": 4096,
        "stage_policy": 1,
        "prefix_cache": True,
    }
    assert expected.items() <= found["settings"].items()
    assert found["total_output_tokens"] == 10 * 20
    assert "truncated" in [warning["name"] for warning in found["warnings"]]
    # 64 layers, with 2 of the 8 KV heads of 128 numbers on each card, as keys and as values of 2 bytes.
    assert found["pools"][0]["kv_cache_tokens"] == (8 << 30) // (64 * 2 * 128 * 2 * 2)


def test_a_written_config_reads_back_and_keeps_the_users_keys():
    settings = make_settings(
        mindie_config.interpret(CONFIG, "").values | {"tp": 2, "replicas": 2, "max_num_batched_tokens": 9000}
    )
    written = mindie_config.write_config("other", settings, CONFIG)
    assert make_settings(mindie_config.interpret(written, "").values) == settings
    assert (written["ServerConfig"]["port"], written["BackendConfig"]["npuDeviceIds"]) == (1025, [[0, 1], [2, 3]])
    assert "npuDeviceIds" not in CONFIG["BackendConfig"]


def test_a_bad_value_names_its_key():
    with pytest.raises(InputError, match=r"f\.json: BackendConfig\.ScheduleConfig\.maxBatchSize"):
        mindie_config.interpret(json.loads(json.dumps(CONFIG).replace(": 32", ": -32")), "f.json")


@pytest.mark.parametrize(
    ("option", "text"),
    [("mindie_config", json.dumps(CONFIG)), ("serve_command", COMMAND.replace("--enable-expert-parallel", ""))],
    ids=["mindie", "vllm"],
)
def test_damaged_settings_are_simulated_or_refused(tmp_path, option, text):
    ran = 0
    for path in mutated(tmp_path / "settings", text, 150):
        with contextlib.suppress(InputError):
            ran += simulate(QWEN, **{option: path}, input_len=9, output_len=2, requests=2)["num_prompts"] == 2
    assert 0 < ran < 150


@needs_shared
@pytest.mark.parametrize(
    ("name", "layout"), [("default", "tp4"), ("deepseek_a3_mtp", "tp8 dp2 ep4"), ("moe_dp8_tp4_ep32", "tp4 dp8 ep32")]
)
def test_the_vendors_configs(name, layout):
    given = mindie_config.read_config(str(DATA / f"serving/mindie/{name}.config.json"))
    assert make_settings(given.values).layout_label() == layout
