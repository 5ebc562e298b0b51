"""What foothill costs, as ratios to plain CPU PyTorch in the same process.

Run `python bench/overhead.py` on a quiet machine. It runs itself under `foothill run`.
"""

import json
import os
import resource
import subprocess
import sys
import time

from machine import describe_cpu

ROUNDS = 15


def ratio(on_device, on_cpu, rounds=ROUNDS):
    """Of the best times, taken in turn so that both meet the same noise."""
    best = {on_device: float("inf"), on_cpu: float("inf")}
    for _ in range(rounds):
        for work in best:
            start = time.perf_counter()
            work()
            best[work] = min(best[work], time.perf_counter() - start)
    return best[on_device] / best[on_cpu]


def small_add(copy_in_flight=False):
    import torch

    staging = torch.ones(16).pin_memory()

    def adds(device):
        a, b = torch.ones(16, device=device), torch.ones(16, device=device)

        def work():
            if copy_in_flight and device == "npu":
                a.copy_(staging, non_blocking=True)
            for _ in range(20_000):
                a + b
            torch.npu.synchronize()

        return work

    return ratio(adds("npu"), adds("cpu"))


def large_add():
    import torch

    def adds(device):
        a, b = torch.ones(1 << 22, device=device), torch.ones(1 << 22, device=device)
        return lambda: [a + b for _ in range(5)]

    return ratio(adds("npu"), adds("cpu"))


def unordered_adds(streams, slices, columns=False):
    """Adds into disjoint slices of one buffer, on streams that never wait for each other."""
    import torch

    pool = [torch.npu.Stream() for _ in range(streams)]

    def adds(device):
        one = torch.ones(16, device=device)
        buffer = torch.zeros(16, slices, device=device).T if columns else torch.zeros(slices, 16, device=device)
        rows = buffer.unbind()
        torch.npu.synchronize()

        def work():
            for first, stream in enumerate(pool):
                with torch.npu.stream(stream):
                    for _ in range(max(1, 20_000 // slices)):
                        for row in rows[first::streams]:
                            torch.add(row, one, out=row)

        return work

    return ratio(adds("npu"), adds("cpu"), rounds=7)


def generation():
    import torch
    import transformers

    prompt = torch.arange(100, 116)[None]

    def generate(device, dtype):
        model = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2", dtype=dtype).to(device)
        ids = prompt.to(device)
        return lambda: model.generate(ids, max_new_tokens=32, min_new_tokens=32, do_sample=False, pad_token_id=0).cpu()

    fp32 = generate("npu", torch.float32)
    against_cpu = ratio(fp32, generate("cpu", torch.float32), rounds=7)
    return [against_cpu, *(ratio(generate("npu", dtype), fp32, rounds=5) for dtype in (torch.float16, torch.bfloat16))]


def long_run(launches):
    import torch

    x = torch.ones(16, device="npu")
    start = time.perf_counter()
    for _ in range(launches - 1):
        x = x + x
    return time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def measure(case, *arguments, flags=()):
    command = [sys.executable, "-m", "foothill", "run", *flags, __file__, case, json.dumps(arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env={**os.environ, "HF_HUB_VERBOSITY": "error"})
    if done.returncode != 0:
        sys.exit(done.stderr)
    return json.loads(done.stdout.splitlines()[-1])


def main():
    def row(case, figure):
        print(f"| {case} | {figure} |", flush=True)

    print(describe_cpu(), "\n\n| case | measured |\n|---|---|")
    for flags, mode in ((["--no-check"], "`--no-check`"), ([], "everything on")):
        row(f"16-element add, {mode}", f"{measure('small_add', flags=flags):.2f}x")
        row("the same over 32 streams", f"{measure('unordered_adds', 32, 32, flags=flags):.2f}x")
        row("the same into 100,000 live rows", f"{measure('unordered_adds', 32, 100_000, flags=flags):.2f}x")
    row("the same into 100,000 live columns", f"{measure('unordered_adds', 32, 100_000, True):.2f}x")
    row("the same with a pinned copy in flight", f"{measure('small_add', True):.2f}x")
    row("4M-element add, everything on", f"{measure('large_add'):.2f}x")
    fp32, fp16, bf16 = measure("generation")
    row("distilgpt2 generation, everything on", f"{fp32:.2f}x")
    row("the same in fp16, against its fp32", f"{fp16:.2f}x")
    row("the same in bf16, against its fp32", f"{bf16:.2f}x")
    (short, little), (long, much) = measure("long_run", 10**6), measure("long_run", 10**7)
    row("time of ten million launches, against one million", f"{long / short:.1f}x")
    row("their peak host memory", f"{much:.0f} MiB against {little:.0f} MiB")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        print(json.dumps(globals()[sys.argv[1]](*json.loads(sys.argv[2]))))
    else:
        main()
