"""A tuning of kernels as text."""

import os
from collections.abc import Iterator

from foothill._io.reading import Json
from foothill._io.units import counted, duration


def _shortened(text: str) -> str:
    return text.removeprefix(os.getcwd() + os.sep)


def _verdict(kernel: Json, is_interrupted: bool) -> str:
    before, after = duration(kernel["predicted_seconds_before"]), duration(kernel["predicted_seconds"])
    launches = f" for its {kernel['launches']:,} launches" * (kernel["launches"] > 1)
    if kernel["changes"]:
        return f"predicted {before} -> {after}{launches}, {kernel['predicted_speedup']:.2f} times as fast"
    found = "nothing better was found" if is_interrupted or kernel["other_values"] else "already good"
    return f"predicted {before}{launches}: {found}, so there is no line to change"


def _lines(kernel: Json, is_interrupted: bool) -> Iterator[str]:
    yield f"{kernel['kernel']} ({_shortened(kernel['file'])}:{kernel['line']})"
    yield f"  {_verdict(kernel, is_interrupted)}"
    counts = [
        counted(kernel["trials"], "trial"),
        f"{kernel['reverts']} more to drop needless changes" * bool(kernel["reverts"]),
        f"{kernel['other_values']} gave other values" * bool(kernel["other_values"]),
        "the result has the same values, bit for bit" * bool(kernel["changes"]),
    ]
    yield f"  {'; '.join(filter(None, counts))}"
    for change in kernel["changes"]:
        yield f"\n{_shortened(change['file'])}:{change['line']}"
        for mark, key in (("-", "old"), ("+", "new")):
            yield from (mark + line.expandtabs() for line in change[key].split("\n"))
    yield ""


def summary(document: Json) -> str:
    lines = ["Interrupted: this is the best so far.\n"] * document["interrupted"]
    lines += [line for kernel in document["kernels"] for line in _lines(kernel, document["interrupted"])]
    lines += [f"note: {_shortened(note)}" for note in document["notes"]]
    lines.append(
        f"Times are predicted for the {document['device']}. No measurement backs them: time the change on an NPU."
    )
    return "\n".join(lines)
