import importlib.util
import json
import os
import signal
import subprocess
import sys

import pytest

from support import FOOTHILL, ROOT, execute, foothill_run, run_source, write

RACY = """
    import torch
    x = torch.ones(4, device="npu")  # <script>first
    side = torch.npu.Stream()
    with torch.npu.stream(side):
        x.sum()  # second
    torch.npu.synchronize()
"""


def test_race_reaches_every_output(tmp_path):
    run = run_source(tmp_path, RACY, "--html", "report.html", "--sarif", "report.sarif")
    (race,) = run.report["races"]
    assert run.status == 3
    assert [(race[side]["file"], race[side]["line"]) for side in ("first", "second")] == [
        (str(tmp_path / "program.py"), n) for n in (2, 5)
    ]
    assert race["first"]["stream"] != race["second"]["stream"]
    assert race["fix"] == "call side.wait_stream(torch.npu.default_stream()) before program.py:5"
    assert all(
        text in run.stderr for text in ("program.py:2", "program.py:5", "float32[4]", race["fix"], "predicted time")
    )

    page = (tmp_path / "report.html").read_text()
    assert "&lt;script&gt;first" in page and "<script>" not in page
    (result,) = json.loads((tmp_path / "report.sarif").read_text())["runs"][0]["results"]
    assert (result["ruleId"], result["level"]) == ("read-after-write", "error")
    assert result["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "program.py"},
        "region": {"startLine": 5},
    }


def test_no_check_still_predicts(tmp_path):
    run = run_source(tmp_path, RACY, "--no-check")
    assert (run.status, run.report["races"], run.report["launches"]) == (0, [], 2)
    assert "races not checked" in run.stderr


