"""The engines' own commands and files."""

import json
import shlex

import pytest

from foothill._cli import serving_options
from foothill._io.errors import InputError
from foothill._io.open_words import as_written
from foothill._llm.config import Served
from foothill._serving import options
from foothill._serving.readers import mindie_config
from foothill._serving.readers.launch_script import read_command
from foothill._serving.settings import make_settings
from foothill._serving.simulation import simulate
from foothill._tuning import vllm_recipe
from mutation import survives
from serving.common import DATA, QWEN, document, needs_shared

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
            "truncation": 0.0,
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


def test_a_setting_with_a_flag_is_a_keyword_and_an_option():
    assert {"max_num_seqs", "prefill_tp"} <= serving_options.SERVER.keys() and "swap_gib" not in serving_options.SERVER
    given = options.given_by({"max_num_seqs": 8, "prefill_tp": 2})
    assert given.values == {"max_num_seqs": 8, "prefill.tp": 2}
    with pytest.raises(InputError, match="no option 'swap_gib'"):
        options.given_by({"swap_gib": 1})


def test_a_pasted_command():
    given = read_command(COMMAND)
    expected = {
        "tp": 4,
        "dp": 2,
        "ep": 8,
        "draft_method": "mtp",
        "max_model_len": 32768,
        "max_num_seqs": 48,
        "draft_tokens": 2,
    }
    expected |= {"prefix_cache": False, "graph_mode": "full_decode_only", "graph_sizes": (3, 48)}
    assert make_settings(given.values) == make_settings(expected)
    assert (given.model, given.notes) == (
        "/weights/Some-W8A8",
        ["The simulation leaves out level of --compilation-config, x of --additional-config."],
    )


def test_a_written_command_reads_back_and_keeps_the_users_options():
    given = read_command(COMMAND)
    settings = make_settings(given.values | {"max_num_seqs": 96, "draft_tokens": 1})
    written = shlex.join(vllm_recipe.write_command(given.model, settings, given.other_arguments))
    assert make_settings(read_command(written).values) == settings
    assert all(part in written for part in ("--port 8004", '{"x": 1}', '"level": 3'))


@pytest.mark.parametrize(
    ("script", "values"),
    [
        (
            "TP=4; export N=8\nvllm serve m -tp $TP --max-num-seqs ${N} -dp ${DP:-2}",
            {"tp": 4, "max_num_seqs": 8, "dp": 2},
        ),
        ('MORE="-tp 2"\nALL="--enforce-eager $MORE"\nvllm serve m $ALL', {"tp": 2, "graph_mode": "none"}),
        ("vllm serve m -tp 2 # it's small\ncurl -tp 9", {"tp": 2}),
        (
            "$ vllm serve m \\ \n  # --enforce-eager \\\n  --tensor-parallel 2\n  --max_num_seq 4 2>&1|tee log",
            {"tp": 2, "max_num_seqs": 4},
        ),
        ("vllm serve m -dp 2\nvllm serve m -dp 2 --headless", {"dp": 2}),
        ("vllm serve m --port 1 &\nvllm serve m --port 2 &", {"replicas": 2}),
        ("vllm serve m --cudagraph-capture-sizes 4 12 --block-size 16", {"graph_sizes": [4, 12], "block_size": 16}),
        ("python -m vllm.entrypoints.openai.api_server --model=m -q awq", {}),
    ],
)
def test_a_pasted_script(script, values):
    given = read_command(script)
    assert (given.model, make_settings(given.values)) == ("m", make_settings(values))


@pytest.mark.parametrize(
    ("options", "values"),
    [
        ("-tp 4 -dcp 2 -pcp 2 -ep", {"tp": 4, "dcp": 2, "pcp": 2, "ep": 8, "dp": 1}),
        ("--runner pooling", {"pooling": True}),
        ("--task=score", {"pooling": True}),
        ("--runner generate --convert none", {"pooling": False}),
        ("--language-model-only --skip-mm-profiling", {"text_only": True, "profiles_images": False}),
        ("--limit-mm-per-prompt.image 0 --limit-mm-per-prompt.video.count=0", {"text_only": True}),
        ("--limit-mm-per-prompt image=1,video=0", {}),
        ("--no-scheduler-reserve-full-isl", {"admits_whole_prompts": False}),
        ("--performance-mode throughput --no-enable-prefix", {"throughput_mode": True, "prefix_cache": False}),
        ("--spec-model /w/Some-EAGLE3 --spec-tokens 3", {"draft_tokens": 3, "draft_method": "eagle3"}),
        ("-sc.method=ngram -sc.num-speculative-tokens 2", {"draft_tokens": 2, "draft_method": "ngram"}),
        ("--additional-config.enable_sparse_li_c8 true", {"index_quant": "int8"}),
        ("--additional_config '{\"enable_sparse_sfa_c8\": True,}'", {"kv_quant": "int8"}),
        ("--kv-cache-dtype mxfp8 -ac.indexer_kv_dtype int8", {"kv_quant": "fp8", "index_quant": "int8"}),
        ("--additional-config.xlite_graph_config.enabled=true", {"graph_mode": "full_decode_only"}),
        ("-O 1", {"graph_mode": "piecewise"}),
        ("-O=0", {"graph_mode": "none"}),
        ("-O3 -cc.cudagraph_capture_sizes+ 1,2 -cc.cudagraph_capture_sizes+=8", {"graph_sizes": [1, 2, 8]}),
        ('-cc \'{"cudagraph_mode": "FULL"}\' -cc \'{"cudagraph_capture_sizes": [4]}\'', {"graph_sizes": [4]}),
    ],
)
def test_vllms_spellings(options, values):
    assert make_settings(read_command(f"vllm serve m {options}").values) == make_settings(values)


