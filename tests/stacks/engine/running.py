"""Runs programs in the environment of `foothill setup vllm`."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import httpx

from support import ROOT, Run, environment, execute

ENGINE = Path(__file__).parent
PROGRAMS = ROOT / "build/vllm/bin"
SHARED_DEVICE = {"FOOTHILL_CACHE_DIR": os.environ.get("FOOTHILL_CACHE_DIR", f"{sys.prefix}/var/foothill")}


def in_engine(words, folder, **changes):
    return execute([PROGRAMS / words[0], *words[1:]], folder, 1200, **SHARED_DEVICE | changes)


def engine_run(folder, *arguments, **changes):
    """With the engine's loop in the script's own process, which spares a start."""
    changes |= {"VLLM_ENABLE_V1_MULTIPROCESSING": "0", "VLLM_CACHE_ROOT": str(folder / "cache")}
    done = in_engine(["foothill", "run", "--json", "report.json", *arguments], folder, **changes)
    return Run(done.returncode, done.stdout, done.stderr, json.loads((folder / "report.json").read_text()))


@contextlib.contextmanager
def serving(folder, flags, *arguments):
    """Gives the server's port, and leaves its report in server.json."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    address = "--host", "127.0.0.1", "--port", port
    command = [PROGRAMS / "foothill", "run", "--json", "server.json", *flags, "vllm", "serve", *arguments, *address]
    with (folder / "server.log").open("w") as log:
        server = subprocess.Popen(
            list(map(str, command)), cwd=folder, env=environment(**SHARED_DEVICE), stdout=log, stderr=log
        )
    try:
        deadline = time.monotonic() + 900
        while True:
            assert server.poll() is None and time.monotonic() < deadline, (folder / "server.log").read_text()[-6000:]
            with contextlib.suppress(httpx.HTTPError):
                httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False).raise_for_status()
                break
            time.sleep(0.5)
        yield port
    finally:
        server.terminate()
        server.wait()
