"""`foothill calibrate` and `foothill compare` on serving runs."""

import csv
import json
import shutil

import pytest

from foothill import _core
from foothill._measured import commands
from foothill._serving.constants import BUILT_IN
from foothill._serving.fits import read_fits
from foothill._serving.metrics import summarise, timings_of
from foothill._serving.readers.context import Context
from foothill._serving.readers.run_table import read_runs
from foothill._serving.settings import make_settings
from foothill._serving.simulation import simulate
from foothill._serving.simulator import Simulator
from foothill._serving.workload import make_load, make_requests
from mutation import survives
from serving.common import DATA, QWEN, document, needs_shared, refusal
from support import ROOT

MODELS = ROOT / "examples/models"
TABLE = """\
id,model,hardware,cards,engine,engine_version,tp,pd,exec_mode,input_len,output_len,arrival,rate_rps,concurrency,num_requests,tpot_mean_ms,output_tok_s
a,Qwen3-32B,Atlas 800T A2,4,vllm-ascend,0.18.0,4,,eager,200,20,closed,,4,8,80.5,45
b,Qwen3-32B,910B3,4,mindie,2.2.RC1,2,,atb,200,20,poisson,2,,8,40,
c,Qwen3-32B,910B3,8,vllm-ascend,,4,1P(tp4)+1D(tp4),P piecewise; D full_decode_only,200,20,burst,,,8,30,
d,Unheard-of,910B3,1,mindie,,1,,,200,20,burst,,,8,30,
"""
PRINTED = """\
Traffic request rate: inf
Maximum request concurrency: 4
============ Serving Benchmark Result ============
Successful requests:                     8
Total input tokens:                      1600
Total generated tokens:                  160
Output token throughput (tok/s):         45.00
---------------Time to First Token----------------
Mean TTFT (ms):                          310.50
==================================================
"""
OPERATORS = "batch_size,max_seq_len,op_name,call_count,host_setup_time,host_execute_time,kernel_execute_time\n"


def real_run(concurrency, input_len):
    """On a server with a slower host and slower kernels than the built-in one."""
    constants = (
        BUILT_IN["vllm"].scaled(["piecewise_layer_seconds", "delay_seconds"], 1.8).scaled(["prefill_scale"], 1.4)
    )
    load = {"input_len": input_len, "output_len": 32, "concurrency": concurrency, "requests": 3 * concurrency}
    run = Simulator.load(QWEN, None, None).run(
        make_settings({"tp": 4, "graph_mode": "piecewise"}), make_requests(make_load(load)), constants
    )
    return summarise(timings_of(run)) | {
        "model_id": QWEN,
        "max_concurrency": concurrency,
        "request_rate": "inf",
        "tp": "4",
    }


@pytest.fixture
def table(tmp_path):
    (tmp_path / "runs.csv").write_text(TABLE)
    return tmp_path / "runs.csv"


