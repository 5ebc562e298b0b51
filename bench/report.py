"""The page of a million launches: its size, and how long Chromium takes to open it and to zoom.

Run `python bench/report.py` on a quiet machine. The peer is the page of the same program with a thousand launches.
"""

import json
import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from machine import describe_cpu
from playwright.sync_api import sync_playwright

ROUNDS = 3
ZOOM = """async () => {
  const start = performance.now();
  for (let step = 0; step < 10; step++) {
    document.querySelector("[data-zoom='0.5']").click();
    await new Promise(requestAnimationFrame);
  }
  return (performance.now() - start) / 10;
}"""


def program(launches):
    """Operators, sizes and streams are drawn at random, since a regular timeline packs to next to nothing."""
    import torch

    draw = random.Random(0)
    streams = [torch.npu.Stream() for _ in range(4)]
    pools = [[torch.empty(draw.randrange(1, 2000), device="npu") for _ in range(500)] for _ in streams]
    operators = [torch.Tensor.zero_, torch.neg, torch.abs, torch.sum, torch.relu]
    while launches > 0:
        lane, burst = draw.randrange(len(streams)), min(launches, draw.randrange(1, 100))
        with torch.npu.stream(streams[lane]):
            for operator, x in zip(draw.choices(operators, k=burst), draw.choices(pools[lane], k=burst), strict=True):
                operator(x)
        launches -= burst


def write_page(folder, launches):
    page = folder / f"{launches}.html"
    command = [sys.executable, "-m", "foothill", "run", "--json", "-", "--html", page, __file__, str(launches)]
    assert json.loads(subprocess.run(command, capture_output=True).stdout)["launches"] == launches
    return page


def open_page(browser, path):
    """Seconds until the timeline is drawn and answers, and milliseconds for each step of a zoom."""
    page = browser.new_page(viewport={"width": 1400, "height": 900})
    start = time.perf_counter()
    page.goto(path.as_uri())
    page.wait_for_selector("body[data-ready]")
    page.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")  # and painted
    opened = time.perf_counter() - start
    zoom = page.evaluate(ZOOM)
    page.close()
    return opened, zoom


def main():
    print(describe_cpu())
    print("| launches | page | opens in | one step of zoom |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for launches in (1000, 1_000_000):
            path = write_page(Path(folder), launches)
            opened, zoom = map(min, zip(*(open_page(browser, path) for _ in range(ROUNDS)), strict=True))
            print(f"| {launches:,} | {path.stat().st_size / 1e6:.1f} MB | {opened:.2f} s | {zoom:.0f} ms |")


if __name__ == "__main__":
    program(int(sys.argv[1])) if sys.argv[1:] else main()
