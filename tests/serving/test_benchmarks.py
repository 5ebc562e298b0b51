"""The results of `vllm bench`, AISBench and evalscope, as runs."""

import json
from pathlib import Path

import pytest

from foothill._io.errors import InputError
from foothill._measured import commands
from foothill._serving.comparison import read_runs
from foothill._serving.readers.context import Context
from foothill._serving.settings import Given
from foothill._serving.simulation import simulate
from mutation import survives
from serving.common import QWEN

LOAD = {"input_len": 200, "output_len": 20, "requests": 8}
SAVED = {"completed": 8, "total_input_tokens": 1600, "total_output_tokens": 160, "max_concurrency": 4}
SAVED |= {"output_throughput": 80, "mean_ttft_ms": 240, "mean_tpot_ms": 40}
PRINTED = """\
============ Serving Benchmark Result ============
Successful requests:                     8
Maximum request concurrency:             4
Total input tokens:                      1600
Total generated tokens:                  160
Mean TTFT (ms):                          240
"""
ARGUMENTS = (
    "Namespace(dispatch_function=<function cmd at 0x7f>, dataset_name='{}', sonnet_prefix_len=200, tokenizer=None, "
    "random_prefix_len=128, prefix_repetition_prefix_len=150, prefix_repetition_num_prefixes=2, request_rate=inf)\n"
)
AIS_BENCH = {
    "set.csv": "Performance Parameters,Stage,Average,Min,Median,P99,N\nTTFT,total,240.0 ms,9 ms,230 ms,300 ms,8\n"
    "TPOT,total,40.0 ms,9 ms,40 ms,41 ms,8\nInputTokens,total,200,200,200,200,8\nOutputTokens,total,20,20,20,20,8\n",
    "set.json": {
        "Benchmark Duration": {"total": "2000.0 ms"},
        "Total Requests": {"total": 8},
        "Success Requests": {"total": 8},
        "Max Concurrency": {"total": 4},
        "Output Token Throughput": {"total": "80.0 token/s"},
    },
}
OLD_EVALSCOPE = {"Number of concurrency": 4, "Total requests": 8, "Succeed requests": 8}
OLD_EVALSCOPE |= {"Average input tokens per request": 200.0, "Average output tokens per request": 20.0}
OLD_EVALSCOPE |= {"Average time to first token (s)": 0.24, "Average time per output token (s)": 0.04}
OLD_EVALSCOPE |= {"Output token throughput (tok/s)": 80.0, "Average latency (s)": 1.0}
EVALSCOPE = {
    "benchmark_summary.json": {"Concurrency": 4, "Request Rate (req/s)": -1, "Total Requests": 8, "Success Requests": 8}
    | {"Avg Input Tokens": 200, "Avg Output Tokens": 20, "Avg TTFT (ms)": 240, "Avg TPOT (ms)": 40}
    | {"Output Throughput (tok/s)": 80, "Avg Latency (s)": 1.0},
    "benchmark_percentile.json": [{"Percentiles": "99%", "TTFT (ms)": 300, "Latency (s)": 1.5}],
    "benchmark_args.json": {"model": "m", "rate": -1, "dataset": "random", "prefix_length": 0},
}


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(files):
    for name, content in files.items():
        Path(name).write_text(content if isinstance(content, str) else json.dumps(content))
    return list(files)


def run_of(content, **told):
    (run,) = read_runs(save({"result": content}), Context(model=QWEN, given=Given({"tp": 4}), **told))
    return run


def predicted(**options):
    found = simulate(QWEN, tp=4, **LOAD | options)
    return found["mean_ttft_ms"], found["total_token_throughput"]


def figures(run):
    assert run.reason is None
    found = run.setup.predict()
    return found["ttft_mean_ms"], found["total_tok_s"]


@pytest.mark.parametrize("files", [AIS_BENCH, EVALSCOPE, {"summary.json": OLD_EVALSCOPE}])
def test_any_file_of_a_result_or_its_folder_is_one_run(files):
    names = save(files)
    for paths in (["."], names, names[-1:]):
        report = commands.compare(paths, model=QWEN, tp=4)
        (row,) = report["rows"]
        assert [row["measured"][name] for name in ("ttft_mean_ms", "tpot_mean_ms", "output_tok_s")] == [240, 40, 80]
        assert row["measured"]["ttft_p99_ms"] == (300 if len(files) > 1 else None)
        assert (row["predicted"]["ttft_mean_ms"], row["predicted"]["total_tok_s"]) == predicted(concurrency=4)
        assert not report["left_out"] and all("host decides" in note for note in report["notes"])


