"""Cells in a real Jupyter kernel, and their reports in a real browser."""

import copy
import pickle

import nbclient
import nbformat
import pytest
import yaml
from playwright.sync_api import expect

import foothill
from support import MARKUP, ROOT, foothill_run, write

MODEL = ROOT / "examples/models/qwen3-32b"
FIRST = 'import torch, torch_npu\nx = torch.ones(4, device="npu")'
RACY = f"side = torch.npu.Stream()\nwith torch.npu.stream(side):\n    x.add_(1)  # {MARKUP}"


@pytest.fixture
def outputs_of(tmp_path, monkeypatch):
    monkeypatch.delenv("FOOTHILL")
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))

    def run(*cells):
        notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
        nbclient.NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
        return [cell.outputs for cell in notebook.cells]

    return run


def text(outputs):
    return "".join(output.get("text", "") for output in outputs)


@pytest.fixture
def cells(outputs_of):
    """Before the browser starts, which takes over this thread's event loop."""
    estimate = f"import foothill\nfoothill.estimate({str(MODEL)!r}, tp=4)"
    return outputs_of("%load_ext foothill", FIRST, RACY, "torch.npu.synchronize()", "%foothill", estimate)


def test_loading_late_is_no_clean_verdict(outputs_of):
    *_, loading, racy, report = outputs_of(
        FIRST, "%load_ext foothill", "x.mul_(2)\n" + RACY, "r = %foothill\nprint(r['complete'], len(r['races']))"
    )
    assert "not checked" in text(loading) and "Cell In[3]:4" in text(racy) and text(report) == "False 1\n"


def test_timed_cells_and_tile_kernels_have_their_lines(outputs_of):
    kernel = "import pypto\n@pypto.jit\ndef lost(x: pypto.Tensor(), out: pypto.Tensor()):\n"
    kernel += "    pypto.set_vec_tile_shapes(8)\n    out = x + x\nlost(x.clone(), x.clone())"
    *_, lost, timed = outputs_of("%load_ext foothill", FIRST, kernel, "%%time\n" + RACY)
    assert "tile-lost-value" in text(lost) and "Cell In[3]:5" in text(lost) and "<timed exec>:3" in text(timed)


def test_a_run_of_a_notebook_quotes_its_cells(tmp_path):
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in (FIRST, RACY)])
    nbformat.write(notebook, tmp_path / "racy.ipynb")
    source = "import nbclient, nbformat; nbclient.execute(nbformat.read('racy.ipynb', 4))"
    run = foothill_run(tmp_path, write(tmp_path / "execute.py", source), IPYTHONDIR=str(tmp_path))
    (race,) = run.report["races"]
    assert (race["second"]["line"], race["second"]["source"]) == (3, f"x.add_(1)  # {MARKUP}")
    assert run.status == 3 and "Cell In[2]:3" in run.stderr


def test_a_report_is_saved_as_a_plain_dict():
    report = foothill.estimate(MODEL, tp=4)
    for same in (pickle.loads(pickle.dumps(report)), copy.deepcopy(report), yaml.safe_load(yaml.safe_dump(report))):
        assert type(same) is dict and same == report


def test_findings_follow_their_cell_and_reports_show_inline(cells, browser, tmp_path):
    _, first, racy, after, (report,), (estimate,) = cells
    assert text(first) == text(after) == ""
    assert "Cell In[2]:2" in text(racy) and "Cell In[3]:3" in text(racy) and "x.add_(1)" in text(racy)

    page = browser.new_context(offline=True).new_page()
    troubles = []
    page.on("pageerror", troubles.append)
    page.goto(write(tmp_path / "cells.html", report.data["text/html"] + estimate.data["text/html"]).as_uri())
    run, sizes = (page.locator("iframe").nth(at).content_frame for at in (0, 1))
    run.locator("nav a").last.click()
    expect(run.locator("header")).to_contain_text("1 race")
    expect(run.locator("main")).to_contain_text("Cell In[3]:3")
    expect(run.locator(".timeline canvas").first).to_be_attached()
    expect(sizes.locator("h1")).to_contain_text("qwen3-32b")
    assert troubles == [] and run.locator("img").count() == 0