def test_compare_predicts_each_row_as_simulate_does(foothill, table):
    rows = document(foothill, "compare", table, "--models", MODELS)["rows"]
    assert [(row["id"], row["measured"]["tpot_mean_ms"]) for row in rows] == [
        ("a", 80.5),
        ("b", 40),
        ("c", 30),
        ("d", 30),
    ]
    alike = [
        {"tp": 4, "engine_version": "0.18", "graph_mode": "none", "concurrency": 4},
        {"tp": 2, "replicas": 2, "engine": "mindie", "rate": 2},
        {
            "tp": 4,
            "prefill_tp": 4,
            "graph_mode": "full_decode_only",
            "settings": {"prefill.graph_mode": "piecewise"},
        },
    ]
    for row, options in zip(rows, alike, strict=False):
        found = simulate(QWEN, input_len=200, output_len=20, requests=8, **options)
        assert [row["predicted"][key] for key in ("tpot_mean_ms", "ttft_mean_ms", "output_tok_s")] == [
            found[key] for key in ("mean_tpot_ms", "mean_ttft_ms", "output_throughput")
        ]
    assert rows[3]["predicted"] is None and "Unheard-of" in rows[3]["reason"]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        ({"model": "org/Qwen3-32B-W8A8", "cards": "4"}, {"tp": 4, "quant": "w8a8"}),
        ({"quant": "W8A8C8", "max_model_len": "32K"}, {"quant": "w8a8", "kv_quant": "int8", "max_model_len": 32768}),
        ({"exec_mode": "FULL_DECODE_ONLY + MTP 2"}, {"graph_mode": "full_decode_only", "draft_tokens": 2}),
        (
            {
                "arrival": "Closed loop",
                "rate_rps": "0",
                "input_len": "~0.2k",
                "max_num_seqs": "default",
                "npu_mem_gb": "64G",
            },
            {},
        ),
        ({"pd": "2P1D", "tp": "2"}, {"tp": 2, "prefill.replicas": 2}),
        ({"pd": "P: tp4; D: tp2", "cards": "12"}, {"tp": 2, "replicas": 2, "prefill.tp": 4, "prefill.replicas": 2}),
        ({"pd": "2P(tp8)+1D(tp4)", "cards": "12"}, {"tp": 4, "prefill.tp": 8}),
        (
            {"pd": "1p1d", "tp": "4", "exec_mode": "P default; D eager", "max_batched_tokens": "P 8192, D 64"},
            {"tp": 4, "graph_mode": "none", "max_num_batched_tokens": 64}
            | {"prefill.graph_mode": None, "prefill.max_num_batched_tokens": 8192},
        ),
        ({"model": "deepseek-v3", "tp": "8", "dp": "4", "ep": "on"}, {"tp": 8, "dp": 4, "ep": 32}),
    ],
)
def test_cells_as_people_write_them(tmp_path, cells, values):
    row = {"model": "qwen3-32b", "input_len": "200", "output_len": "20", "concurrency": "4"} | cells
    with open(tmp_path / "runs.csv", "w", newline="") as file:
        csv.writer(file).writerows([row, row.values()])
    (run,) = read_runs(str(tmp_path / "runs.csv"), Context(models=str(MODELS)))
    assert run.reason is None
    assert run.setup.settings == make_settings(values if values.keys() & {"tp", "quant"} else values | {"tp": 2})
    assert run.setup.requests.load == make_load({"input_len": 200, "output_len": 20, "concurrency": 4, "requests": 16})


def test_the_printed_result_of_a_benchmark_is_read_as_the_saved_one(foothill, tmp_path):
    totals = {"completed": 8, "total_input_tokens": 1600, "total_output_tokens": 160, "max_concurrency": 4}
    (tmp_path / "saved").write_text(json.dumps(totals | {"output_throughput": 45, "mean_ttft_ms": 310.5}))
    (tmp_path / "printed").write_text(PRINTED * 2)
    found = document(foothill, "compare", "saved", "printed", "--model", QWEN)
    saved, *printed = ([row["predicted"], row["measured"]] for row in found["rows"])
    assert printed == [saved, saved] and saved[1]["ttft_mean_ms"] == 310.5
    assert "taken for tp 2" in found["notes"][0]


def test_a_calibration_brings_the_release_that_it_was_measured_on(foothill, table):
    table.write_text(
        "model,engine,engine_version,tp,input_len,output_len,num_requests,tpot_mean_ms\nqwen3-32b,vllm,0.9.1,4,99,9,2,150"
    )
    document(foothill, "calibrate", table, "--models", MODELS, "--out", "fit")
    found = simulate(QWEN, tp=4, input_len=99, output_len=9, requests=2, calibration="fit")
    assert found["mean_tpot_ms"] == pytest.approx(150, rel=0.02)


