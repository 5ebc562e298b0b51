"""What the host and the engine's release add to a step: floors, graphs, drafts and ranks; and the ranges."""

import json
import re
import shlex

import pytest

from foothill import _core
from foothill._measured import commands
from foothill._serving import drafts, graphs
from foothill._serving.constants import BUILT_IN
from foothill._serving.fits import read_fits
from foothill._serving.settings import make_settings
from foothill._serving.simulation import simulate
from foothill._serving.simulator import Simulator
from serving.common import DEEPSEEK, QWEN
from support import ROOT

VLLM = BUILT_IN["vllm"]
LOAD = {"input_len": 64, "output_len": 32, "requests": 8, "concurrency": 2}


def run(model=QWEN, **options):
    return simulate(model, **{"tp": 4} | LOAD | options)


def warnings(found):
    return {warning["name"]: warning["text"] for warning in found["warnings"]}


def compared(tmp_path, **cells):
    cells = {"model": "qwen3-32b", "tp": 4, "input_len": 64, "output_len": 32, "concurrency": 12} | cells
    (tmp_path / "runs.csv").write_text(f"{','.join(cells)},tpot_mean_ms\n{','.join(map(str, cells.values()))},40\n")
    return commands.compare([str(tmp_path / "runs.csv")], models=str(ROOT / "examples/models"))["rows"][0]


def test_a_full_graph_has_a_floor_that_more_cards_do_not_lower():
    floor = 1e3 * (64 * VLLM.replay_layer_seconds + VLLM.step_seconds)
    four, eight = (run(device="A3", quant="w8a8", tp=tp)["median_itl_ms"] for tp in (4, 8))
    assert floor < eight < 1.25 * floor and eight > 0.9 * four


@pytest.mark.parametrize("asked", [None, "full_and_piecewise"])
@pytest.mark.parametrize(("version", "mode"), [("0.20.2rc1", "piecewise"), ("0.21.0rc1", "full_and_piecewise")])
def test_full_graphs_beside_pieces_came_late(version, mode, asked):
    assert run(engine_version=version, graph_mode=asked)["settings"]["graph_mode"] == mode


@pytest.mark.parametrize(("version", "largest"), [("0.17", 24), ("0.18", 8), ("0.35", 12)])
def test_the_largest_graph_follows_the_release(version, largest):
    assert graphs.graph_sizes(make_settings({"engine_version": version, "max_num_seqs": 12}))[-1] == largest


def test_a_deep_model_in_pieces_has_few_sizes():
    values = {"engine_version": "0.18", "graph_mode": "piecewise", "max_num_seqs": 256, "tp": 8}
    # 1,760 streams, for 95 pieces that take three each.
    assert graphs.kept_sizes(make_settings(values), 94) == [1, 40, 96, 144, 200, 256]
    assert len(graphs.kept_sizes(make_settings(values | {"tp": 1}), 28)) == 35


def test_a_run_in_the_default_mode_has_the_default_sizes(tmp_path):
    chosen, default = (
        compared(tmp_path, engine_version="0.23", max_num_seqs=12, exec_mode=mode)["predicted"]["itl_p50_ms"]
        for mode in ("full_decode_only", "default")
    )
    assert chosen < 1e3 * 64 * VLLM.eager_layer_seconds < default


def test_a_release_that_a_table_leaves_open_has_pieces(tmp_path):
    assert ", piecewise" in compared(tmp_path, engine_version="")["deployment"]
    assert "full_and_piecewise" in compared(tmp_path)["deployment"]


def test_sampling_costs_by_what_it_does():
    simulator = Simulator.load(QWEN, None, None)
    greedy, random, filtered, default = (
        simulator.priced(make_settings({"sampling": kind}))[0].head_seconds(64)
        for kind in ("greedy", "random", "filtered", None)
    )
    assert greedy < random < filtered == default


@pytest.mark.parametrize(
    ("rates", "expected"),
    [((0.8,), [0.8, 0.64, 0.512]), ((0.8, 0.4), [0.8, 0.4, 0.2]), ((0.5, 0), [0.5, 0, 0]), ((1, 1, 1, 1), [1, 1, 1])],
)
def test_later_drafts_fall_like_the_last_known(rates, expected):
    assert drafts.extended(rates, 3) == pytest.approx(expected)