def test_two_streams_give_the_timeline_worked_out_by_hand(tmp_path):
    """A cycle is a nanosecond, a dispatch 10 us, a sync 28.5 us, a start-up 2 us, and 4,000 bytes move in 1 us."""
    device = """
        format = 1
        clock_hz = 1e9
        host_dispatch_seconds = 10e-6
        memory_bytes_per_second = 4e9
        memory_efficiency = 1
        host_bytes_per_second = 1e9
    """
    write(tmp_path / "round.toml", device)
    source = """
        import torch
        x = torch.empty(10_000, device="npu")
        side = torch.npu.Stream()
        start, end = torch.npu.Event(enable_timing=True), torch.npu.Event(enable_timing=True)
        start.record()
        torch.npu._sleep(100_000)        # host 0-10, default 10-110
        with torch.npu.stream(side):
            x.fill_(1)                   # host 10-20, side 20-32: writes 40,000 bytes
            torch.npu._sleep(200_000)    # host 20-30, side 32-232
        torch.npu.current_stream().wait_stream(side)
        y = x + x                        # host 30-40, default 232-264: moves 120,000 bytes
        end.record()
        y.cpu()                          # host 40-50, default 264-306: 40 us on the link; host syncs 50-334.5
        y.zero_()                        # host 334.5-344.5, default 344.5-356.5
        print(start.elapsed_time(end))   # host syncs 344.5-373
    """
    run = run_source(tmp_path, source, "--device", "round.toml", "--trace", "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    names = {event["tid"]: event["args"]["name"] for event in events if event["name"] == "thread_name"}

    def spans(category, lane):
        chosen = [event for event in events if event.get("cat") == category and names[event["tid"]] == lane]
        return [(event["ts"], event["ts"] + event["dur"]) for event in chosen]

    assert spans("dispatch", "host") == [(0, 10), (10, 20), (20, 30), (30, 40), (40, 50), (334.5, 344.5)]
    assert spans("stall", "host") == [(50, 334.5), (344.5, 373)]
    assert spans("kernel", "npu:0 default stream") == [(10, 110), (232, 264), (264, 306), (344.5, 356.5)]
    assert spans("kernel", "npu:0 stream 1") == [(20, 32), (32, 232)]
    assert float(run.stdout) == pytest.approx(0.264, rel=1e-12)
    figures = [run.report[f"{key}_seconds"] for key in ("predicted", "device_busy", "host_dispatch", "host_stall")]
    assert (figures, run.report["bound"]) == ([373e-6, 308e-6, 117e-6, 256e-6], "device")
    assert run.report["peak_memory_bytes"] == 2 * 40_448


def test_loading_does_not_hide_the_steady_state(tmp_path):
    source = """
        import torch
        torch.npu._sleep(10**10)
        weight = torch.ones(4, device="npu", requires_grad=True)
        optimizer = torch.optim.SGD([weight], lr=0.1)
        torch.npu.synchronize()
        for _ in range(5):
            optimizer.zero_grad()
            with torch.profiler.record_function("forward"):
                loss = (weight * 2).sum()  # forward
            loss.backward()
            optimizer.step()
    """
    report = run_source(tmp_path, source).report
    steps, (forward,) = report["steps"], (item for item in report["ranges"] if item["name"] == "forward")
    assert steps["count"] == 5 and steps["each"][0]["predicted_seconds"] > 5
    assert steps["steady"]["predicted_seconds"] == pytest.approx(steps["steady"]["host_dispatch_seconds"])
    # Two launches, and the two nodes that autograd records for them.
    assert (forward["count"], forward["launches"]) == (5, 10)
    assert forward["steady_seconds"] == pytest.approx(66e-6, rel=0.05)
    # The product's backward is one more launch, on the same line.
    assert next(line["launches"] for line in report["lines"] if line["source"].endswith("# forward")) == 15


def test_long_run_keeps_exact_totals_and_says_that_the_trace_is_cut(tmp_path):
    source = "import torch\nx = torch.empty(0, device='npu')\nfor _ in range(260_000): x.zero_()"
    run = run_source(tmp_path, source, "--trace", os.devnull)
    assert (run.report["launches"], run.report["predicted_seconds"]) == (260_000, pytest.approx(5.2, abs=5e-6))
    assert run.report["trace"] == {"launches": 250_000, "truncated": True}
    assert "trace was cut short" in run.stderr


@pytest.mark.parametrize("target", [["program.py"], ["-m", "program"]])
def test_program_sees_what_python_would_give_it(tmp_path, target):
    write(
        tmp_path / "program.py",
        """
        import signal, sys
        print(sys.argv, sys.path, __name__, __file__, signal.getsignal(signal.SIGTERM), signal.getsignal(signal.SIGINT))
        raise KeyError("mine")
        """,
    )
    arguments = [*target, "--json", "-m", "--", "a b", "--help"]
    expected, run = execute([sys.executable, *arguments], cwd=tmp_path), foothill_run(tmp_path, *arguments)
    assert (run.status, run.stdout) == (1, expected.stdout)
    assert run.stderr.startswith(expected.stderr)
    assert "nothing ran on the npu device" in run.stderr


@pytest.mark.parametrize(
    ("ending", "status"),
    [("raise SystemExit(7)", 7), ("os._exit(0)", 3), ("os.kill(os.getpid(), 15)", -15), ("os.abort()", -6)],
)
def test_summary_survives_any_ending(tmp_path, ending, status):
    prologue = "    import os, resource\n    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))"
    run = run_source(tmp_path, f"{prologue}{RACY}    {ending}\n    print('went on')")
    assert (run.status, run.stdout, len(run.report["races"])) == (status, "", 1)


@pytest.mark.parametrize(("send", "at_start"), [(os.kill, "-"), (os.killpg, "-"), (os.killpg, "''")])
def test_signal_reaches_the_program_once(tmp_path, send, at_start):
    source = """
        import signal, time
        seen = []
        signal.signal(signal.SIGINT, lambda *_: seen.append(1))
        print("ready", flush=True)
        while not seen:
            time.sleep(0.01)
        time.sleep(0.5)
        print(len(seen))
    """
    shell = ["sh", "-c", f'trap {at_start} INT; exec "$@"', "sh"]  # a background job starts with it ignored
    command = [*shell, *FOOTHILL, "run", write(tmp_path / "program.py", source)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=True) as process:
        assert process.stdout.readline() == "ready\n"
        send(process.pid, signal.SIGINT)
        assert process.communicate(timeout=60)[0] == "1\n"
    assert process.returncode == 0


def test_settings_reach_the_program(tmp_path):
    source = "import os\nprint(os.environ['TILE_FWK_DEVICE_ID'], os.environ.get('FOOTHILL_NO_VALUES'))"
    plain = run_source(tmp_path, source, TILE_FWK_DEVICE_ID=None)
    skipping = run_source(tmp_path, source, "--no-values", TILE_FWK_DEVICE_ID="3")
    assert (plain.stdout, plain.report["values"]) == ("0 None\n", True)
    assert (skipping.stdout, skipping.report["values"]) == ("3 1\n", False)
    assert "values were skipped" in skipping.stderr and "skipped" not in plain.stderr


def test_json_on_standard_output_is_alone_there(tmp_path):
    done = execute([*FOOTHILL, "run", "--json", "-", write(tmp_path / "program.py", "print('hello')")])
    assert json.loads(done.stdout)["format"] == 1
    assert "hello" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["missing.py"], "missing.py"),
        (["-m", "missing"], "missing"),
        (["--device", "910Z", "program.py"], "910Z"),
        (["--json", "nowhere/report.json", "program.py"], "nowhere"),
        (["--html", "program.py", "program.py"], "the script"),
    ],
)
def test_bad_input_is_one_line_and_runs_nothing(tmp_path, arguments, named):
    write(tmp_path / "program.py", "print('ran')")
    done = execute([*FOOTHILL, "run", *arguments], cwd=tmp_path)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert named in done.stderr


def test_demo_without_a_network(tmp_path):
    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": tmp_path, "HF_HUB_CACHE": None}
    racy, fixed = (
        foothill_run(tmp_path, ROOT / "examples/generate.py", *flags, **offline) for flags in ([], ["--wait"])
    )
    (race,) = racy.report["races"]
    assert "non_blocking=True" in race["first"]["source"] and "model.generate" in race["second"]["source"]
    assert (racy.status, fixed.status) == (3, 0)
    assert "random weights" in fixed.stdout
    assert len(racy.stderr.splitlines()) <= 24


def test_torch_outside_site_packages_is_no_part_of_the_program(tmp_path):
    (tmp_path / "built").mkdir()
    (tmp_path / "built/torch").symlink_to(importlib.util.find_spec("torch").submodule_search_locations[0])
    source = """
        import torch, torch_npu
        x = torch.ones(4, 4, device="npu")
        with torch.npu.stream(torch.npu.Stream()):
            torch.nn.functional.relu(x)
        print(torch.__file__)
    """
    run = run_source(tmp_path, source, PYTHONPATH=tmp_path / "built")
    assert run.stdout.startswith(str(tmp_path / "built"))
    assert "program.py:4" in run.stderr and "functional.py" not in run.stderr
