"""`foothill tune --config`, with the vendor optimizer's file."""

import csv
import json
import math
from pathlib import Path

import numpy as np
import pytest

from foothill._io.errors import InputError
from foothill._serving.simulation import simulate
from foothill._tuning.goal import Dial
from foothill._tuning.tuning import tune
from foothill._tuning.vendor_config import VendorConfig
from foothill._tuning.vendor_fields import Field, resolve
from mutation import survives
from serving.common import QWEN, document

SCHEDULE = "BackendConfig.ScheduleConfig"
MODEL = "BackendConfig.ModelDeployConfig.ModelConfig.0"
VLLM = f"""
ttft_slo = 1.5
tpot_slo = 0.08
generate_speed_target = 1000
[vllm.command]
model = "{QWEN}"
port = 8123
others = "--tensor-parallel-size 4 $EAGER"
[vllm_benchmark.command]
num_prompts = 48
others = "--random-input-len 300 --random-output-len 16"
[[vllm.target_field]]
name = "MAX_NUM_SEQS"
min = 8
max = 64
dtype = "range"
dtype_param = 8
[[vllm.target_field]]
name = "EAGER"
min = 0
max = 1
dtype = "enum"
dtype_param = ["--enforce-eager", ""]
[[vllm.target_field]]
name = "+SUM"
min = 0
max = 1
dtype = "enum"
dtype_param = ["=1+1", "@x"]
value = "=1+1"
[[vllm.target_field]]
name = "CONCURRENCY"
min = 1
max = 12
dtype = "int"
[[vllm.target_field]]
name = "REQUESTRATE"
min = 0
max = 0
"""
MINDIE = f"""
ttft_slo = 1
tpot_penalty = 0
[data_storage]
pso_top_k = 0
[mindie]
config_path = "config.json"
[[mindie.target_field]]
name = "max_batch_size"
config_position = "{SCHEDULE}.maxBatchSize"
min = 2
max = 100
dtype = "int"
value = 2
[[mindie.target_field]]
name = "max_prefill_batch_size"
config_position = "{SCHEDULE}.maxPrefillBatchSize"
min = 0.1
max = 0.7
dtype = "ratio"
dtype_param = "max_batch_size"
[[mindie.target_field]]
name = "tp"
config_position = "{MODEL}.tp"
min = 0
max = 1
dtype = "enum"
dtype_param = [1, 2, 4]
value = 4
[[mindie.target_field]]
name = "dp"
config_position = "{MODEL}.dp"
dtype = "factories"
dtype_param = {{ target_name = "tp", product = 4, dtype = "int" }}
[[mindie.target_field]]
name = "REQUESTRATE"
min = 1
max = 1001
"""
SERVER = {
    "ServerConfig": {"port": 7},
    "BackendConfig": {"ModelDeployConfig": {"ModelConfig": [{"modelWeightPath": QWEN, "worldSize": 4}]}},
}


@pytest.mark.parametrize(("calibrates", "dial"), [("true", Dial("rate", 1, 9)), ("false", Dial("concurrency", 1, 12))])
def test_the_file_says_whether_rate_or_concurrency_is_searched(calibrates, dial):
    text = VLLM.replace("min = 0\nmax = 0", "min = 1\nmax = 9").replace("num_prompts = 48\n", "")
    text = text.replace("--random-input-len", "--num-prompts 64 --random-input-len")
    Path("config.toml").write_text(f"use_request_rate_calibration = {calibrates}{text}[benchmark_early_exit]\n")
    config = VendorConfig("config.toml", None)
    load, searched = config.load({})
    assert (searched, load["rate"], load["concurrency"], load["requests"]) == (dial, 9, 12, 64)
    assert not any("does not know" in note for note in config.notes)


def load_of(others, keys="", benchmark=None, **flags):
    table = f"[vllm_benchmark.command]\n{keys}\nothers = {json.dumps(others)}\n"
    Path("config.toml").write_text(VLLM[: VLLM.index("[vllm_benchmark")] + table + VLLM[VLLM.index("[[vllm") :])
    config = VendorConfig("config.toml", None, benchmark)
    return *config.load(flags), " ".join(config.notes)