def test_a_rate_that_is_not_saved_shows_in_the_figures():
    slow = AIS_BENCH["set.json"] | {"Benchmark Duration": {"total": "17000 ms"}}
    (run,) = read_runs(save(AIS_BENCH | {"set.json": slow})[:1], Context(model=QWEN))
    assert run.setup.load.rate == 0.5 and "--rate" in run.remarks[0]


def test_half_a_result_names_the_other_half():
    with pytest.raises(InputError, match=r"put set\.json beside it"):
        commands.compare(save({"set.csv": AIS_BENCH["set.csv"]}), model=QWEN)


def test_answers_that_were_not_streamed_have_no_first_token():
    measured = run_of(OLD_EVALSCOPE | {"Average time to first token (s)": 1.0}).measured
    assert (measured["ttft_mean_ms"], measured["tpot_mean_ms"], measured["e2e_mean_ms"]) == (None, None, 1000)


RAMP = {"rate": 1, "ramp_to": 9, "ramp": "exponential"}
DRAFTS = {"draft_tokens": 2, "acceptance": [0.5, 0.25]}


@pytest.mark.parametrize(
    ("content", "told", "options"),
    [
        (SAVED | {"ramp_up_strategy": "exponential", "ramp_up_start_rps": 1, "ramp_up_end_rps": 9}, {}, RAMP),
        ("Traffic ramp-up strategy: exponential.\nWill increase RPS from 1 to 9 RPS over it.\n" + PRINTED, {}, RAMP),
        (SAVED | {"random_prefix_len": "128"}, {}, {"prefix_len": 128}),
        (SAVED, {"prefix_len": 128, "warm_prefix": True}, {"prefix_len": 128, "warm_prefix": True}),
        (ARGUMENTS.format("random") + PRINTED, {}, {"prefix_len": 128}),
        (ARGUMENTS.format("sharegpt") + PRINTED, {}, {}),
        (SAVED | {"spec_decode_per_position_acceptance_rates": [0.5, 0.25]}, {}, DRAFTS),
        (PRINTED + "Per-position acceptance (%):\n  Position 0:   50.00\n  Position 1:   25.00\n", {}, DRAFTS),
        (SAVED | {"input_lens": [200] * 8, "output_lens": [20] * 8}, {}, {}),
        (
            {"completed": 8, "total_input_tokens": 1600, "total_token_throughput": 900, "max_concurrency": 4},
            {},
            {"output_len": 0},
        ),
        (
            "Throughput: 4.00 requests/s, 880.00 total tokens/s, 80.00 output tokens/s\n"
            "Total num prompt tokens:  1600\nTotal num output tokens:  160\n",
            {},
            {"concurrency": None},
        ),
    ],
)
def test_a_run_is_predicted_as_it_was_made(content, told, options):
    assert figures(run_of(content, **told)) == predicted(**{"concurrency": 4} | options)


def test_several_prefixes_are_kept_by_a_calibration():
    log = ARGUMENTS.format("prefix_repetition") + PRINTED
    trace = run_of(log).setup.requests.trace
    assert (sorted(trace.prefix_ids), trace.prefix_unit) == ([0] * 4 + [1] * 4, 150)
    commands.calibrate(["result"], model=QWEN, tp=4, out="fit")
    again = commands.calibrate(save({"more": SAVED}), model=QWEN, tp=4, out="fit")
    assert again["serving"]["deployments"][0]["runs"] == 2


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (SAVED | {"num_prompts": 16}, "8 of its requests failed"),
        (SAVED | {"backend": "sglang-oai"}, "SGLang"),
        ("Backend:   sglang\n" + PRINTED, "SGLang"),
        ({"avg_latency": 1.5, "latencies": [1.5]}, "vllm bench latency"),
        ("Avg latency: 1.5 seconds\n", "vllm bench latency"),
        ({"elapsed_time": 2, "total_num_tokens": 1760, "requests_per_second": 4}, "vllm bench throughput"),
    ],
)
def test_what_cannot_be_fitted_is_named(content, words):
    with pytest.raises(InputError, match=words):
        commands.calibrate(save({"result": content}), model=QWEN, engine="vllm", out="fit")


@pytest.mark.parametrize("name", [*AIS_BENCH, *EVALSCOPE, "log"])
def test_damaged_results_are_read_or_refused(name):
    save(AIS_BENCH | EVALSCOPE | {"log": ARGUMENTS.format("prefix_repetition") + PRINTED})
    path = "benchmark_summary.json" if name in EVALSCOPE else name
    context = Context(model=QWEN, given=Given({"tp": 4}))
    survives(Path(name), lambda: read_runs([path], context), 40)
