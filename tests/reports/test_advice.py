"""The reference for a predicted gain is the same program, changed as advised and run again."""

import sys

import pytest
import torch

from foothill import _chips, _core
from foothill._processes.recording import Recording
from foothill._report.advice import advice
from foothill._report.record import Record
from support import ROOT, execute

CASES_FILE = ROOT / "tests/reports/advice_cases.py"
COSTS = _core.CostModel(_chips.resolve())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("records")


@pytest.fixture(scope="module")
def records(folder):
    request = Recording(str(folder), check=True, trace=True)
    done = execute([sys.executable, CASES_FILE, folder], OMP_NUM_THREADS="1", **request.environment())
    assert done.returncode == 0, done.stderr
    return {record.life.command[0]: record for record in map(Record.read, folder.glob("*.log"))}


def advised(record, kind, checked=True):
    return [piece for piece in advice(record, COSTS, checked) if piece["kind"] == kind]


CASES = {
    "sync-in-loop": "running_total downloads syncs_side_by_side sync_between_streams changed_in_place",
    "host-bound": "short_loop trained_step new_inputs compiled_inputs",
    "cpu-fallback": "fused_adam",
    "unfused": "gelu exact_gelu softmax layer_norm swiglu rotary paired_rotary attention masked_attention trained_norm",
    "unpinned-copy": "refilled_buffer pinned_download",
    "slow-axis": "softmax_down_columns",
    "long-scan": "",
    "slow-dtype": "wide_arithmetic",
    "unaligned": "",
    "needless-wait": "early_wait",
}
# A fused operator rounds less often, and a total on the device is float32.
ROUNDING = {
    "long-scan": {"rtol": 1e-4, "atol": 0},
    "unfused": {"rtol": 1e-2, "atol": 4e-3},
    "sync-in-loop": {"rtol": 1e-6, "atol": 0},
}


@pytest.mark.parametrize(
    ("case", "kind"), [(case, kind) for kind, more in CASES.items() for case in (kind, *more.split())]
)
def test_following_advice_keeps_the_values_and_brings_its_gain(records, folder, case, kind):
    before, after = (torch.load(folder / f"{name}.pt") for name in (case, f"{case} followed"))
    assert before
    torch.testing.assert_close(after, before, **ROUNDING.get(kind, {}))
    slow, quick = records[case], records[f"{case} followed"]
    piece = advised(slow, kind)[0]
    gained = (slow.data.progress.elapsed - quick.data.progress.elapsed) / 1e12
    print(f"{case}: predicted {piece['predicted_gain_seconds'] * 1e6:.0f} us, gained {gained * 1e6:.0f} us")
    assert piece["predicted_gain_seconds"] == pytest.approx(gained, rel=0.2)
    assert piece["predicted_gain_share"] > 0.1
    assert all(found.effect != "race" for found in quick.data.findings) and not advised(quick, kind)


@pytest.mark.parametrize(
    ("kind", "source"),
    [
        ("sync-in-loop", "loss.item()"),
        ("host-bound", "model(x)"),
        ("cpu-fallback", "index_reduce_"),
        ("unfused", "x.float()"),
        ("unpinned-copy", '.to("npu"'),
        ("needless-wait", "current_stream().wait_stream(side)"),
    ],
)
def test_advice_names_the_line_to_change(records, kind, source):
    assert source in advised(records[kind], kind)[0]["source"]


@pytest.mark.parametrize(
    ("case", "kind"),
    [
        ("wait_for_data", "needless-wait"),
        ("wait_for_reader", "needless-wait"),
        ("wait_before_free", "needless-wait"),
        ("wait_for_host", "needless-wait"),
        ("one_pass_through_layers", "host-bound"),
        ("shared_intermediate", "unfused"),
        ("loading", "unpinned-copy"),
        ("saving", "sync-in-loop"),
        ("initialising", "host-bound"),
        ("erratic", "host-bound"),
        ("branch_on_a_value", "sync-in-loop"),
        ("wait_for_a_download", "sync-in-loop"),
    ],
)
def test_no_advice_that_cannot_be_followed(records, case, kind):
    assert records[case].data.progress.launches > 2
    assert "race" not in [finding.effect for finding in records[case].data.findings]
    assert advised(records[case], kind) == []


@pytest.mark.parametrize(
    ("case", "words"),
    [
        ("host-bound", "reduce-overhead"),
        ("trained_step", "zero_grad(set_to_none=False)"),
        ("short_loop", "16 launches or more"),
        ("growing", "keep their shapes fixed"),
    ],
)
def test_a_graph_is_advised_in_the_form_that_would_work(records, case, words):
    assert words in advised(records[case], "host-bound")[0]["fix"]


def test_advice_names_what_else_must_change(records):
    line = next(at for at, text in enumerate(CASES_FILE.read_text().splitlines(), 1) if "# the hazard" in text)
    graph = advised(records["trained_step"], "host-bound")[0]["fix"]
    assert "into fixed buffers" in graph and graph.endswith(f"line {line} outside the graph")
    assert "source.clone().pin_memory()" in advised(records["refilled_buffer"], "unpinned-copy")[0]["fix"]
    assert "refills" not in advised(records["unpinned-copy"], "unpinned-copy")[0]["fix"]


def test_syncs_that_hide_each_other_are_advised_together(records):
    pieces = advice(records["syncs_side_by_side"], COSTS, True)
    together, *apart = (piece for piece in pieces if piece["kind"] != "host-bound")
    assert "here and at" in together["problem"]
    assert together["predicted_gain_seconds"] > 2 * sum(piece["predicted_gain_seconds"] for piece in apart)


def test_no_wait_is_called_needless_without_the_race_check(records):
    assert advised(records["needless-wait"], "needless-wait", checked=False) == []


def test_best_comes_first(records):
    gains = [piece["predicted_gain_seconds"] for piece in advice(records["unfused"], COSTS, True)]
    assert len(gains) > 1 and gains == sorted(gains, reverse=True)
