"""How fast serving is simulated and tuned. Prints the table of docs/reference/benchmarks.md.

python bench/serving.py [--trace FILE] [--no-tune]
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

from machine import describe_cpu

from foothill._serving.simulation import simulate
from foothill._tuning.tuning import tune

ROOT = Path(__file__).parent.parent
sys.path.insert(0, str(ROOT / "tests/serving"))
import plain  # noqa: E402

MODEL = str(ROOT / "examples/models/qwen3-32b")
LOAD = {"input_len": 512, "output_len": 256, "concurrency": 64}
REPEATS = 3


def cpu_seconds(work):
    def once():
        start = time.process_time()
        work()
        return time.process_time() - start

    return min(once() for _ in range(REPEATS))


def simulated(**options):
    """From the config to the finished document, with an empty table of prices."""
    return cpu_seconds(lambda: simulate(MODEL, tp=4, **options))


def plain_requests_a_second(count=500):
    """The tests' scheduler in plain Python, with no cost model."""
    requests = [plain.Request(index, 0, LOAD["input_len"], LOAD["output_len"]) for index in range(count)]
    engine = plain.Vllm(blocks=10_000, block=128, budget=2048, max_running=LOAD["concurrency"])
    return count / cpu_seconds(lambda: plain.run(engine, [request.copy() for request in requests], lambda _: 1))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trace", help="also time this trace")
    parser.add_argument("--no-tune", action="store_true")
    options = parser.parse_args()
    peer = plain_requests_a_second()
    print(f"{describe_cpu()}\n\n| case | requests | CPU seconds | requests a CPU-second | times plain Python |")
    print("|---|--:|--:|--:|--:|")
    cases = [
        ("vLLM, fixed lengths", 20_000, {}),
        ("vLLM, fixed lengths", 200_000, {}),
        ("vLLM, sampled lengths", 20_000, {"length_spread": 0.5}),
        ("vLLM, sampled lengths", 200_000, {"length_spread": 0.5}),
        ("MindIE, sampled lengths", 20_000, {"length_spread": 0.5, "engine": "mindie"}),
    ]
    for name, count, more in cases:
        seconds = simulated(requests=count, **LOAD, **more)
        print(f"| {name} | {count:,} | {seconds:.2f} | {count / seconds:,.0f} | {count / seconds / peer:,.0f} |")
    if options.trace:
        count = simulate(MODEL, tp=4, replicas=2, workload=options.trace)["num_prompts"]
        seconds = simulated(replicas=2, workload=options.trace)
        print(f"| {Path(options.trace).name}, with reading | {count:,} | {seconds:.2f} | {count / seconds:,.0f} | |")
    if not options.no_tune:
        with tempfile.TemporaryDirectory() as folder:
            start = time.perf_counter()
            goal = {"ttft_ms": 2000, "tpot_ms": 50, "input_len": 1024, "output_len": 256}
            trials = tune(MODEL, cards=8, study=f"{folder}/study.db", **goal)["trials"]
            print(f"\nTuning on 8 cards: {len(trials)} trials in {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    main()
