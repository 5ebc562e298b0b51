"""Every page, in a browser. The `visit` fixture checks what holds for them all."""

import json
import re
import shutil

import pytest
from playwright.sync_api import expect

from foothill._pages import page as page_of
from foothill._report import compiled
from foothill._report.findings import Findings
from support import MARKUP, ROOT, write

expect.set_options(timeout=30_000)

_UNITS = {"ns": 1e-9, "us": 1e-6, "\N{MICRO SIGN}s": 1e-6, "ms": 1e-3, "s": 1}


def seconds(text):
    found = re.search(r"([\d.,]+) (\w?s)\b", text)
    return float(found[1].replace(",", "")) * _UNITS[found[2]]


def view(timeline):
    """The start and the length of what it shows."""
    length, start = timeline.locator("output").inner_text().rpartition("; ")[2].split(" from ")
    return 0 if start == "0" else seconds(start), seconds(length)


def column(section, index):
    return section.locator(f"tbody tr > :nth-child({index + 1})").all_inner_texts()


def hover_text(page, section, series):
    """What the open chart says of the first point of one of its series of markers."""
    point = page.locator(f"{section} .chart[data-drawn]:visible .trace:has(.point)").nth(series).locator(".point").first
    point.scroll_into_view_if_needed()
    point.hover(force=True)
    return " ".join(page.locator(f"{section} .hovertext").first.locator("text .line").all_text_contents())


def read(path):
    return json.loads(path.read_text())


@pytest.fixture
def model(tmp_path):
    return shutil.copytree(ROOT / "examples/models/qwen3-32b", tmp_path / MARKUP)


def test_run(visit, racy):
    page, report = visit(racy / "report.html"), read(racy / "report.json")
    check_findings_and_costs(page, report)
    check_timeline(page, report)


def check_findings_and_costs(page, report):
    expect(page.locator("h1")).to_contain_text("1 race")
    first, second = page.locator("#race-1 .marked").all_inner_texts()
    assert f"# </script>{MARKUP}" in first and "model(x)" in second
    expect(page.locator("#race-1")).to_contain_text(f"{MARKUP}.py:9")
    expect(page.locator("#memory")).to_contain_text("torch.nn.Linear(256, 1024)")

    operators = page.locator("#operators")
    operators.get_by_role("button", name="Show all").click()
    assert column(operators, 0) == [op["name"] for op in report["ops"]]
    operators.get_by_role("button", name="launches").click()
    assert column(operators, 4) == [str(n) for n in sorted((op["launches"] for op in report["ops"]), reverse=True)]
    operators.get_by_label("Filter").fill("GELU")
    assert sorted(column(operators, 0)) == ["aten::gelu", "aten::gelu_backward"]

    page.get_by_role("tab", name="By source line").click()
    page.locator("#roofline circle:visible").first.click()
    expect(page.locator("#run-timeline").get_by_label("Find")).to_have_value(f"{MARKUP}.py:13")


def check_timeline(page, report):
    timeline, whole = page.locator("#run-timeline"), report["predicted_seconds"]
    canvas = timeline.locator("canvas")
    assert view(timeline) == pytest.approx((0, whole), rel=0.01)
    timeline.get_by_label("Zoom in").click()
    assert view(timeline) == pytest.approx((whole / 4, whole / 2), rel=0.01)
    canvas.drag_to(canvas, source_position={"x": 700, "y": 60}, target_position={"x": 600, "y": 60})
    assert view(timeline)[0] > 1.1 * whole / 4
    page.keyboard.press("f")
    assert view(timeline) == pytest.approx((0, whole), rel=0.01)

    page.locator("#race-1").get_by_role("button").click()
    start, length = view(timeline)
    assert start < report["races"][0]["predicted_at_seconds"] < start + length and length < whole / 4

    timeline.get_by_label("Find").fill("aten::gelu")
    expect(timeline.locator("output")).to_contain_text("12 found")  # six kernels, and their dispatches
    timeline.get_by_role("button", name="Next").click()
    expect(timeline.locator(".picked")).to_contain_text(f"{MARKUP}.py:13")
    canvas.hover(position={"x": (canvas.bounding_box()["width"] + 150) / 2, "y": 50})
    expect(timeline.locator(".tip")).to_contain_text(f"</script>{MARKUP}")  # the range around it


def test_a_million_launches(visit, long):
    report = read(long / "report.json")
    assert report["launches"] > 1_000_000 and (long / "report.html").stat().st_size < 20e6
    page = visit(long / "report.html")
    timeline = page.locator("#run-timeline")
    assert view(timeline) == pytest.approx((0, report["predicted_seconds"]), rel=0.01)
    expect(page.locator("#timeline .note")).to_contain_text("250,000 launches are drawn one by one")
    page.locator("#operators").get_by_role("link", name="aten::zero_").click()
    timeline.get_by_role("button", name="Next").click()
    expect(timeline.locator(".picked")).to_contain_text("row.zero_()")


def test_compiled_graphs(visit, racy, tmp_path):
    graph = compiled.Report(
        [compiled.Fused("RMSNorm", "npu_rms_norm", MARKUP, 3, predicted_saved_seconds=2e-5)],
        [compiled.Missed("SwiGLU", "the gate is used again", MARKUP, 9)],
    )
    report = read(racy / "report.json") | {"compiled": [graph.as_json()] * 2, "ops": [], "lines": []}
    page = visit(
        write(
            tmp_path / "page.html",
            page_of("run", report | {"findings": Findings([], []), "records": [], "schedules": []}),
        )
    )
    assert [column(page.locator("#compiled"), at) for at in (1, 2)] == [[f"{MARKUP}:3", f"{MARKUP}:9"], ["2", "2"]]


