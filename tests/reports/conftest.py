import shutil
import subprocess

import pytest
from playwright.sync_api import sync_playwright

from support import MARKUP, ROOT, foothill_run, write

PROGRAM = f"""
    import sys
    import torch
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(256, 1024), torch.nn.GELU(), torch.nn.Linear(1024, 256)).npu()
    side = torch.npu.Stream()
    batch = torch.ones(64, 256).pin_memory()
    for _ in range(6):
        with torch.npu.stream(side):
            x = batch.to("npu", non_blocking=True)  # </script>{MARKUP}
        if "--long" in sys.argv:
            torch.npu.current_stream().wait_stream(side)
        with torch.profiler.record_function("</script>{MARKUP}"):
            loss = model(x).square().mean()
        loss.backward()
        loss.item()
    torch.arange(8, device="npu").sort()
    if "--long" in sys.argv:
        ballast, graph = torch.empty(1 << 24, device="npu"), torch.npu.NPUGraph()
        rows = [ballast[:size] for size in range(1000)]
        with torch.npu.graph(graph):
            for row in rows:
                row.zero_()
        for _ in range(1000):
            graph.replay()
"""


def run_program(folder, *arguments, **changes):
    script = write(folder / f"{MARKUP}.py", PROGRAM if not arguments else "\n    # Every line is one lower." + PROGRAM)
    foothill_run(folder, "--html", "report.html", script.name, *arguments, OMP_NUM_THREADS="1", **changes)
    return folder


@pytest.fixture(scope="session")
def racy(tmp_path_factory):
    """The folder with report.json and report.html of a short program that has something in every section."""
    return run_program(tmp_path_factory.mktemp("racy"), PYTHONHASHSEED="1")


@pytest.fixture
def racy_again(racy):
    """What the files held before a second run wrote them again."""
    earlier = {path: path.read_bytes() for path in racy.glob("report.*")}
    run_program(racy, PYTHONHASHSEED="2")
    return earlier


@pytest.fixture(scope="session")
def long(tmp_path_factory):
    """Likewise for that program in another folder, with its race mended and a million more launches."""
    return run_program(tmp_path_factory.mktemp("long"), "--long")


@pytest.fixture(scope="module")
def browser():
    subprocess.run([ROOT / "tools/need", "chromium"], check=True)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def visit(browser):
    """Opens a page. The test fails if it complains, asks for any other file, or takes a user's text for markup."""
    context = browser.new_context(viewport={"width": 1280, "height": 900}, offline=True, color_scheme="light")
    troubles = []

    def open_page(path):
        page = context.new_page()
        page.on("console", lambda message: message.type in ("error", "warning") and troubles.append(message.text))
        page.on("pageerror", troubles.append)
        page.on("request", lambda request: request.url == path.as_uri() or troubles.append(request.url))
        page.goto(path.as_uri())
        page.wait_for_selector("body[data-ready]", state="attached")
        return page

    yield open_page
    for page in context.pages:
        assert page.locator("img").count() == 0
        page.set_viewport_size({"width": 380, "height": 800})
        page.wait_for_function("() => document.documentElement.scrollWidth <= innerWidth", timeout=10_000)
    context.close()
    assert troubles == []
