"""vLLM asks for other releases of torch and transformers than the other stacks, so it has an environment of its own."""

import json
import os
import subprocess

import pytest

from support import ROOT

VLLM = ROOT / "build/vllm"
# With no device and no network.
ALONE = {
    "FOOTHILL": "0",
    "VLLM_PLUGINS": "",
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "HF_HUB_OFFLINE": "1",
}


@pytest.fixture
def ask_vllm(tmp_path):
    """Runs a script there with JSON on its input, and gives the JSON of its last line."""

    def ask(script, payload):
        done = subprocess.run(
            [VLLM / "bin/python", script],
            input=json.dumps(payload),
            env=os.environ | ALONE | {"HOME": str(tmp_path)},
            cwd=tmp_path,
            capture_output=True,
            text=True,
            check=False,
        )
        assert done.returncode == 0, done.stderr[-4000:]
        return json.loads(done.stdout.splitlines()[-1])

    return ask
