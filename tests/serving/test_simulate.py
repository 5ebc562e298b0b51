"""`foothill simulate`, and the mechanisms that it should show."""

import subprocess
import sys

import pytest

from foothill._io.errors import InputError
from foothill._serving.simulation import simulate
from foothill._serving.workload import make_load, make_requests
from serving.common import DEEPSEEK, QWEN, document, refusal

LOAD = ["--input-len", 512, "--output-len", 64, "--requests", 100]


def run(**options):
    return simulate(QWEN, **{"tp": 4, "input_len": 512, "output_len": 64, "requests": 100, "concurrency": 16} | options)


def warned(found):
    return {warning["name"] for warning in found["warnings"]}


@pytest.mark.parametrize("engine", ["vllm", "mindie"])
def test_the_figures_are_those_of_vllm_bench_serve(foothill, engine):
    bounds = ["--goodput", "ttft:1e6", "tpot:1"]
    found = document(foothill, "simulate", QWEN, "--tp", 4, "--engine", engine, *LOAD, "--concurrency", 10, *bounds)
    assert (found["format"], found["completed"], found["failed"], found["request_goodput"]) == (1, 100, 0, 0)
    assert (found["total_input_tokens"], found["total_output_tokens"]) == (51_200, 6400)
    assert found["output_throughput"] == pytest.approx(6400 / found["duration"])
    assert found["mean_e2el_ms"] == pytest.approx(found["mean_ttft_ms"] + 63 * found["mean_tpot_ms"])
    assert found["request_throughput"] * found["mean_e2el_ms"] / 1e3 == pytest.approx(10, rel=0.05)
    assert found["median_ttft_ms"] <= found["p99_ttft_ms"]
    assert 0 < found["error_band"]["tpot"] < found["error_band"]["p90"]["tpot"]


@pytest.mark.parametrize("model", [[QWEN], ["--serve-command", f"vllm serve {QWEN}"]])
def test_goodput_takes_several_words_wherever_the_model_is(foothill, model):
    found = document(foothill, "simulate", "--tp", 4, *LOAD, "--goodput", "ttft:1e6", "tpot:1", *model)
    assert (found["completed"], found["request_goodput"]) == (100, 0)


def test_the_text_says_predicted_and_the_page_is_written(foothill, tmp_path):
    done = foothill("simulate", QWEN, "--tp", 4, *LOAD, "--rate", 2, "--html", tmp_path / "page.html")
    assert "Predicted: 100 completed" in done.out and "Limit:" in done.out
    assert "qwen3-32b" in (tmp_path / "page.html").read_text()


def test_it_does_not_import_torch():
    call = f"simulate({QWEN!r}, tp=4, input_len=8, output_len=8)"
    source = f"import sys; from foothill._serving.simulation import simulate; {call}; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", source]).returncode == 0


def test_a_seed_fixes_the_outcome():
    options = {"concurrency": None, "rate": 5, "length_spread": 0.6, "draft_tokens": 2}
    assert run(seed=1, **options) == run(seed=1, **options)
    assert run(seed=1, **options)["mean_ttft_ms"] != run(seed=2, **options)["mean_ttft_ms"]


def test_without_graphs_the_host_sets_the_pace():
    eager, graphs = run(graph_mode="none"), run(graph_mode="full_decode_only")
    assert eager["median_itl_ms"] > 1.5 * graphs["median_itl_ms"]
    assert eager["limit"]["name"] == "host"
    assert "host_bound" in warned(eager) - warned(graphs)


def test_a_batch_above_the_largest_graph_falls_off_a_cliff():
    captured, beyond = (run(concurrency=size, max_num_seqs=size, engine_version="0.23") for size in (24, 20))
    assert beyond["median_itl_ms"] > 1.5 * captured["median_itl_ms"]
    assert "eager_cliff" in warned(beyond) - warned(captured)
    assert "eager_cliff" not in warned(run(concurrency=20, max_num_seqs=20))  # newer releases capture a full batch


def test_chunks_shorten_the_stalls_of_decoding():
    small, large = (run(input_len=6000, max_num_batched_tokens=tokens) for tokens in (1024, 16384))
    assert 3 * small["p99_itl_ms"] < large["p99_itl_ms"]


def test_vllm_v0_takes_in_a_whole_burst_before_its_first_step():
    first = [
        run(engine_version="0.9.1", input_len=8, output_len=2, concurrency=None, requests=count) for count in (100, 300)
    ]
    few, many = (each["distributions"]["ttft_ms"][0] for each in first)
    assert many == pytest.approx(3 * few, rel=0.1)


@pytest.mark.parametrize("spread", [0.1, 0.5, 1.1, 3])
def test_sampled_lengths_have_their_mean_and_spread(spread):
    load = make_load({"input_len": 5000, "output_len": 9, "length_spread": spread, "requests": 20_000})
    lengths = make_requests(load).trace.inputs
    assert (lengths.mean(), lengths.std()) == pytest.approx((5000, 5000 * spread), rel=0.03)


