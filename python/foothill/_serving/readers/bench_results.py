"""Reads the results of `vllm bench`, AISBench and evalscope as runs."""

import dataclasses
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import pydantic

from foothill._clock import vllm_labels
from foothill._io import reading, tables
from foothill._io.errors import InputError
from foothill._llm.schemes import scheme_in
from foothill._serving.readers import ais_bench, bench_log, evalscope
from foothill._serving.readers.bench_load import Result
from foothill._serving.readers.context import Context
from foothill._serving.readers.recognition import EVALSCOPE_SUMMARY, MAX_BYTES, Saved, is_ais_bench, is_json
from foothill._serving.runs import (
    COLUMNS,
    MOST_RUNS,
    Figures,
    Run,
    Setup,
    check_all_at_once,
    evident_rate,
    in_columns,
    setup_of,
)
from foothill._serving.settings import Settings

_FIGURES = pydantic.RootModel[dict[str, Annotated[float, pydantic.Field(ge=0, allow_inf_nan=False)] | None]]
_METADATA = {
    **{tables.key(name): name for name in Settings.model_fields if name != "prefill"},
    **{f"{kind}parallelsize": f"{kind[0]}p" for kind in ("tensor", "data", "pipeline")},
    "gpumemoryutilization": "memory_fraction",
}
# What else the benchmark saves. None of it says anything of the server or the load.
_OTHER_KEYS = re.compile(
    r"date|label|endpoint_type|duration|(request|input_sequence)_(throughput|goodput)|max_output_tokens_per_s|rtfx|"
    r"errors|generated_texts|ttfts|itls|latencies|(start|queue)_times|rps_change_events|spec_decode_\w+|"
    r"(mean|median|std|p[\d.]+)_\w+_ms"
)
# By a key that only they save.
_WITHOUT_LENGTHS = {"avg_latency": "`vllm bench latency`", "requests_per_second": "`vllm bench throughput`"}


def results_in(path: str) -> Iterator[Saved]:
    """--append-result puts several in one file, and so may a log."""
    text = reading.read_text(path, MAX_BYTES)
    if is_ais_bench(text):
        yield ais_bench.read_result(Path(path))
        return
    if not is_json(text):
        yield from bench_log.results_in(text)
        return
    position, line = 0, 1
    while start := re.compile(r"\S").search(text, position):
        line += text.count("\n", position, start.start())
        try:
            found, position = json.JSONDecoder().raw_decode(text, start.start())
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path}: line {getattr(error, 'lineno', line)}: not JSON") from None
        for each in found if isinstance(found, list) else [found]:
            if not isinstance(each, dict):
                raise InputError(f"{path}: line {line}: a result is a JSON object")
            yield evalscope.read_summary(Path(path), line, each) if evalscope.is_summary(each) else Saved(line, each)
        line += text.count("\n", start.start(), position)


def parse(document: dict[str, Any], where: str) -> tuple[Result, Figures]:
    """The figures keep the benchmark's names."""
    if "error_band" in document or document.get(vllm_labels.KEY) == vllm_labels.PREDICTED:
        raise InputError(f"{where}: foothill predicted these figures itself, so they are no measurements")
    figures = reading.validate(_FIGURES, {name: document.get(name) for name in COLUMNS.values()}, where).root
    generates = not figures["total_token_throughput"] or any(
        value for name, value in figures.items() if re.search("ttft|tpot|output", name)
    )
    return reading.validate(Result, document if generates else {"total_output_tokens": None} | document, where), figures


def _setup(path: str, saved: Saved, result: Result, measured: Figures, context: Context, notes: list[str]) -> Setup:
    """Adds to the notes."""
    result.check()
    model = result.tokenizer_id or result.model_id or ""
    simulator = context.simulator(path, model)
    # Metadata, as `--metadata tp=4` saves it, describes the server where no option does.
    said = {_METADATA[key]: value for name, value in saved.document.items() if (key := tables.key(name)) in _METADATA}
    values = {"quant": scheme_in(model.rstrip("/").rpartition("/")[2])} | result.settings() | said
    requests = result.requests(context)
    is_stated = {"request_rate", "max_concurrency"} <= result.model_fields_set or context.rate
    has_peak = (result.max_concurrent_requests or 0) >= result.completed
    if saved.hides_its_rate and not context.rate and (rate := evident_rate(measured, requests)):
        notes.append(f"it saves no rate, and few requests were in flight, so {rate:.3g} a second is taken; see --rate.")
        requests = result.requests(dataclasses.replace(context, rate=rate))
    elif not (requests.load.concurrency or requests.load.is_paced or is_stated or has_peak):
        check_all_at_once(measured, requests, "give --concurrency or --rate (inf for all at once)", needs_proof=True)
    if result.failures:
        notes.append(f"{result.failures:,} of its requests failed, and are left out.")
    return setup_of(simulator, values | context.given.values, requests)


def _run(path: str, name: str, saved: Saved, context: Context) -> Run:
    document, notes = saved.document, list(saved.notes)
    if tool := next((tool for key, tool in _WITHOUT_LENGTHS.items() if key in document), None):
        reason: str | None = (
            f"it is a result of {tool}, without its lengths; "
            "put it in a table with input_len, output_len, num_requests and output_tok_s, and `burst` as its arrival"
        )
        return Run(path, saved.line, name, "all", in_columns({}), None, reason)
    result, figures = parse(document, f"{path}: line {saved.line}")
    try:
        setup, reason = _setup(path, saved, result, in_columns(figures), context, notes), None
    except InputError as error:
        setup, reason = None, str(error)
    remarks = [f"{name}: {note}" for note in notes]
    known = {*Result.keys(), *COLUMNS.values()}
    unused = [
        key for key in document if not (key in known or tables.key(key) in _METADATA or _OTHER_KEYS.fullmatch(key))
    ]
    if unused and setup:
        remarks.append(f"These keys of a benchmark's result are not understood: {', '.join(unused[:20])}.")
    return Run(path, saved.line, name, "all", in_columns(figures), setup, reason, remarks)


def read_runs(path: str, context: Context) -> Iterator[Run]:
    for index, saved in enumerate(results_in(path)):
        if index == MOST_RUNS:
            raise InputError(f"{path}: line {saved.line}: a file may have at most {MOST_RUNS:,} runs")
        # Each of evalscope's runs has a folder, with files of the same names.
        name = "/".join(Path(path).parts[-2 if Path(path).name == EVALSCOPE_SUMMARY else -1 :])
        yield _run(path, name + f":{saved.line}" * (index > 0), saved, context)
