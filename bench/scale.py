"""What ten times the work costs, in CPU time and peak memory, for whole commands."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from machine import describe_cpu

MODEL = Path(__file__).resolve().parent.parent / "examples/models/qwen3-32b"
LENGTHS = ["--input-len", 512, "--output-len", 128]
START = """
import sys, torch, torch_npu
n, x, main = int(sys.argv[1]), torch.ones(2, 2, device="npu"), torch.npu.current_stream()
streams = [torch.npu.Stream() for _ in range(30)]
"""


def file(name, lines):
    with open(name, "w") as written:
        written.writelines(f"{line}\n" for line in lines)
    return name


def program(loop, *flags, before=""):
    body = [START, before, "torch.npu.synchronize()", loop]
    return lambda n: ["run", *flags, file("program.py", body), n]


def trace(n):
    blocks = ([row % 7, *range(20 * row + 7, 20 * row + 22)] for row in range(n))
    rows = (
        {"timestamp": 900 * at, "input_length": 8000, "output_length": 50, "hash_ids": ids}
        for at, ids in enumerate(blocks)
    )
    return ["simulate", MODEL, "--tp", 8, "--workload", file("trace.jsonl", map(json.dumps, rows))]


def profile(n):
    rows = (f'MatMulV2,91,"{1 + row % 500},5120;1024,5120",DT_BF16;DT_BF16,"{1 + row % 500},1024"' for row in range(n))
    table = file("kernels.csv", ["Type,Duration(us),Input Shapes,Input Data Types,Output Shapes", *rows])
    return ["compare", table, "--json", "out.json", "--html", "out.html"]


def runs(n):
    rows = ["tp,input_len,output_len,concurrency,window_s,tpot_mean_ms", *["4,512,128,256,3600,90"] * n]
    return ["compare", file("runs.csv", rows), "--model", MODEL]


CASES = [
    (
        25_000,
        "launches, with the page and the trace",
        program("for _ in range(n): x = x + x", "--html", "out.html", "--trace", "trace.json"),
    ),
    (3, "streams", program("for step in range(25_000):\n with streams[step % n]: x + x")),
    (
        16_000,
        "steps with downloads in flight",
        program(
            "for row in host:\n with streams[0]: row.copy_(x, True)\n x.sum().item()",
            before="host = torch.zeros(n, 2, 2).pin_memory()",
        ),
    ),
    (
        8_000,
        "steps of a growing view",
        program("for t in range(n): cache[:, t] = x; cache[:, : t + 1].sum()", before="cache = x.new_zeros(2, n, 2)"),
    ),
    (
        5_000,
        "indexed writes on two streams",
        program(
            "for step in range(n):\n with streams[step % 2]: table[slots[step]] = x[0]",
            before="table, slots = x.new_zeros(20 * n, 2), torch.randperm(20 * n).view(n, 20).npu()",
        ),
    ),
    (100_000, "requests", lambda n: ["simulate", MODEL, "--tp", 4, *LENGTHS, "--concurrency", 64, "--requests", n]),
    (30_000, "rows of a JSON Lines trace", trace),
    (
        120,
        "trials",
        lambda n: ["tune", MODEL, "--cards", 8, "--tpot-ms", 50, *LENGTHS, "--trials", n, "--study", f"{n}.db"],
    ),
    (30_000, "kernels in `compare --json --html`", profile),
    (2, "runs of an hour in a table", runs),
]


def cost(arguments):
    command = [sys.executable, "-m", "foothill", *map(str, arguments)]
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0, command
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


print(describe_cpu(), "\n\n| work | CPU time, peak memory | with ten times as many |\n|---|--:|--:|")
with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    for size, what, command in CASES:
        (seconds, memory), (longer, more) = cost(command(size)), cost(command(10 * size))
        print(
            f"| {size:,} {what} | {seconds:.1f} s, {memory:.0f} MiB | {longer / seconds:.1f}x, {more / memory:.1f}x |",
            flush=True,
        )