def test_estimate(visit, foothill, model, tmp_path):
    foothill("estimate", model, "--tp", 4, "--batch", 8, "--json", "fits.json", "--html", "fits.html")
    page, report = visit(tmp_path / "fits.html"), read(tmp_path / "fits.json")
    expect(page.locator("h1")).to_contain_text(f"{MARKUP} fits on 4")
    assert seconds(page.locator(".tile strong").first.inner_text()) == pytest.approx(
        report["prefill_seconds"], rel=0.01
    )
    decode = page.locator("#decode")
    decode.get_by_role("button", name="part").click()
    assert column(decode, 0)[0].lower() == min(part["name"].lower() for part in report["decode"]["parts"])

    foothill("estimate", model, "--device", "910B4", "--html", "large.html")
    expect(visit(tmp_path / "large.html").locator("header")).to_contain_text(
        re.compile("not fit.*would fit with", re.S)
    )


def test_estimate_of_a_video(visit, foothill, tmp_path):
    model = shutil.copytree(ROOT / "examples/models/wan2.1-14b", tmp_path / MARKUP)
    foothill("estimate", model, "--json", "video.json", "--html", "video.html")
    page, report = visit(tmp_path / "video.html"), read(tmp_path / "video.json")
    expect(page.locator("h1")).to_contain_text(MARKUP)
    assert column(page.locator("#options"), 0) == [option["flags"] for option in report["options"]]


LOAD = ("--input-len", 256, "--output-len", 32, "--requests", 40)


def test_simulate(visit, foothill, model, tmp_path):
    foothill("simulate", model, "--tp", 4, *LOAD, "--concurrency", 8, "--json", "s.json", "--html", "s.html")
    page, report = visit(tmp_path / "s.html"), read(tmp_path / "s.json")
    expect(page.locator("h1")).to_contain_text(f"{report['output_throughput']:,.0f} output tokens")
    expect(page.locator("header")).to_contain_text(MARKUP)
    expect(page.locator(".chart[data-drawn]")).to_have_count(7)
    page.locator("#time .chart").first.hover()
    expect(page.locator("#time .hoverlayer").first).to_contain_text(re.compile("running.*waiting"))


def test_tune(visit, foothill, model, tmp_path):
    search = ("--cards", 4, "--ttft-ms", 2000, "--tpot-ms", 50, "--trials", 4)
    foothill("tune", model, *search, *LOAD, "--json", "t.json", "--html", "t.html")
    report = read(tmp_path / "t.json")
    # What --verify would add, had one server run and another failed to start.
    check = {"label": "tp4", "predicted": report["best"], "measured": report["best"], "error": None}
    report["verification"] = [check, check | {"measured": None, "error": "it ended", "log_tail": MARKUP}]
    page = visit(write(tmp_path / "t.html", page_of("tune", report)))
    shown = page.locator(".command").inner_text()
    assert shown.replace(" \\\n  ", " ") == report["command"] and MARKUP in report["command"]
    assert column(page.locator("#trials"), 7)[0] == report["best"]["label"]
    page.get_by_role("tab", name="Against TTFT").click()
    assert report["best"]["label"] in hover_text(page, "#frontier", -1)
    page.get_by_text("it ended").click()
    expect(page.locator("#verification pre")).to_have_text(MARKUP)


def test_compare_serving(visit, foothill, model, tmp_path):
    header = "id,group,hardware,tp,input_len,output_len,concurrency,num_requests,tpot_mean_ms,output_tok_s"
    rows = [f"{MARKUP},{MARKUP},910B3,4,128,16,4,20,31.5,", "odd,other,abacus,4,128,16,4,20,30,100"]
    runs = write(tmp_path / "runs.csv", "\n".join([header, *rows]))
    foothill("compare", runs, "--model", model, "--html", "page.html")
    page = visit(tmp_path / "page.html")
    predicted, skipped = column(page.locator("#runs"), 0)
    assert predicted == MARKUP and skipped.startswith("odd unknown hardware 'abacus'")
    page.get_by_text("1 run not predicted").click()
    expect(page.locator("header .note p")).to_contain_text("abacus")
    assert re.search(f"{re.escape(MARKUP)}.*measured 31.5", hover_text(page, "#parity", 0))


def test_compare_kernels(visit, foothill, tmp_path):
    rows = [f'MatMul,"{n},512;512,512",FLOAT16;FLOAT16,"{n},512",FLOAT16,{time}' for n, time in ((16, 9), (4096, 900))]
    header = "Type,Input Shapes,Input Data Types,Output Shapes,Output Data Types,Duration(us)"
    profile = write(tmp_path / f"{MARKUP}.csv", "\n".join([header, *rows, rows[1], f"{MARKUP},,,,,3"]))
    foothill("compare", profile, "--html", "page.html")
    page = visit(tmp_path / "page.html")
    expect(page.locator("header")).to_contain_text(f"{MARKUP}.csv")
    assert column(page.locator("#kernels"), 3) == ["2", "1"]  # the repeated row is one point, and the worse
    assert "measured 9 " in hover_text(page, "#parity", 0)
    page.get_by_role("tab", name="Errors").click()
    expect(page.locator("#parity .chart:visible")).to_contain_text("share within it")


def test_diff(visit, foothill, racy, long, tmp_path):
    foothill("diff", racy / "report.json", long / "report.json", "--fail-above", 5, "--html", "page.html")
    page = visit(tmp_path / "page.html")
    expect(page.locator("h1")).to_contain_text("Failed at a limit of 5%: predicted time x")
    expect(page.locator("#findings")).to_contain_text("gone read-after-write race at")
    assert "row.zero_()" in column(page.locator("#lines"), 4)[0]
    page.locator("#live_at_peak").get_by_role("button", name="difference").click()
    assert "ballast" in column(page.locator("#live_at_peak"), 4)[0]
