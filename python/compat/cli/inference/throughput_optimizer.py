"""Finds the layout and the concurrency with the most throughput within limits on latency."""

import argparse
import time
from collections.abc import Iterator, Mapping, Sequence

from cli.inference import _lengths, _tables
from cli.inference._search import Search, batch_range
from foothill import _core
from foothill._io import terminal
from foothill._io.errors import InputError
from foothill._llm import steps
from foothill._llm.kernels import Kernel
from foothill._serving import metrics
from foothill._serving.settings import MOST_CARDS
from foothill._serving.simulation import verdict
from foothill._serving.simulator import Simulator
from tensor_cast._commands import language, operators, options, running, serving


def _limit(text: str) -> float | None:
    if not float(text) > 0:
        raise argparse.ArgumentTypeError(f"{text} must be above 0")
    return float(text) if float(text) < float("inf") else None


def _pools(given: argparse.Namespace) -> dict[str | None, int]:
    """Each role that is searched, and its devices."""
    sides: dict[str | None, int] = {
        "prefill": given.prefill_devices_per_instance,
        "decode": given.decode_devices_per_instance,
    }
    if max(given.num_devices, *(size or 0 for size in sides.values())) > MOST_CARDS:
        raise InputError(f"at most {MOST_CARDS:,} devices are simulated")
    if given.enable_optimize_prefill_decode_ratio:
        if given.disagg or not all(sides.values()):
            raise InputError(
                "--enable-optimize-prefill-decode-ratio needs --prefill-devices-per-instance and "
                "--decode-devices-per-instance, and does not go with --disagg"
            )
        return sides
    if not given.disagg:
        return {None: given.num_devices}
    limited = [role for role, limit in zip(sides, (given.ttft_limit, given.tpot_limit), strict=True) if limit]
    return dict.fromkeys(limited or sides, given.num_devices)


def _simulator(given: argparse.Namespace, device: str) -> Simulator:
    simulator = Simulator.load(options.model_of(given), device, None)
    simulator.costs = language.measured(given, device) or simulator.costs
    actions = given.quantize_linear_action, given.quantize_non_expert_linear_action
    simulator.part_quant = options.part_quant(*actions, given.quantize_lmhead)
    return simulator


def _printed(given: argparse.Namespace, found: Mapping[str, Sequence[Search]]) -> Iterator[str]:
    is_ratio = given.enable_optimize_prefill_decode_ratio
    for device, searches in found.items():
        if is_ratio and not given.dump_original_results:
            yield from _tables.ratio(searches[0], searches[1], device)
            continue
        for search in searches:
            yield from (_tables.every_trial if given.dump_original_results else _tables.summary)(search, device)
    if len(found) > 1 and is_ratio:
        yield from _tables.ratios_across(found)
    elif len(found) > 1:
        for alike in zip(*found.values(), strict=True):
            yield from _tables.across(dict(zip(found, alike, strict=True)))


