"""The cores and the memory that this process may use, which in a container are fewer than the host's.

CMakeLists.txt runs this file before foothill is installed, so it imports nothing of foothill.
"""

import contextlib
import math
import os
from collections.abc import Iterator
from pathlib import Path

_BYTES_PER_COMPILER = 900 << 20  # the core's largest file takes about 0.7 GB


def _limits(root: Path, controller: str, *names: str) -> Iterator[list[int]]:
    """The numbers in those files, for each control group that holds this process and sets them."""
    with contextlib.suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controllers and controller not in controllers.split(","):
                continue
            for group in (Path(path), *Path(path).parents):
                folder = root / "sys/fs/cgroup" / controllers / group.relative_to("/")
                with contextlib.suppress(OSError, ValueError):  # "max" is no limit
                    numbers = [int(word) for name in names for word in (folder / name).read_text().split()]
                    if numbers and min(numbers) > 0:
                        yield numbers


def cores(root: Path = Path("/")) -> int:
    quotas = *_limits(root, "cpu", "cpu.max"), *_limits(root, "cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")
    return min([len(os.sched_getaffinity(0)), *(math.ceil(quota / period) for quota, period in quotas)])


def memory_bytes(root: Path = Path("/")) -> int:
    limits = *_limits(root, "memory", "memory.max"), *_limits(root, "memory", "memory.limit_in_bytes")
    return min([os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), *(limit for (limit,) in limits)])


def compilers(root: Path = Path("/")) -> int:
    """How many may run at once."""
    return max(1, min(cores(root), memory_bytes(root) // _BYTES_PER_COMPILER))


if __name__ == "__main__":
    print(compilers())
