"""Writes the tables of docs/reference/operators.md from the operators' rows and functions."""

import collections
import re
import textwrap
from pathlib import Path

import torch_npu  # noqa: F401
from foothill import _core
from foothill._ops.atb.namespace import ATB
from foothill._ops.no_gradient import has_gradient
from foothill._ops.npu.namespace import NPU
from foothill._ops.vllm_ascend import PLUGIN

PAGE = Path(__file__).parent.parent / "docs/reference/operators.md"
START, END = "<!-- written by tools/list_operators.py -->\n", "<!-- to here -->\n"
COMPANION = re.compile(r"(_grad|_grad_v\d|_backward|_workspace|_infer_output|_functional)$")
HEADER = "| operator | computes | notes | not built |\n|---|---|---|---|\n"


def tables() -> str:
    lines, companions = collections.defaultdict(list), []
    for space in (NPU, ATB, PLUGIN):
        for name, packet in sorted(space.operators.items()):
            if COMPANION.search(name):
                companions.append(f"`{name}`")
                continue
            row, (words, unbuilt) = _core.find_row(packet._qualified_op_name), space.described[name]
            assert row is not None and words, f"{name} needs a docstring"
            learns = row.is_one_launch and has_gradient(getattr(packet, packet.overloads()[0]))
            notes = {"gradient": learns, "950 only": "small-floats" in row.rules, "ATB": space is ATB}
            notes["vllm-ascend"] = space is PLUGIN
            cells = (
                f"`{name}`",
                " ".join(words.split()),
                ", ".join(note for note, holds in notes.items() if holds),
                ", ".join(f"`{argument}`" for argument in unbuilt),
            )
            lines[row.family if row.is_one_launch else "not one launch"].append(f"| {' | '.join(cells)} |\n")
    sections = [f"\n### {family.capitalize()}\n\n{HEADER}{''.join(own)}" for family, own in sorted(lines.items())]
    return "".join(
        [*sections, "\n### Gradients and other forms\n\n", textwrap.fill(", ".join(companions), 120), ".\n\n"]
    )


def page() -> str:
    before, _, rest = PAGE.read_text().partition(START)
    return before + START + tables() + END + rest.partition(END)[2]


if __name__ == "__main__":
    PAGE.write_text(page())
