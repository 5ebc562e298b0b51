"""Reads what `vllm bench` prints, under the names with which it saves a result."""

import math
import re
from collections.abc import Iterator
from typing import Any

from foothill._clock import vllm_labels
from foothill._io import tables
from foothill._serving.readers.recognition import Saved
from foothill._serving.runs import COLUMNS

_COLOURS = re.compile(r"\x1b\[[\d;]*[A-Za-z]")
_TITLES = {
    tables.key(title): name
    for title, name in {
        "Successful requests": "completed",
        "Total input tokens": "total_input_tokens",
        "Total input sequences": "total_input_sequences",
        "Total generated tokens": "total_output_tokens",
        "Benchmark duration (s)": "duration",
        "Output token throughput (tok/s)": "output_throughput",
        "Total token throughput (tok/s)": "total_token_throughput",
        "Maximum request concurrency": "max_concurrency",
        "Traffic request rate": "request_rate",
        "Request rate configured (RPS)": "request_rate",
        "Burstiness factor": "burstiness",
        "Max request concurrency": "max_concurrency",
        "Failed requests": "failed",
        "Peak concurrent requests": "max_concurrent_requests",
        "Backend": "backend",
        "Traffic ramp-up strategy": "ramp_up_strategy",
        **{name: name for name in COLUMNS.values()},
    }.items()
}
_ARGUMENT = re.compile(r"[( ](\w+)=(?:'([^']*)'|([\w.+-]+))")
_ARGUMENTS = {
    **{name: name for name in ("backend", "num_prompts", "request_rate", "burstiness", "max_concurrency")},
    **{name: name for name in ("ramp_up_strategy", "ramp_up_start_rps", "ramp_up_end_rps")},
    "model": "model_id",
    "tokenizer": "tokenizer_id",
}
_NUMBER = r"(\d{1,12}(?:\.\d+)?)"
_RAMP = re.compile(rf"increase RPS from {_NUMBER} to {_NUMBER}")
_POSITION = re.compile(rf"Position \d+:\s+{_NUMBER}")
_THROUGHPUT = re.compile(
    rf"Throughput: {_NUMBER} requests/s, {_NUMBER} total tokens/s, {_NUMBER} output tokens/s"
    rf"(?:\s+Total num prompt tokens:\s+{_NUMBER}\s+Total num output tokens:\s+{_NUMBER})?"
)
_ROUNDING = 0.005


def _arguments(row: str) -> dict[str, str]:
    """Of its first line, which has the options of every data set, whichever is used."""
    said = {name: text or word for name, text, word in _ARGUMENT.findall(row) if word != "None"}
    dataset = said.get("dataset_name", "").partition("-")[0]
    own = (f"{dataset}_prefix_len", f"{dataset}_num_prefixes")
    return {_ARGUMENTS.get(name, name): value for name, value in said.items() if name in _ARGUMENTS or name in own}


def _served(text: str) -> Iterator[Saved]:
    """Each table ends with a rule, and the lines above it may say more of the load."""
    first = 1
    found: dict[str, Any] = {}
    for line, row in enumerate([*text.split("\n"), "="], 1):
        title, _, rest = row[:400].partition(":")
        name, words = _TITLES.get(tables.key(title), ""), rest.split()
        has_arguments = "Namespace(" in row and "dataset_name=" in row
        if "completed" in found and (set(row.strip()) == {"="} or name == "completed" or has_arguments):
            yield Saved(first, found)
            found = {}
        if has_arguments:
            found = _arguments(row)
        elif name and words:
            found[name] = None if words[0] in ("None", "not") else words[0].rstrip(".")
            first = line if name == "completed" else first
        elif ramp := _RAMP.search(row):
            found |= {"ramp_up_start_rps": ramp[1], "ramp_up_end_rps": ramp[2]}
        elif position := _POSITION.search(row):
            found.setdefault("spec_decode_per_position_acceptance_rates", []).append(float(position[1]) / 100)
        elif "Initial test run completed" in row:  # which sent the first prompt
            found["warm_prefix"] = True


def _offline(line: int, printed: re.Match[str]) -> Saved:
    """Of `vllm bench throughput`, which does not print its count of requests."""
    rate, total, output, inputs, outputs = (float(each or 0) for each in printed.groups())
    if not (rate and total and outputs):
        return Saved(line, {"requests_per_second": rate})
    seconds = (inputs + outputs) / total
    possible = range(max(1, math.ceil((rate - _ROUNDING) * seconds)), int((rate + _ROUNDING) * seconds) + 1)
    count = next((each for each in possible[:1000] if not outputs % each), round(rate * seconds))
    totals = {"completed": count, "total_input_tokens": inputs, "total_output_tokens": outputs}
    figures = {"duration": seconds, "output_throughput": output, "total_token_throughput": total}
    note = "it is of `vllm bench throughput`, and is taken for a server that gets all its requests at once."
    return Saved(line, totals | figures | {"request_rate": "inf", "max_concurrency": None}, [note])


def results_in(log: str) -> Iterator[Saved]:
    text = _COLOURS.sub("", log).replace("\r\n", "\n").replace("\r", "\n")
    label = {vllm_labels.KEY: vllm_labels.PREDICTED} if vllm_labels.PRINTED in text else {}
    for saved in _served(text):
        saved.document.update(label)
        yield saved
    for printed in _THROUGHPUT.finditer(text):
        yield _offline(text.count("\n", 0, printed.start()) + 1, printed)
    for printed in re.finditer(rf"Avg latency: {_NUMBER} seconds", text):
        yield Saved(text.count("\n", 0, printed.start()) + 1, {"avg_latency": printed[1]})