@pytest.mark.parametrize(
    ("others", "wanted"),
    [
        ("--num_prompts=7", {"requests": 7}),
        ("", {"requests": 5, "input_len": 1024, "output_len": 128}),
        ("--input-len 50 --random-input-len 60 --output-len 9", {"input_len": 50, "output_len": 9}),
        ("--random-input-len 60 --random-prefix-len 40", {"input_len": 100, "prefix_len": 40}),
        ("--random-range-ratio 0.5", {"length_spread": pytest.approx(np.linspace(0.5, 1.5, 9999).std(), 1e-3)}),
        ("--dataset-name sonnet --sonnet-input-len 500", {"input_len": 500, "prefix_len": 200, "output_len": 150}),
        ("--dataset-name prefix_repetition --prefix-repetition-suffix-len 4", {"input_len": 260, "prefix_len": 256}),
        ("--dataset-name sharegpt --sharegpt-output-len 33", {"input_len": 217, "output_len": 33}),
        ("--request-rate 2.5 --burstiness 0.5 --seed 3", {"rate": 2.5, "burstiness": 0.5, "seed": 3}),
        ("--ramp-up-strategy linear --ramp-up-start-rps 1 --ramp-up-end-rps 4", {"rate": 1, "ramp_to": 4}),
        ("--num-prompts $CONCURRENCY --max-concurrency ${MAX_NUM_SEQS}", {"requests": 12, "concurrency": 8}),
    ],
)
def test_the_benchmarks_options_make_the_load(others, wanted):
    load, _, notes = load_of(others, "num_prompts = 5")
    assert {name: load[name] for name in wanted} == wanted
    assert "leaves out" not in notes and ("is held at" in notes) == ("$" in others)


def test_a_pace_in_the_options_replaces_its_field_unless_it_names_that():
    assert load_of("--max-concurrency $CONCURRENCY --request-rate $REQUESTRATE")[1] == Dial("concurrency", 1, 12)
    load, dial, notes = load_of("--max-concurrency 3")
    assert (load["concurrency"], dial) == (3, None) and "replaces CONCURRENCY" in notes


def test_the_benchmark_may_have_the_fields_of_the_load():
    Path("config.toml").write_text(
        VLLM.replace('vllm.target_field]]\nname = "CON', 'ais_bench.target_field]]\nname = "CON')
    )
    assert VendorConfig("config.toml", None, "ais_bench").load({})[1] == Dial("concurrency", 1, 12)


def test_what_is_assumed_or_left_out_of_the_load_is_named():
    notes = load_of("--ignore-eos --temperature 0 --num-warmups=4 --dataset-name hf --hf-output-len 8")[2]
    assert "leaves out the benchmark's --temperature, --num-warmups." in notes
    assert "hf is not read" in notes and "so --input-len 1024 is assumed" in notes
    assert "assumed" not in load_of("", input_len=5, output_len=5)[2]
    with pytest.raises(InputError, match=r"config.toml: the benchmark's --num-prompts needs a number.*\$COUNT"):
        load_of("--num-prompts $COUNT")


@pytest.mark.parametrize(("benchmark", "requests"), [("ais_bench", 20), ("vllm_benchmark", 10), (None, 10)])
def test_the_chosen_benchmark_comes_first_and_borrows_what_it_lacks(benchmark, requests):
    keys = 'others = "--num-prompts 10 --random-input-len 77"\n[ais_bench.command]'
    load, _, notes = load_of("--num-prompts 20", keys, benchmark)
    assert (load["requests"], load["input_len"]) == (requests, 77)
    assert ("[vllm_benchmark] is followed" in notes) == (benchmark == "ais_bench")


def test_fields_in_small_letters_and_those_of_the_load_reach_the_server():
    text = VLLM.replace("$EAGER", "--max-num-batched-tokens $BUDGET").replace('"MAX_NUM_SEQS"', '"max_num_seqs"')
    text += '[[vllm.target_field]]\nname = "budget"\ndtype = "times"\n'
    Path("config.toml").write_text(text + 'dtype_param = { target_name = "CONCURRENCY", product = 100 }')
    found = tune(config="config.toml", trials=2)
    assert len({each["settings"]["max_num_seqs"] for each in found["trials"]}) == 2
    assert found["best"]["settings"]["max_num_batched_tokens"] == 1200
    assert any("depends on CONCURRENCY" in each["text"] for each in found["warnings"])