def _step(search: Search) -> list[Kernel]:
    """A usual step of the best configuration."""
    row, drafts = search.rows[0], search.rows[0].layout.drafts
    placed = search.simulator.priced(search.simulator.complete(row.settings, 1))[0]
    if search.role == "prefill":
        return steps.forward(placed, _core.Span(1, search.prompt), 1, min(drafts, 1))
    span = _core.Span(row.batch, 1 + drafts, search.prompt + search.given.output_length // 2)
    return steps.forward(placed, span, row.batch * span.new_tokens, drafts)


def _doubts(search: Search) -> Iterator[str]:
    yield from search.misses()
    if rows := search.rows:
        run = search.judge().run(rows[0].settings, rows[0].concurrency)
        timings = metrics.timings_of(run)
        yield from serving.doubts(timings, verdict(search.simulator, run, timings, []))


def _notes(given: argparse.Namespace, has_experts: bool) -> Iterator[str]:
    yield from language.remarks(given)
    is_ratio = given.enable_optimize_prefill_decode_ratio
    if given.serving_cost and not (given.disagg or is_ratio):
        yield "--serving-cost has no effect without --disagg"
    if not is_ratio and (given.prefill_devices_per_instance or given.decode_devices_per_instance):
        yield "the devices of an instance have no effect without --enable-optimize-prefill-decode-ratio"
    if not has_experts and (given.ep_sizes, given.moe_dp_sizes) != (None, None):
        yield "--ep-sizes and --moe-dp-sizes have no effect on a model without experts"
    if given.ttft_limit and not (given.disagg or is_ratio):
        yield "TTFT is the mean of clients that keep sending; the vendor's is that of one burst, and is far longer"


def _optimise(given: argparse.Namespace) -> None:
    began = time.perf_counter()
    language.check(given)
    if max(given.mtp_acceptance_rates) > 1:
        raise InputError("--mtp-acceptance-rates: each must be from 0 to 1")
    given.batch_range, pools = batch_range(given.batch_range), _pools(given)
    file, length, trace = operators.trace_file(given.chrome_trace_file), given.input_length, None
    if not length.lstrip("+-").isdecimal():
        trace = _lengths.trace_of(length, given.output_length, given.prefix_cache_hit_rate)
    elif not 0 < float(length) < 1 << 31:
        raise InputError(f"--input-length {length}: must be from 1 to {(1 << 31) - 1:,}")
    simulators = {device: _simulator(given, device) for device in given.device}
    found = {
        device: [Search(given, simulator, trace, role, devices).run() for role, devices in pools.items()]
        for device, simulator in simulators.items()
    }
    terminal.show("\n".join(_printed(given, found)))
    named = {f"{device} {each.role or ''}".strip(): each for device, searches in found.items() for each in searches}
    if file.paths:
        operators.write_trace(file, {name: _step(search) for name, search in named.items() if search.rows})
    for name, search in named.items():
        running.tell(f"{name}: " * (len(named) > 1) + doubt for doubt in _doubts(search))
    running.tell(_notes(given, simulators[given.device[0]].model.architecture.experts > 0))
    terminal.show(f"All experiments completed in {time.perf_counter() - began:.2f} seconds.")


def main(words: Sequence[str] | None = None, prog: str = "python -m cli.inference.throughput_optimizer") -> None:
    parser = options.parser_of(prog, "Find the layout and concurrency with the most throughput.", several_devices=True)
    add, positive = parser.add_argument, options.positive
    add("--input-length", required=True, metavar="N|FILE", help="tokens of a prompt, or a YAML file of bins")
    add("--output-length", type=positive, required=True, help="tokens of an answer")
    for name in ("ttft", "tpot"):
        add(f"--{name}-limit", f"--{name}-limits", type=_limit, metavar="MS", help=f"of the mean {name.upper()}")
    for name in ("tp", "ep", "moe-dp", "dcp"):
        add(f"--{name}-sizes", type=positive, nargs="*", metavar="N", help="to search; bare, the powers of two")
    add("--batch-range", type=positive, nargs="+", metavar="N", help="[MIN] MAX: sequences on a rank")
    add("--max-batched-tokens", "--max-prefill-tokens", type=positive, help="of a step; by default up to 4 prompts")
    add("--num-mtp-tokens", type=options.at_least(0), nargs="+", default=[0], metavar="N", help="drafts, to search")
    add(
        "--mtp-acceptance-rates",
        "--mtp-acceptance-rate",
        type=language.amount,
        nargs="+",
        default=[0.9, 0.6, 0.4, 0.2],
        metavar="P",
        help="the chance that each draft is kept",
    )
    add("--disagg", action="store_true", help="prefill alone under the TTFT limit, and decode under the TPOT limit")
    add("--serving-cost", type=language.amount, default=0, metavar="MS", help="added to each step of such a pool")
    add("--enable-optimize-prefill-decode-ratio", action="store_true", help="search both pools, and give their ratio")
    for name in ("prefill", "decode"):
        add(f"--{name}-devices-per-instance", type=positive, metavar="N", help="for that ratio")
    add("--dump-original-results", action="store_true", help="print every trial")
    add("-j", "--jobs", type=positive, default=8, help="layouts that are tried at once")
    add("--max-search-combinations", type=int, help="changes no answer")
    add("--concurrency-search-strategy", help="changes no answer")
    language.add_flags(parser, reserved_gib=10)
    running.run(parser, _optimise, words)


if __name__ == "__main__":
    main()
