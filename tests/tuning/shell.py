"""Has bash run what `tune` prints, with a `vllm` that only tells how it was called."""

import dataclasses
import json
import re
import subprocess

_VLLM = r"""vllm() { printf '%s\0' "$ASCEND_RT_VISIBLE_DEVICES" "$@"; echo; }"""


@dataclasses.dataclass
class Start:
    server: int
    cards: str
    words: list[str]  # after `vllm`

    def option(self, name):
        return self.words[self.words.index(name) + 1] if name in self.words else None

    def json(self, name):
        return json.loads(self.option(name) or "{}")


def starts(script):
    variables = {f"SERVER{at}_IP": f"192.0.2.{at + 1}" for at in range(200)}
    variables |= {"DRAFT_MODEL": "/drafts/a model", "API_KEY": "key", "PORT": "8077"}
    done = subprocess.run(
        ["bash", "-ec", f"{_VLLM}\n{script}"], env=variables, capture_output=True, text=True, check=True
    )
    calls = [line.split("\0")[:-1] for line in done.stdout.splitlines()]
    servers = re.findall(r"of server (\d+):", script) or [0]
    return [Start(int(server), cards, words) for server, (cards, *words) in zip(servers, calls, strict=True)]