def test_with_fields_of_both_engines_the_choice_is_named_or_made():
    Path("config.toml").write_text(VLLM + MINDIE[MINDIE.index("[[mindie") :])
    unasked, asked = (tune(config="config.toml", trials=1, engine=engine) for engine in (None, "vllm"))
    assert (unasked["engine"], asked["engine"]) == ("mindie", "vllm")
    assert ["both engines" in str(each["warnings"]) for each in (unasked, asked)] == [True, False]


def test_vllms_fields_reach_the_command_and_the_table(foothill):
    Path("config.toml").write_text(VLLM, encoding="utf-8-sig")
    found = document(foothill, "tune", "--config", "config.toml", "--csv", ".")
    assert (found["bounds"]["tpot_ms"], len(found["trials"]), found["best"]["load"]["concurrency"]) == (80, 16, 12)
    assert "--port 8123" in found["command"] and "--enforce-eager" not in found["command"]
    assert any("+SUM" in warning["text"] for warning in found["warnings"])

    (table,) = Path().glob("data_storage_*.csv")
    rows = list(csv.DictReader(table.read_text().splitlines()))
    figures = ["generate_speed", "time_to_first_token", "time_per_output_token", "success_rate", "throughput"]
    fields = ["MAX_NUM_SEQS", "EAGER", "'+SUM", "CONCURRENCY", "REQUESTRATE"]
    assert list(rows[0]) == [
        *figures,
        *fields,
        "error",
        "backup",
        "duration",
        "real_evaluation",
        "fitness",
        "num_prompts",
    ]
    assert not any(cell.startswith(tuple("=+-@")) for row in rows for cell in row.values())
    speed, ttft, tpot = (float(rows[0][name]) for name in figures[:3])
    fitness = 0.4 * 1000 / speed + 0.2 * math.exp(3 * (ttft / 1.5 - 1)) + 0.3 * math.exp(3 * (tpot / 0.08 - 1)) + 0.1
    assert float(rows[0]["fitness"]) == pytest.approx(fitness)


def test_mindies_fields_reach_a_copy_of_its_config_and_beat_the_baseline():
    Path("config.toml").write_text(MINDIE)
    Path("config.json").write_text(json.dumps(SERVER))
    found = tune(config="config.toml", input_len=300, output_len=32, requests=60, trials=14)
    assert found["bounds"]["tpot_ms"] is None
    assert found["best"]["output_throughput"] > 1.5 * found["trials"][0]["output_throughput"]
    values, config = found["best"]["values"], found["mindie_config"]
    assert values["tp"] * values["dp"] == 4 and config["ServerConfig"]["port"] == 7
    assert config["BackendConfig"]["ScheduleConfig"]["maxPrefillBatchSize"] == values["max_prefill_batch_size"]
    assert json.loads(Path("config.json").read_text()) == SERVER
    Path("best.json").write_text(json.dumps(config))
    assert (
        simulate(mindie_config="best.json", **found["best"]["load"])["output_throughput"]
        == found["best"]["output_throughput"]
    )


def test_letter_case_does_not_matter_and_a_misspelt_key_is_named():
    Path("config.toml").write_text(
        VLLM.replace("ttft_slo", "TTFT_SLO").replace("tpot_slo", "tpot_sol").replace("range", "Range")
    )
    found = tune(config="config.toml", trials=1)
    assert found["bounds"]["ttft_ms"] == 1500 and any("tpot_sol" in each["text"] for each in found["warnings"])


def test_two_zero_penalties_mean_no_bounds():
    Path("config.toml").write_text("ttft_penalty = 0\ntpot_penalty = 0\n" + VLLM)
    assert tune(config="config.toml", trials=2)["best"]


@pytest.mark.parametrize(
    ("field", "choices"),
    [
        ({"dtype": "int", "min": 2.5, "max": 4}, [2, 3, 4]),
        ({"dtype": "bool", "min": 0, "max": 1}, [False, True]),
        ({"dtype": "range", "min": 10, "max": 35, "dtype_param": 10}, [10, 20, 30]),
        ({"dtype": "float", "min": 0.5, "max": 0.5}, [0.5]),
        ({"dtype": "int", "min": 1, "max": 9, "constant": 7}, [7]),
        ({"dtype": "enum", "min": 0, "max": 0, "dtype_param": [1, 2], "value": 2}, [2]),
        ({"dtype": "enum", "dtype_param": [1, 2]}, [1, 2]),
        ({"dtype": "bool"}, [False, True]),
        ({"dtype": "str", "value": "AIV"}, ["AIV"]),
    ],
)
def test_choices(field, choices):
    assert list(Field(name="x", **field).choices()) == choices


