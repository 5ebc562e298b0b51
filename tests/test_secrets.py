"""Secrets are masked, and users' text stays text."""

import json

import pytest

from foothill._io import secrets
from support import ROOT, run_source, write

SECRET = "s3cr3t-Value"


@pytest.mark.parametrize(
    "words",
    [
        ["--hub_token", SECRET],
        [f"--db-password={SECRET}"],
        ["--api-key", "first-key", SECRET],
        [f"+logger.wandb.apiKey={SECRET}"],
        [f"AWS_SECRET_ACCESS_KEY={SECRET}"],
        ["--data", f"postgresql://me:{SECRET}@host/db"],
        [f"https://{SECRET}@host/repository.git"],
        [f"https://host/data?page=2&access_token={SECRET}"],
        ["-H", f"Authorization: Bearer {SECRET}"],
        ["-H", f"X-Api-Key: {SECRET}"],
        ["--config", json.dumps({"hub": {"auth_token": SECRET}})],
        ["-c", f"serve --token {SECRET} --port 1"],
        [f"sk-{SECRET}-0123456789"],
    ],
)
def test_a_secret_among_the_words_is_masked(words):
    masked = " ".join(secrets.in_words(words))
    assert SECRET not in masked and "***" in masked


def test_other_words_stay():
    words = ["--max-tokens", "9", "--pad_token", "<pad>", "--tokenizer", "a/b", "--token-file", "f", "--sort-key", "x"]
    words += ["--ssl-keyfile", "k.pem", "http://host:80/a?b=c", "me@host", "--token", "--fast"]
    assert secrets.in_words(words) == words
    for line in ('token = next_token(x, key="query")', 'tokenizer.eos_token = "</s>"', "x = {'key': 'value'}"):
        assert secrets.in_code(line) == line


def test_a_known_secret_is_masked_wherever_it_stands(monkeypatch):
    monkeypatch.setenv("HF_TOKEN", SECRET)
    assert secrets.in_text(f"401 for [{SECRET}] and abcdefg", ["abcdefg"]) == "401 for [***] and ***"


def test_no_output_of_a_run_has_a_secret_or_active_text(tmp_path):
    source = f"""
        import torch
        password = "{SECRET}"
        with torch.profiler.record_function("range\\x1b[2J"):
            x = [torch.ones(4, device="npu")]; login = dict(hub_token="{SECRET}")  # \\x1b[31m
        with torch.npu.stream(torch.npu.Stream()):
            x[0].add(1)  # [click](http://x) {{0}}
    """.replace("\\x1b", "\x1b")
    outputs = ["--html", "page", "--sarif", "sarif", "--trace", "trace", "program.py", "--wandb-key", SECRET]
    run = run_source(tmp_path, source, *outputs)
    texts = [run.stderr, *((tmp_path / name).read_text() for name in ("page", "sarif", "trace", "report.json"))]
    assert run.status == 3 and not any(SECRET in text for text in texts)
    assert "\x1b" not in run.stderr and "range\\x1b[2J" in run.stderr
    message = json.loads(texts[2])["runs"][0]["results"][0]["message"]["text"]
    assert r"\[click\](http://x) {{0}}" in message


def test_names_reach_the_terminal_as_text(foothill, tmp_path):
    config = (ROOT / "examples/models/qwen3-32b/config.json").read_text()
    write(tmp_path / "m\x1b]0;title\x07/config.json", config)
    for done in (foothill("estimate", "m\x1b]0;title\x07"), foothill("estimate", "\x1b[2J/none.json")):
        assert "\x1b" not in done.out + done.err and "\\x1b" in done.out + done.err
