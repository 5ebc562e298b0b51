"""How the kernels' benchmarks time work and print it."""

import time


def best(*works, seconds=1.0):
    """The best time of each, taken in turn so that all meet the same noise."""
    times = [float("inf")] * len(works)
    deadline, rounds = time.perf_counter() + seconds, 0
    while rounds < 3 or time.perf_counter() < deadline:
        for index, work in enumerate(works):
            start = time.perf_counter()
            work()
            times[index] = min(times[index], time.perf_counter() - start)
        rounds += 1
    return times


def table(*titles):
    print("\n| " + " | ".join(titles) + " |\n" + "|---" * len(titles) + "|")


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