@pytest.mark.parametrize(
    ("field", "text", "choice"),
    [
        ({"dtype": "range", "min": 0, "max": 100, "dtype_param": 10}, "68.0", 70),
        ({"dtype": "ratio", "min": 0, "max": 1, "dtype_param": "a"}, "10", 0.25),
        ({"dtype": "enum", "dtype_param": ["--x", "", "--y"]}, "--x", "--x"),
        ({"dtype": "enum", "dtype_param": ["--x", "", "--y"], "value": "--y"}, "gone", "--y"),
        ({"dtype": "bool"}, "False", False),
    ],
)
def test_an_earlier_trials_value_is_found_among_the_choices(field, text, choice):
    made = Field(name="X", **field)
    assert made.choices()[made.index_in({"x": text, "a": "40"})] == choice


BOTH = {"target_names": ["a", "b"], "product": 24}


@pytest.mark.parametrize(
    ("field", "chosen", "values"),
    [
        ({"dtype": "ratio", "dtype_param": "a"}, 0.5, (5, 2, 2)),
        ({"dtype": "ratio", "dtype_param": "a", "config_position": "S.maxPrefillBatchSize"}, 0.1, (5, 2, 1)),
        ({"dtype": "share", "dtype_param": "a", "min": 1, "max": 8}, None, (5, 2, 4)),
        ({"dtype": "times", "dtype_param": {"target_name": "a", "product": 3}}, None, (5, 2, 15)),
        (
            {"dtype": "factories", "dtype_param": {"target_name": "b", "product": 5, "dtype": "float"}},
            None,
            (5, 2, 2.5),
        ),
        ({"dtype": "ternary_times", "dtype_param": BOTH}, None, (5, 2, 240)),
        ({"dtype": "ternary_factories", "dtype_param": BOTH}, None, (4, 2, 3)),
        ({"dtype": "ternary_factories", "dtype_param": BOTH | {"max_value": 2}}, None, (6, 2, 2)),
        (
            {
                "dtype": "ternary_factories",
                "dtype_param": BOTH | {"min_value": 6, "priority": ["b", "a"], "priority_policy": "fixed"},
            },
            None,
            (2, 2, 6),
        ),
    ],
)
def test_fields_that_follow_from_others(field, chosen, values):
    fields = [Field(name="x", **field), *(Field(name=name, dtype="int", min=1, max=8) for name in "ab")]
    assert resolve(fields, {"x": chosen, "a": 5, "b": 2}) == dict(zip("abx", values, strict=True))


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("min = 2\n", "min = 200\n", "max_batch_size: min is above max"),
        ('dtype_param = "max_batch_size"', 'dtype_param = "absent"', "follows from absent"),
        ('dtype_param = "max_batch_size"', 'dtype_param = "max_prefill_batch_size"', "follow from each other"),
        ("dtype_param = [1, 2, 4]", "", "tp: the dtype_param"),
        ('dtype = "int"\nvalue', 'dtype = "integer"\nvalue', "target_field.1.dtype"),
        ("ttft_slo = 1", "ttft_slo = 0", "ttft_slo"),
    ],
)
def test_a_bad_field_is_named(old, new, words):
    Path("config.toml").write_text(MINDIE.replace(old, new))
    with pytest.raises(InputError, match=f"config.toml.*{words}"):
        tune(QWEN, config="config.toml", input_len=9, output_len=9)


@pytest.mark.parametrize("text", [VLLM, MINDIE], ids=["vllm", "mindie"])
def test_a_damaged_file_is_tuned_or_refused(text):
    Path("config.toml").write_text(text)
    options = {"cards": 4, "input_len": 9, "output_len": 2, "requests": 2, "trials": 1}
    survives(Path("config.toml"), lambda: tune(QWEN, config="config.toml", **options), 60)
