"""How quickly foothill prices a model and reads a profile.

Run `python bench/costs.py` on a quiet machine. The peers are an empty Python, and Python's own pass over the file.
"""

import csv
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from machine import describe_cpu

from foothill import _chips, _core
from foothill._llm.config import read_model
from foothill._llm.deployment import deploy

MODEL = str(Path(__file__).parent.parent / "examples/models/deepseek-v3")
VIDEO = str(Path(MODEL).with_name("wan2.1-14b"))
ROWS, SHAPES = 1_000_000, 5_000
COUNTERS = 30  # further columns, as the profiler writes them


def best(work, rounds):
    times = []
    for _ in range(rounds):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def python(*arguments):
    return lambda: subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)


def write_profile(path):
    chance = random.Random(0)
    kernels = []
    for _ in range(SHAPES // 2):
        m, k, n = (16 * chance.randint(1, 512) for _ in range(3))
        kernels.append(f'MatMulV2,AI_CORE,"""{m},{k};{n},{k}""",DT_BF16;DT_BF16,"""{m},{n}"""')
        kernels.append(f'Add,AI_VECTOR_CORE,"""{m},{n};{m},{n}""",DT_BF16;DT_BF16,"""{m},{n}"""')
    with path.open("w") as file:
        counters = "".join(f",counter {index}" for index in range(COUNTERS))
        file.write(
            f"Task ID,Duration(us),Type,Accelerator Core,Input Shapes,Input Data Types,Output Shapes{counters}\n"
        )
        for row in range(ROWS):
            file.write(f"{row},{chance.uniform(5, 500):.3f},{chance.choice(kernels)}{',0.123' * COUNTERS}\n")


def scan(path):
    with path.open(newline="") as file:
        for _ in csv.reader(file):
            pass


def main():
    print(describe_cpu())
    placed = deploy(read_model(MODEL), _core.CostModel(_chips.resolve("A3")), tp=8, ep=32, quant="w8a8")
    for name, span in (("decode", _core.Span(16, 1, 4096)), ("prefill", _core.Span(1, 4096, 0))):
        seconds = best(lambda span=span: placed.step_seconds([span], span.sequences), 2000)
        print(f"one DeepSeek-V3 {name} step, in process: {seconds * 1e6:.0f} us")

    flags = ["--device", "A3", "--tp", 8, "--ep", 32, "--quant", "w8a8", "--batch", 64]
    whole, empty = best(python("-m", "foothill", "estimate", MODEL, *flags), 5), best(python("-c", ""), 5)
    print(f"foothill estimate, the whole command: {whole:.2f} s, {whole / empty:.1f}x an empty Python")
    video = best(python("-m", "foothill", "estimate", VIDEO, "--height", 720, "--width", 1280), 5)
    print(f"the same for Wan at 720p, with all its options: {video:.2f} s, {video / whole:.2f}x the language model")

    with tempfile.TemporaryDirectory() as folder:
        write_profile(path := Path(folder, "kernel_details.csv"))
        whole = best(python("-m", "foothill", "calibrate", path, "--out", Path(folder, "out")), 1)
        plain = best(lambda: scan(path), 1)
        print(f"foothill calibrate, {ROWS:,} rows of {SHAPES:,} shapes: {whole:.1f} s, {whole / plain:.1f}x csv.reader")


if __name__ == "__main__":
    main()