def test_each_method_has_its_passes_and_its_rates():
    methods = ("deepseek_mtp", "eagle3", "dflash", "ngram")
    found = [run(draft_tokens=5, settings={"draft_method": method})["settings"] for method in methods]
    assert [drafts.head_passes(make_settings(each)) for each in found] == [5, 5, 1, 0]
    assert len({tuple(each["acceptance"]) for each in found}) == 4
    assert [each["async_scheduling"] for each in found] == [True, True, True, False]


@pytest.mark.parametrize(("device", "gathers"), [("910B3", True), ("A3", False)])
def test_an_a2_gathers_a_prompt_on_every_card(device, gathers):
    layout = {"tp": 8, "dp": 4, "ep": 32, "quant": "w8a8"}
    deployment, _ = Simulator.load(DEEPSEEK, device, None).priced(make_settings(layout))
    every_routed_row = 4 * 4096 * 8 * 7168 * 2
    assert (deployment.activation_bytes(4096) > every_routed_row) == gathers


def test_norms_across_heads_need_a_sum_over_the_cards(tmp_path):
    def communication(model_type):
        config = json.loads((ROOT / "examples/models/qwen3-32b/config.json").read_text())
        (tmp_path / "config.json").write_text(json.dumps(config | {"model_type": model_type}))
        deployment, _ = Simulator.load(str(tmp_path), None, None).priced(make_settings({"tp": 4}))
        step = deployment.step_kernels([_core.Span()], 0)
        return sum(work.times * work.price.seconds for work in step if work.part == "communication")

    assert communication("olmo2") / communication("qwen3") == pytest.approx(1.5, rel=0.1)


def test_every_figure_lies_in_its_range(tmp_path):
    for figures, count in ((run(), 20), (compared(tmp_path)["predicted"], 19)):
        ranges = {name.replace("_range", ""): ends for name, ends in figures.items() if "_range" in name}
        assert len(ranges) == count
        assert all(low < figures[name] < high for name, (low, high) in ranges.items())


def test_arrivals_set_the_throughput_of_a_server_with_room():
    paced, closed = (run(requests=200, **load) for load in ({"rate": 0.5, "concurrency": None}, {}))
    (low, high), (lower, higher) = (each["error_band"]["range"]["throughput"] for each in (paced, closed))
    assert lower < 0.8 < low <= 1 <= high < 1.05 < higher


def test_the_measurement_that_it_names_narrows_the_hosts_range(tmp_path):
    on_host, on_device = run(draft_tokens=2), run(input_len=8000, output_len=2)
    assert "measure_host" not in warnings(on_device)
    assert on_host["error_band"]["range"]["tpot"][1] > on_device["error_band"]["range"]["tpot"][1]

    words = shlex.split(re.search("`(vllm bench serve.*?)`", warnings(on_host)["measure_host"])[1])
    inputs, outputs, clients, prompts = (
        int(words[words.index(f"--{flag}") + 1])
        for flag in ("random-input-len", "random-output-len", "max-concurrency", "num-prompts")
    )
    result = {"completed": prompts, "total_input_tokens": inputs * prompts, "total_output_tokens": outputs * prompts}
    result |= {"max_concurrency": clients, "request_rate": "inf", "mean_tpot_ms": 45, "mean_ttft_ms": 250}
    (tmp_path / "host.json").write_text(json.dumps(result | {"spec_decode_per_position_acceptance_rates": [0.5, 0.1]}))
    commands.calibrate([str(tmp_path / "host.json")], model=QWEN, tp=4, out=str(tmp_path / "fit"))
    measured = run(draft_tokens=2, output_len=256, calibration=str(tmp_path / "fit"))
    assert measured["mean_tpot_ms"] == pytest.approx(45, rel=0.1)
    assert measured["settings"]["acceptance"] == [0.5, 0.1]
    assert measured["error_band"]["range"] == on_device["error_band"]["range"]


def test_a_fit_from_before_the_small_kernels_does_not_count_them_twice(tmp_path):
    fit = {"subject": {"family": "vllm"}, "runs": 3, "constants": {"kernel_gap_seconds": 2e-6, "step_seconds": 0.004}}
    (tmp_path / "serving.json").write_text(json.dumps({"format": 1, "fits": [fit]}))
    constants = read_fits(str(tmp_path))[0].constants
    assert (constants.kernel_gap_seconds, constants.step_seconds) == (0, 0.004)