def test_a_shared_prefix_is_computed_once():
    cached, plain = (run(input_len=4096, prefix_len=3968, prefix_cache=is_on) for is_on in (True, False))
    assert cached["pools"][0]["prefix_cache_tokens"] == 99 * 3968
    assert 2 * cached["mean_ttft_ms"] < plain["mean_ttft_ms"]


def test_a_small_cache_preempts():
    found = run(output_len=600, max_model_len=2048, settings={"kv_blocks": 60})
    assert (found["completed"], found["limit"]["name"]) == (100, "kv_cache")
    assert "preemption" in warned(found)


def test_replicas_share_the_load():
    assert run(replicas=2, concurrency=32, requests=200)["output_throughput"] == pytest.approx(
        2 * run()["output_throughput"], rel=0.03
    )


def test_a_split_keeps_prompts_from_stalling_decodes():
    split = run(input_len=4000, prefill_tp=4)
    assert (split["cards"], split["limit"]["name"]) == (8, "prefill_pool")
    assert 3 * split["p99_itl_ms"] < run(input_len=4000, replicas=2)["p99_itl_ms"]
    pulled, pushed = (
        run(input_len=4000, prefill_tp=4, concurrency=1, requests=2, settings={"kv_transfer": way})
        for way in ("pull", "push")
    )
    assert pushed["mean_ttft_ms"] < pulled["mean_ttft_ms"]


def test_speculation_pays_only_if_drafts_are_kept():
    lucky, unlucky = (
        run(draft_tokens=2, acceptance=rates, concurrency=2)["mean_tpot_ms"] for rates in ("0.9,0.7", "0,0")
    )
    assert 1.5 * lucky < run(concurrency=2)["mean_tpot_ms"] < unlucky


def test_overload_shows_in_ttft_for_vllm_and_in_tpot_for_mindie():
    vllm, mindie = (run(engine=engine, max_num_seqs=4, concurrency=None, rate=6) for engine in ("vllm", "mindie"))
    assert vllm["mean_ttft_ms"] > 10 * mindie["mean_ttft_ms"] and mindie["mean_tpot_ms"] > 3 * vllm["mean_tpot_ms"]
    assert "overload" in warned(vllm) and {"overfull_batch", "short_run"} <= warned(mindie)


def test_refused_requests_have_a_reason():
    found = run(length_spread=0.5, max_model_len=700)
    assert found["completed"] + found["rejected"]["too_long"] == 100 > found["completed"]
    assert run(max_model_len=100)["limit"]["name"] == "nothing_served"


def test_a_window_counts_only_what_has_ended():
    found = run(concurrency=None, rate=1, arrival="constant", window=20, requests=None)
    assert found["duration"] == 20 and found["completed"] + found["unfinished"] == 20 > found["completed"]


def test_experts_across_ranks():
    found = simulate(DEEPSEEK, device="A3", tp=8, ep=16, quant="w8a8", input_len=512, output_len=16, requests=20)
    assert (found["cards"], found["settings"]["dp"], found["completed"]) == (16, 2, 20)
    assert "unmeasured" in warned(found)
    # No rank has room for a copy of its own, and without expert parallelism it gets none either.
    sliced = simulate(DEEPSEEK, device="A3", tp=8, dp=2, quant="w8a8", input_len=512, output_len=16, requests=20)
    assert sliced["pools"][0]["kv_cache_tokens"] == pytest.approx(found["pools"][0]["kv_cache_tokens"], rel=0.2)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (LOAD, "does not fit"),
        (["--tp", 3, *LOAD], "does not divide"),
        (["--tp", 4], "--input-len"),
        (["--tp", 4, *LOAD, "stray"], "unexpected argument 'stray'"),
        (["--tp", 4, *LOAD, "--rate", -1], "--rate"),
        (["--tp", 4, *LOAD, "--rate", "nan"], "--rate"),
        (["--tp", 4, *LOAD, "--concurrency", 0], "--concurrency"),
        (["--tp", 4, *LOAD, "--engine", "tgi"], "engine"),
        (["--tp", 4, *LOAD, "--engine", "mindie", "--graph-mode", "full"], "graph_mode is not a setting of mindie"),
        (["--tp", 4, *LOAD, "--set", "speed=11"], "--set speed=11"),
        (["--tp", 4, *LOAD, "--goodput", "fast"], "--goodput fast"),
        (["--tp", 4, "--workload", "absent.csv"], "absent.csv"),
        (["--tp", 4, "--input-len", 8, "--output-len", 10**7, "--requests", 10**6], "at most"),
        (["--tp", 4, *LOAD, "--json", f"{QWEN}/config.json"], "also an input"),
    ],
)
def test_bad_input_is_named(foothill, arguments, words):
    assert words in refusal(foothill, "simulate", QWEN, *arguments)


def test_a_misspelt_keyword_is_refused():
    with pytest.raises(InputError, match="concurency"):
        run(concurency=4)
