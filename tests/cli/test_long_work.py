"""Long work shows progress, stops at Ctrl-C, and does not hold its input or output many times over."""

import json
import os
import pty
import select
import signal
import subprocess
import tracemalloc

import pytest

import foothill as api
from foothill._io import progress, writing
from foothill._io.documents import json_text
from foothill._serving.readers.traces import trace_of
from foothill._serving.workload import make_load
from support import FOOTHILL, ROOT, environment, write

MODEL = ROOT / "examples/models/qwen3-32b"
HOURS = "--tp 4 --input-len 30000 --output-len 1 --requests 3000000 --concurrency 4 --max-num-batched-tokens 64"


@pytest.mark.parametrize(
    ("command", "shown"),
    [(f"simulate {HOURS}", b"%, "), (f"tune {HOURS} --cards 4 --ttft-ms 9000 --no-split", b" trials")],
    ids=["simulate", "tune"],
)
def test_it_shows_on_a_terminal_and_stops_at_ctrl_c(tmp_path, command, shown):
    ours, theirs = pty.openpty()
    with subprocess.Popen(
        [*FOOTHILL, *command.split(), MODEL],
        cwd=tmp_path,
        env=environment(TERM="xterm"),
        stderr=theirs,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            seen = b""
            while seen.count(shown) < 15:  # by then it is in the core
                assert select.select([ours], [], [], 60)[0], seen
                seen += os.read(ours, 4096)
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 130
        finally:
            process.kill()
            os.close(ours), os.close(theirs)


def test_a_log_gets_plain_lines_and_quick_work_none(monkeypatch, capsys):
    with progress.shown("quick"):
        progress.report(0.5)
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(progress, "_LOG_SECONDS", 0.01)
    with progress.shown("slow"):
        progress.report(0.25)
        while "foothill: slow (25%, " not in capsys.readouterr().err:
            select.select([], [], [], 0.05)


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_json_is_written_in_parts(tmp_path):
    document, path = {"rows": [{"line": line, "measured": {"us": 1.5}} for line in range(40_000)]}, tmp_path / "out"
    assert peak_bytes(lambda: writing.write_text(str(path), json_text(document))) < path.stat().st_size / 2
    assert path.read_text() == json.dumps(document, indent=2) + "\n"


def test_a_trace_is_read_a_line_at_a_time(tmp_path):
    row = {"input_length": 5000, "output_length": 9, "hash_ids": list(range(1000, 1010)), "prompt": "word " * 300}
    path = write(tmp_path / "trace.jsonl", f"{json.dumps(row)}\r\n" * 10_000)
    assert peak_bytes(lambda: trace_of(make_load({"workload": str(path)}))) < path.stat().st_size / 2


def test_a_table_holds_one_runs_requests_at_a_time(tmp_path):
    def peak(rows):
        header = "tp,input_len,output_len,concurrency,window_s,tpot_mean_ms\n"
        path = write(tmp_path / "runs.csv", header + "4,64,16,256,30,90\n" * rows)
        return peak_bytes(lambda: api.compare([path], model=MODEL))

    peak(1)  # for its imports
    assert peak(12) < 1.5 * peak(2)
