"""What one real trial sends, and what it believes, against a mock of vLLM on loopback."""

import json
import shlex
import sys

import pytest

from foothill._serving.settings import Given, make_settings
from foothill._serving.workload import make_load, make_requests
from foothill._tuning.recipe import Recipe
from foothill._tuning.rig import Rig
from foothill._tuning.space import Candidate
from support import ROOT

PYTHON = shlex.quote(sys.executable)
SERVER = f"{PYTHON} -S {shlex.quote(str(ROOT / 'tests/mock_vllm.py'))} serve tiny {{arguments}}"


def measure(words=(), exports=None, benchmark=None, copies=1, load=None, **mock):
    settings = make_settings({})
    recipe = Recipe(
        "", settings, copies, ["vllm", "serve", "tiny", *words], {"MOCK": json.dumps(mock), **(exports or {})}
    )
    requests = make_requests(make_load({"input_len": 8, "output_len": 4, "requests": 2, **(load or {})}))
    rig = Rig.of(SERVER, benchmark, None, 60, 60, None)
    return rig.measure("tiny", settings, Candidate(settings, {}, Given()), [recipe], requests)


@pytest.mark.parametrize(
    "server", [{"words": ["--api-key", "made-up-key"]}, {"exports": {"VLLM_API_KEY": "made-up-key"}}]
)
def test_the_key_is_sent_and_not_shown(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "of-another-service")
    record = measure(**server, text="\u2028\x85")  # which end no line of an event
    assert (record["error"], record["note"], record["measured"]["total_output_tokens"]) == (None, None, 8)
    assert "made-up-key" not in json.dumps(record)


def test_a_benchmark_gets_the_key():
    benchmark = f"""{PYTHON} -Sc 'import os, sys; sys.exit("got " + os.environ["OPENAI_API_KEY"])'"""
    assert measure(["--api-key", "made-up-key"], benchmark=benchmark)["log_tail"].endswith("got ***")


@pytest.mark.parametrize(
    ("mock", "words"),
    [
        ({"ending": "abort"}, "'abort'"),
        ({"most": 2}, "after 2 of 4 tokens"),
        ({"most": 2, "counts": False, "ending": "stop"}, "after 2 chunks"),
    ],
)
def test_an_answer_that_is_cut_off_is_a_failure(mock, words):
    record = measure(**mock)
    assert record["measured"] is None and words in record["error"]


def test_chunks_are_not_tokens():
    record = measure(most=2, counts=False)
    assert record["measured"]["total_output_tokens"] == 8 and "did not count" in record["note"]


@pytest.mark.parametrize(
    ("changes", "words"), [({"copies": 2}, "several servers"), ({"load": {"images": 1}}, "images")]
)
def test_what_cannot_be_measured_is_not_started(changes, words):
    record = measure(**changes)
    assert record["command"] is None and words in record["error"]
