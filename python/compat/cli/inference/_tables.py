"""What throughput_optimizer prints."""

import itertools
from collections.abc import Iterator, Mapping, Sequence

from cli.inference._search import GIB, Row, Search
from foothill._tuning.ratio import Rates

_NO_ANSWER = "No configurations satisfy the current TTFT/TPOT filters."
_STARS, _RULE = "*" * 80, "  " + "-" * 76
_TITLES = {None: "PD Aggregated", "prefill": "PD Disaggregated Prefill", "decode": "PD Disaggregated Decode"}
_MOST_PAIRS = 10

_Cells = dict[str, object]


def _boxed(title: str, rows: Sequence[Mapping[str, object]]) -> Iterator[str]:
    cells = [["Top", *rows[0]]]
    for place, row in enumerate(rows, 1):
        cells.append([str(place), *(f"{each:.2f}" if isinstance(each, float) else str(each) for each in row.values())])
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    rule = f"+{'+'.join('-' * (width + 2) for width in widths)}+"
    head, *body = (f"| {' | '.join(map(str.center, row, widths))} |" for row in cells)
    yield from (title, rule, head, rule, *body, rule)


def _figures(row: Row) -> _Cells:
    role, point = row.settings.role, row.point
    cells: _Cells = {"Throughput (token/s)": row.throughput}
    cells |= {"QPS (req/s)": point.request_throughput} if role else {}
    cells |= {"TTFT (ms)": point.ttft_ms} if role != "decode" else {}
    return cells | ({"TPOT (ms)": point.tpot_ms or 0.0} if role != "prefill" else {})


def _memory(search: Search, row: Row) -> dict[str, float]:
    used = {
        "weight_GB": row.room.weights / GIB,
        "kv_cache_GB": row.batch * row.room.sequence / GIB,
        "activation_GB": row.room.activations / GIB,
    }
    total = search.simulator.costs.chip.memory_bytes / GIB
    return used | {"avail_GB": total - search.given.reserved_memory_gb - sum(used.values())}


def _cells(search: Search, row: Row) -> _Cells:
    sizes = {"concurrency": row.concurrency, "num_devices": search.devices, "parallel": row.layout}
    return _figures(row) | sizes | {"batch_size": row.batch} | _memory(search, row)


def _input(search: Search, device: str, devices: str) -> Iterator[str]:
    given = search.given
    yield from (_STARS, _RULE, "  Input Configuration:", f"    Model: {given.model or given.model_id}")
    yield f"    Quantize Linear action: {given.quantize_linear_action}"
    yield f"    Quantize Attention action: {given.quantize_attention_action}"
    yield f"    Devices: {devices} {device}"
    yield from (f"    TTFT Limits: {given.ttft_limit} ms", f"    TPOT Limits: {given.tpot_limit} ms", _RULE)
    yield "  Memory Info:"
    yield f"    Total device memory: {search.simulator.costs.chip.memory_bytes / GIB:.3f} GB"
    yield from (f"    Reserved memory: {given.reserved_memory_gb:.3f} GB", _RULE)


def summary(search: Search, device: str) -> Iterator[str]:
    yield from _input(search, device, str(search.devices))
    if rows := search.rows:
        best = _figures(rows[0])
        yield from ("  Overall Best Configuration:", f"    Best Throughput: {rows[0].throughput:.2f} tokens/s")
        yield from (f"    {name}: {best[key]:.2f} ms" for name in ("TTFT", "TPOT") if (key := f"{name} (ms)") in best)
        yield _RULE
        yield from _boxed(f"Top {len(rows)} {_TITLES[search.role]} Configurations:", [_cells(search, r) for r in rows])
    else:
        yield _NO_ANSWER
    yield _STARS


def every_trial(search: Search, device: str) -> Iterator[str]:
    trials = sorted(search.trials, key=lambda row: -row.throughput)
    rows = [_cells(search, row) | {"within_limits": row.point.meets_bounds} for row in trials]
    yield from _boxed(f"All {_TITLES[search.role]} Results on {device}:", rows) if rows else [_NO_ANSWER]


def _rates(pair: tuple[Row, Row]) -> Rates:
    return Rates(*(row.point.request_throughput for row in pair))


def _pairs(prefill: Search, decode: Search) -> list[tuple[Row, Row]]:
    """Those first of which a request takes the least device time."""
    return sorted(
        itertools.product(prefill.rows, decode.rows),
        key=lambda pair: sum(row.layout.devices / row.point.request_throughput for row in pair),
    )


def _pair_cells(pair: tuple[Row, Row]) -> _Cells:
    rates = _rates(pair)
    cells: _Cells = {"PD Ratio": rates.ratio, "Balanced QPS (req/s)": rates.carried()}
    cells |= {"P QPS (req/s)": rates.prefill, "D QPS (req/s)": rates.decode}
    cells |= {"TTFT (ms)": pair[0].point.ttft_ms, "TPOT (ms)": pair[1].point.tpot_ms or 0.0}
    for side, row in zip("PD", pair, strict=True):
        cells |= {f"{side} Parallel": row.layout, f"{side} Devices/Instance": row.layout.devices}
        cells |= {f"{side} Batch Size": row.batch, f"{side} Concurrency": row.concurrency}
    return cells


def ratio(prefill: Search, decode: Search, device: str) -> Iterator[str]:
    devices = prefill.given.num_devices
    yield from _input(prefill, device, str(devices))
    if pairs := _pairs(prefill, decode)[:_MOST_PAIRS]:
        rates, (first, second) = _rates(pairs[0]), pairs[0]
        yield from ("  Overall Best Configuration:", f"    PD Ratio: {rates.ratio:.2f} (P Instance:D Instance)")
        yield f"    Prefill QPS: {rates.prefill:.2f} req/s  (TTFT: {first.point.ttft_ms:.2f} ms, {first.layout})"
        yield f"    Decode QPS:  {rates.decode:.2f} req/s  (TPOT: {second.point.tpot_ms or 0:.2f} ms, {second.layout})"
        if counts := rates.counts(devices, prefill.devices, decode.devices):
            for side, count, search in zip("PD", counts, (prefill, decode), strict=True):
                yield f"    {side} Instances: {count} ({count * search.devices} devices)"
        yield _RULE
        yield from _boxed(f"Top {len(pairs)} PD Ratio Configurations:", list(map(_pair_cells, pairs)))
    else:
        yield _NO_ANSWER
    yield _STARS


def across(searches: Mapping[str, Search]) -> Iterator[str]:
    best = sorted(((name, s.rows[0]) for name, s in searches.items() if s.rows), key=lambda each: -each[1].throughput)
    rows = [
        {"Device": name}
        | _figures(row)
        | {
            "Concurrency": row.concurrency,
            "Parallel": row.layout,
            "Batch": row.batch,
            "num_devices": row.layout.devices,
        }
        for name, row in best
    ]
    if rows:
        yield from _boxed(f"Cross-hardware - {_TITLES[best[0][1].settings.role]} (the best of each device):", rows)


def ratios_across(searches: Mapping[str, Sequence[Search]]) -> Iterator[str]:
    best = {name: pairs[0] for name, sides in searches.items() if (pairs := _pairs(*sides))}
    ranked = sorted(best, key=lambda name: -_rates(best[name]).carried())
    if rows := [{"Device": name} | _pair_cells(best[name]) for name in ranked]:
        yield from _boxed("Cross-hardware - PD Ratio (the best of each device):", rows)
