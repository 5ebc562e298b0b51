"""Compiles generated tile kernels with foothill and with the vendor's unpacked wheel, and prints where they disagree.

Both stop before code generation, so the wheel's simulator has no say. A crash of the wheel counts as a refusal.
"""

import argparse
import hashlib
import json
import os
import runpy
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from random_tile_kernels import Kernel

ACCEPTED = "accepted"
TIMED_OUT = "timed out"
SECONDS = 30


def verdict(source: str) -> str:
    """In a process of its own, since the wheel compiles nothing more after a refusal."""
    with tempfile.TemporaryDirectory() as folder:
        program, result = Path(folder, "kernel.py"), Path(folder, "verdict")
        program.write_text(source)
        if (child := os.fork()) == 0:
            os.chdir(folder)
            os.environ["ASCEND_PROCESS_LOG_PATH"] = folder
            for stream in (1, 2):
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
            signal.alarm(SECONDS)
            try:
                runpy.run_path(str(program))
                result.write_text(ACCEPTED)
            except Exception as error:
                result.write_text("refused: " + " ".join(str(error).splitlines()[:2])[:300])
            finally:
                os._exit(0)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        return result.read_text() if result.exists() else TIMED_OUT if status == -signal.SIGALRM else "crashed"


def serve() -> None:
    import torch  # noqa: F401  (once, for all the forks)

    import pypto  # noqa: F401

    print(json.dumps([verdict(source) for source in json.load(sys.stdin)]))


def verdicts(sources: list[str], **environment: str) -> list[str]:
    if not sources:
        return []
    command, given = [sys.executable, __file__, "--serve"], json.dumps(sources)
    printed = subprocess.check_output(command, input=given, text=True, env=os.environ | environment)
    return list(json.loads(printed.splitlines()[-1]))


def wheel_verdicts(sources: list[str], wheel: Path, cache: Path) -> list[str]:
    known = json.loads(cache.read_text()) if cache.exists() else {}
    release = sorted(path.name for path in wheel.glob("pypto-*.dist-info"))
    keys = {source: hashlib.sha256(f"{release}{source}".encode()).hexdigest() for source in sources}
    new = [source for source in sources if known.get(keys[source], TIMED_OUT) == TIMED_OUT]
    known |= zip(map(keys.get, new), verdicts(new, FOOTHILL="0", PYTHONPATH=str(wheel.resolve())), strict=True)
    cache.parent.mkdir(parents=True, exist_ok=True)
    cache.write_text(json.dumps(known))
    return [known[keys[source]] for source in sources]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheel", type=Path, help="the folder into which the wheel is unpacked")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--kernels", type=int, default=300)
    parser.add_argument("--cache", type=Path, default=Path("build/wheel-verdicts.json"))
    options = parser.parse_args()
    if not any(options.wheel.glob("pypto-*.dist-info")):
        parser.error(f"{options.wheel} holds no unpacked pypto wheel")
    sources = [Kernel(f"{options.seed}-{number}").source() for number in range(options.kernels)]
    rows = zip(sources, wheel_verdicts(sources, options.wheel, options.cache), verdicts(sources), strict=True)
    judged = [row for row in rows if TIMED_OUT not in row]
    differing = [
        (source, theirs, ours) for source, theirs, ours in judged if (theirs == ACCEPTED) != (ours == ACCEPTED)
    ]
    for source, theirs, ours in differing:
        print(f"{source}# the wheel: {theirs}\n# foothill: {ours}\n")
    print(f"{len(judged) - len(differing)} of {len(judged)} agree; {len(sources) - len(judged)} more timed out")
    print(f"the wheel accepts {sum(theirs == ACCEPTED for _, theirs, _ in judged)}")
    print(f"foothill refuses {sum(theirs == ACCEPTED for _, theirs, _ in differing)} of those")


if __name__ == "__main__":
    serve() if sys.argv[1:] == ["--serve"] else main()