def test_a_table_from_a_spreadsheet_gives_the_same(foothill, table, tmp_path):
    header, *rows = csv.reader(TABLE.replace("80.5", '"80,5"').splitlines())
    with open(tmp_path / "saved.csv", "w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file, delimiter=";").writerows([[name.upper() for name in header], [], *rows])
    plain, saved = (document(foothill, "compare", path, "--models", MODELS) for path in (table, tmp_path / "saved.csv"))
    assert plain["summary"] == saved["summary"]


def test_three_benchmarks_predict_the_others(foothill, tmp_path):
    loads = {"seen": [(1, 300), (8, 2000), (24, 600)], "unseen": [(4, 1000), (16, 1500), (32, 300)]}
    for name, runs in loads.items():
        (tmp_path / name).mkdir()
        for index, run in enumerate(runs):
            (tmp_path / name / f"{index}.json").write_text(json.dumps(real_run(*run)))
    mode = ["--graph-mode", "piecewise"]
    done = foothill("calibrate", tmp_path / "seen", *mode, "--device", "910B3", "--out", tmp_path / "fit")
    assert "3 runs" in done.out, done.err
    before, after = (
        document(foothill, "compare", tmp_path / "unseen", *mode, *more)["summary"]
        for more in ([], ["--calibration", tmp_path / "fit"])
    )
    assert before["tpot"]["median_error"] > 0.25
    assert max(after[name]["p90_error"] for name in ("tpot", "ttft", "throughput")) < 0.1

    own, other = (
        simulate(QWEN, tp=tp, graph_mode="piecewise", input_len=9, output_len=9, calibration=str(tmp_path / "fit"))
        for tp in (4, 8)
    )
    assert own["error_band"]["tpot"] < other["error_band"]["tpot"]
    assert "other_calibration" in [warning["name"] for warning in other["warnings"]]


def test_the_static_files_give_the_hosts_and_the_devices_time(foothill, tmp_path):
    deployment, _ = Simulator.load(QWEN, None, None).priced(make_settings({"tp": 4}))
    calls, seconds = deployment.launches_per_step(), deployment.step_seconds([_core.Span(8, 1, 500)], 8)
    rows = [
        f"8,500,{name},{calls / 2},20,30,{1.5e6 * seconds / calls}\n"
        for name in ("LinearOperation", "PagedAttentionOperation")
    ]
    (tmp_path / "model_decode_op.csv").write_text(OPERATORS + "".join(rows))
    (tmp_path / "mindie_config.json").write_text('{"world_size": 4}')
    document(foothill, "calibrate", tmp_path, "--model", QWEN, "--out", tmp_path / "fit")
    (fit,) = read_fits(str(tmp_path / "fit"))
    assert (fit.constants.launch_seconds, fit.constants.decode_scale) == pytest.approx((50e-6, 1.5))

    document(foothill, "calibrate", tmp_path, "--out", tmp_path / "host")
    (fit,) = read_fits(str(tmp_path / "host"))
    assert (fit.constants.launch_seconds, fit.constants.decode_scale) == pytest.approx(
        (50e-6, BUILT_IN["mindie"].decode_scale)
    )


def test_a_newer_calibration_is_refused_and_kept(foothill, table, tmp_path):
    (tmp_path / "serving.json").write_text('{"format": 2}')
    assert "format 2 is from a newer" in refusal(foothill, "calibrate", table, "--models", MODELS, "--out", tmp_path)
    assert "format 2 is from a newer" in refusal(foothill, "compare", table, "--calibration", tmp_path)
    assert (tmp_path / "serving.json").read_text() == '{"format": 2}'


def test_nothing_usable_says_why_and_writes_nothing(foothill, table, tmp_path):
    assert "--models" in refusal(foothill, "calibrate", table, "--out", tmp_path / "fit")
    assert not (tmp_path / "fit").exists()


@pytest.mark.parametrize("kind", ["table", "saved", "printed"])
def test_damaged_runs_are_compared_or_refused(tmp_path, kind):
    saved = json.dumps({key: value for key, value in real_run(1, 9).items() if "_ms" not in key})
    path = tmp_path / "runs"
    path.write_text({"table": TABLE, "saved": saved, "printed": PRINTED}[kind])
    survives(path, lambda: commands.compare([str(path)], model=QWEN), 60)


@pytest.mark.parametrize("name", ["model_decode_op.csv", "mindie_config.json", "model_config.json", "fit/serving.json"])
def test_damaged_static_files_and_fits_are_used_or_refused(tmp_path, name):
    (tmp_path / "model_decode_op.csv").write_text(f"{OPERATORS}8,500,Linear,64,9,9,50\n8,500,Attention,64,9,9,50\n")
    (tmp_path / "mindie_config.json").write_text('{"world_size": 4}')
    (tmp_path / "model_config.json").write_text('{"num_hidden_layers": 64, "quantize": "w8a8"}')

    def use(fit=str(tmp_path / "fit")):
        if not (name.startswith("fit") and (tmp_path / name).exists()):
            commands.calibrate([str(tmp_path)], model=QWEN, out=fit)
        simulate(QWEN, engine="mindie", tp=4, input_len=9, output_len=2, requests=2, calibration=fit)

    use()
    survives(tmp_path / name, use, 40)


@needs_shared
def test_published_runs(foothill):
    summary = document(foothill, "compare", DATA / "serving/measured.csv")["summary"]
    assert not summary["skipped"]
    errors = summary["median_of_groups"]
    assert errors["tpot"] < 0.25 and errors["throughput"] < 0.2 and errors["ttft"] < 0.35


@needs_shared
def test_three_published_runs_predict_the_others_of_their_deployment(foothill, tmp_path):
    header, *rows = (DATA / "serving/measured.csv").read_text().splitlines(keepends=True)
    rows = [row for row in rows if ",2,mindie,2.2" in row]
    (tmp_path / "seen.csv").write_text("".join([header, *rows[::4]]))
    (tmp_path / "unseen.csv").write_text("".join([header, *(row for row in rows if row not in rows[::4])]))
    shutil.copytree(DATA / "models/Qwen3-30B-A3B", tmp_path / "models/Qwen3-30B-A3B")
    document(foothill, "calibrate", tmp_path / "seen.csv", "--out", tmp_path / "fit")
    summary = document(foothill, "compare", tmp_path / "unseen.csv", "--calibration", tmp_path / "fit")["summary"]
    assert summary["tpot"]["median_error"] < 0.1 and summary["ttft"]["median_error"] < 0.2


def only_row(foothill, table, **cells):
    cells = {
        "model": "qwen3-32b",
        "tp": 4,
        "input_len": 99,
        "output_len": 9,
        "concurrency": 2,
        "tpot_mean_ms": 40,
    } | cells
    table.write_text(f"{','.join(cells)}\n{','.join(map(str, cells.values()))}\n")
    found = document(foothill, "compare", table, "--models", MODELS)
    return found["rows"][0], found["notes"]


@pytest.mark.parametrize(
    ("cells", "named"),
    [
        ({"cards": 2}, "cards is 2"),
        ({"exec_mode": "warp"}, "warp"),
        ({"model": "Qwen3-32B-Distill-Llama-1B"}, "Distill"),
    ],
)
def test_a_row_that_would_be_guessed_at_is_not_predicted(foothill, table, cells, named):
    row, _ = only_row(foothill, table, **cells)
    assert row["predicted"] is None and named in row["reason"]


def test_a_column_that_says_nothing_new_changes_nothing_and_an_unknown_one_is_named(foothill, table):
    (plain, _), (more, notes) = only_row(foothill, table), only_row(foothill, table, engine="vllm", owner="team")
    assert more["predicted"] == plain["predicted"] and "owner" in str(notes)


def test_a_result_without_its_load_needs_to_be_told(foothill, tmp_path):
    (tmp_path / "whole").write_text(PRINTED)
    (tmp_path / "part").write_text(PRINTED.split("\n", 2)[2])
    assert "--concurrency" in refusal(foothill, "calibrate", "part", "--model", QWEN, "--out", "fit")
    whole, told = (
        document(foothill, "compare", *more, "--model", QWEN)["rows"][0]["predicted"]
        for more in (["whole"], ["part", "--concurrency", 4])
    )
    assert told == whole