def test_what_a_command_says_of_the_checkpoint():
    given = read_command("vllm serve a/b-W8A8 -q ascend --revision v2 --hf-overrides.rope.factor 4 --hf-overrides.n=1")
    assert given.served == Served("a/b-W8A8", "v2", {"rope": {"factor": 4}, "n": 1}, "ascend")
    assert "quant" not in given.values and not given.notes
    assert given.other_arguments[-2:] == ["--hf-overrides", '{"rope": {"factor": 4}, "n": 1}']


def test_a_variable_in_json_stays_as_it_stood():
    given = read_command("""vllm serve m --additional-config '{"a": '$N', "b": "'$N'", "enable_sparse_li_c8": true}'""")
    assert given.values["index_quant"] == "int8"
    assert given.notes == ["The simulation leaves out a and b of --additional-config."]
    assert as_written(given.other_arguments[1]) == '{"a": $N, "b": "$N", "enable_sparse_li_c8": true}'


def test_the_two_commands_of_a_split():
    script = """
    vllm serve m -tp 8 --enforce-eager --kv-transfer-config '{"kv_role": "kv_producer"}'
    vllm serve m -tp 2 --max-num-seqs 24 --kv-transfer-config '{"kv_role":
        "kv_consumer"}'
    """
    prefill, decode = make_settings(read_command(script).values).pools
    assert prefill == make_settings({"tp": 8, "graph_mode": "none"})
    assert decode.replace(prefill=None) == make_settings({"tp": 2, "max_num_seqs": 24})
    assert "prefill side of a split" in read_command(script.splitlines()[1]).notes[0]


def test_flags_win_over_the_command_and_the_command_names_the_model(foothill):
    command = f"vllm serve {QWEN} --tensor-parallel-size 2 --enforce-eager"
    found = document(foothill, "simulate", "--serve-command", command, "--tp", 4, "--input-len", 9, "--output-len", 9)
    assert (found["model"], found["settings"]["tp"], found["settings"]["graph_mode"]) == ("qwen3-32b", 4, "none")


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("vllm serve m -tp 2\nvllm serve m -tp 4", "different settings"),
        ("A=x" + "; A=$A$A$A$A" * 30, "variables come to more"),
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
        "truncate_input": False,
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


def test_a_model_that_is_elsewhere_asks_for_one():
    with pytest.raises(InputError, match="/weights/m is not here; give MODEL"):
        simulate(serve_command="vllm serve /weights/m", **LOAD)


def test_mindies_unset_sizes_and_context_parallelism():
    def layout(**sizes):
        config = {"BackendConfig": {"ModelDeployConfig": {"ModelConfig": [{"worldSize": 16, **sizes}]}}}
        return make_settings(mindie_config.interpret(config, "").values).layout_label()

    assert [layout(tp=-1, dp=2, moe_ep=-1), layout(dp=1, cp=2, tp=8, moe_ep=16)] == ["tp8 dp2", "tp16 ep16"]


def test_a_bad_value_names_its_key():
    with pytest.raises(InputError, match=r"f\.json: BackendConfig\.ScheduleConfig\.maxBatchSize"):
        mindie_config.interpret(json.loads(json.dumps(CONFIG).replace(": 32", ": -32")), "f.json")


@pytest.mark.parametrize(
    ("option", "text"),
    [("mindie_config", json.dumps(CONFIG)), ("serve_command", COMMAND.replace("--enable-expert-parallel", ""))],
    ids=["mindie", "vllm"],
)
def test_damaged_settings_are_simulated_or_refused(tmp_path, option, text):
    path = tmp_path / "settings"
    path.write_text(text)
    survives(path, lambda: simulate(QWEN, **{option: str(path)}, input_len=9, output_len=2, requests=2))


@needs_shared
@pytest.mark.parametrize(
    ("name", "layout"), [("default", "tp4"), ("deepseek_a3_mtp", "tp8 dp2 ep4"), ("moe_dp8_tp4_ep32", "tp4 dp8 ep32")]
)
def test_the_vendors_configs(name, layout):
    given = mindie_config.read_config(str(DATA / f"serving/mindie/{name}.config.json"))
    assert make_settings(given.values).layout_label() == layout
